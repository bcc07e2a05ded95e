"""The Django app: what is stored, and what people do to it."""
