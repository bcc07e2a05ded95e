"""Stale-series alerts and the e-mail digest."""
