"""Readers of exchange formats, in which each series has its own header."""
