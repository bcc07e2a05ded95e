"""The panels around the chart and the map, and the panes that replace the chart."""
