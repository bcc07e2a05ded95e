"""Template filters of the stations app."""
