"""The map panel and its layers."""
