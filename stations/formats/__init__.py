"""Readers and writers of data files. No module in this package imports Django."""
