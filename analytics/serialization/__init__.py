"""Model files: the current format, and migrations from earlier ones."""
