"""Checks that need nothing but the series itself."""
