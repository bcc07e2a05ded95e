"""Parsers for the contents of cells: numbers, timestamps, units and names."""
