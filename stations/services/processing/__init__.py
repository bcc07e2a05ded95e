"""Execution of jobs: fitting, tuning and assessing, and the storage of their results."""
