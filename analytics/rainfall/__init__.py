"""Quality control of rain gauges, by comparing each daily total with its neighbours."""
