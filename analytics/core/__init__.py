"""Data types and settings; no estimation."""
