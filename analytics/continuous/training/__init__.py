"""Fitting the baselines, estimators, classifiers and intervals of continuous series."""
