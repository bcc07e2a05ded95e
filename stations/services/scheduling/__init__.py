"""Scheduling of background work. No module in this package loads a fitted model.

A change enqueues a run. The planner splits the run into jobs, each for one group of series that
share a model. Rows from the group's `live_start` on get provisional results from live jobs, which
use earlier values only. Rows before it get results from delayed jobs, which also use later values.
"""
