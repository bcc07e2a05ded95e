"""Screens that replace the whole review screen."""
