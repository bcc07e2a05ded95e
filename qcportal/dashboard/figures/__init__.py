"""Plotly figures built from NumPy arrays. Nothing in this package imports Django."""
