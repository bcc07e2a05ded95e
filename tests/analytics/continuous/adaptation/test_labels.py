"""Tests of the labels that follow from reviews."""

import numpy as np

from analytics.continuous.adaptation.labels import Label, restore_reviewed_faults
from analytics.core.series_properties import SeriesProperties
from tests.analytics.helpers import build_series

PROPERTIES = SeriesProperties(3600, True, 0.01, 0, False)


def test_confirmed_values_are_valid_and_unreviewed_values_have_no_label():
    series = build_series(
        [1, 2, np.nan, 4],
        is_confirmed=np.array([True, True, False, False]),
        replaced_values=np.array([np.nan, 9, 8, np.nan]),
    )
    restored, labels = restore_reviewed_faults(series, PROPERTIES)
    assert restored.values.tolist() == [1, 9, 8, 4]
    assert labels.tolist() == [Label.VALID, Label.FAULT, Label.FAULT, Label.NONE]


def test_long_ramp_is_a_recalibration_but_an_irregular_correction_is_a_fault():
    raw_values = np.full(900, np.nan)
    raw_values[:400] = np.linspace(0.2, 0.5, 400).round(2)
    raw_values[500:] = 1 + np.sin(np.arange(400) / 10)
    series = build_series(np.zeros(900), replaced_values=raw_values)
    restored, labels = restore_reviewed_faults(series, PROPERTIES)
    assert not restored.values[:500].any()
    assert labels.tolist() == [Label.NONE] * 500 + [Label.FAULT] * 400
