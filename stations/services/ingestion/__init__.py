"""Importing values, reviewed history and field visits, and withdrawing imports."""
