"""Export writers, each of which converts Arrow tables of one schema to a stream of bytes."""
