"""Site-wide views and middleware."""
