"""The Wavix estimator for wave height, period and direction.

It follows the validation tool that Modelit built for Rijkswaterstaat. docs/waves.md lists the
departures from that method.
"""
