"""The horizontal, longitudinal and statistical bands, which forecast a series from its past.

They follow "Research on the Data-Driven Quality Control Method of Hydrological Time Series Data".
docs/bands.md lists the departures from that paper.
"""
