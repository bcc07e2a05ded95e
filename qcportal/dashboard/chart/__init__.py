"""The chart panel, with its toolbar, range slider, decision bar and editor."""
