"""Synthetic data: simulated networks, and the faults and events that training injects."""
