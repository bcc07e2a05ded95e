"""Detection of internal waves in the temperatures of a thermistor chain.

The waves are real events, not faults. docs/chains.md describes the method and its departures from
the internal-wave paper.
"""
