"""Fault detection and imputation: arrays in, arrays out. Nothing here imports Django."""
