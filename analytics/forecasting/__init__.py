"""Estimators of prediction bands, which set each value's level. Two of them also impute gaps."""
