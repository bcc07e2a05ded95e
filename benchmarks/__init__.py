"""Accuracy and speed, measured on real and simulated records."""
