"""Ordered rules that add and remove flags after the classifier."""
