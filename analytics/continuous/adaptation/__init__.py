"""Adaptation of the detector's flags to the reviewed history and decisions of one network."""
