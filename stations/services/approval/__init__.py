"""Approval of periods, the lock on their published values, and the review calendar."""
