"""Suggested values and their intervals."""
