"""Builders and assertions that the analytics tests share."""

from dataclasses import replace

import numpy as np

from analytics.core.assessment import FaultKind
from analytics.core.series import Key, Series
from analytics.pipeline import assess_window, fit_model

START = np.datetime64("2024-01-01T00:00", "us")
END = np.datetime64("2024-05-01T00:00", "us")
MINUTE = np.timedelta64(1, "m")
HOUR = np.timedelta64(1, "h")
DAY = np.timedelta64(1, "D")
COLUMNS = ("probability", "suggested", "lower", "upper")


def build_series(values, variable="water_level", times=None, station="A", **fields):
    """Return a series, hourly from START unless `times` is given. `fields` override its others."""
    times = START + HOUR * np.arange(len(values)) if times is None else np.array(times, "M8[us]")
    return replace(
        Series.from_unsorted(Key(station, variable), times, np.array(values, float)), **fields
    )


def fit_and_assess_first(*network):
    """Fit a model to `network`, and return the assessment of its first series."""
    return assess_window(fit_model(network), network)[network[0].key]


def modify_rows(network, station, rows, change, variable="water_level"):
    """Return a copy of `network` with the function `change` applied to `rows` of one series."""
    modified = []
    for series in network:
        values = series.values.copy()
        if series.key == Key(station, variable):
            values[rows] = np.round(change(values[rows]), 2)
        modified.append(replace(series, values=values))
    return modified


def list_fault_episodes(result):
    """Return the episodes that are not gaps."""
    return [episode for episode in result.episodes if episode.kind != FaultKind.GAP]


def assert_assessments_equal(actual, expected):
    """Compare all columns and bands, the floats within rounding error."""
    for name in ("times", "value", "flag", "kind", "level"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    for name in COLUMNS:
        np.testing.assert_allclose(
            getattr(actual, name), getattr(expected, name), atol=1e-6, err_msg=name
        )
    assert actual.bands.keys() == expected.bands.keys()
    for name, band in actual.bands.items():
        # The neural networks use single precision, which may change a bound's last digit.
        np.testing.assert_allclose(band, expected.bands[name], atol=0.011, err_msg=name)
