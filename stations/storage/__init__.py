"""Chunk encoding and access, below the services."""
