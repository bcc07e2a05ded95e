"""Spatial estimators of a daily total (IDW, kriging, SVR) and their prediction bands."""
