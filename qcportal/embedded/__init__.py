"""Runs PostgreSQL, Valkey, the workers, the scheduler and the web server without containers."""
