"""Conversion of gauge records to daily totals, and of daily totals to shorter steps."""
