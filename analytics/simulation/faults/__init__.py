"""Injection of random faults, gaps and natural events, for training and evaluation."""
