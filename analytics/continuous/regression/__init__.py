"""The network estimator: a regression on other series, and a harmonic tide model."""
