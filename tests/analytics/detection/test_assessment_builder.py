"""Tests of the level, flag and suggestion columns that all families share."""

import numpy as np
import pytest

from analytics.core.assessment import Band, FaultKind, Flag, Level
from analytics.detection.assessment_builder import assemble_assessment, build_flag_columns


def build_columns(kinds, probability, exceeded_band_count=0, is_extreme=False, is_abrupt=False):
    return build_flag_columns(
        np.array(kinds),
        np.full(len(kinds), probability),
        exceeded_band_count=np.full(len(kinds), exceeded_band_count),
        is_extreme=np.full(len(kinds), is_extreme),
        is_abrupt=np.full(len(kinds), is_abrupt),
    )


@pytest.mark.parametrize(
    ("kind", "checks", "expected"),
    [
        (FaultKind.NONE, {}, Level.VALID),
        (FaultKind.OFFSET, {}, Level.ONE_BAND),
        (FaultKind.NONE, {"exceeded_band_count": 2}, Level.TWO_BANDS),
        (FaultKind.SPIKE, {"exceeded_band_count": 3}, Level.RATE),
        (FaultKind.NONE, {"is_abrupt": True}, Level.RATE),
        (FaultKind.SPIKE, {"is_extreme": True}, Level.EXTREME),
        (FaultKind.MALFORMED, {"is_extreme": True}, Level.MISSING),
    ],
)
def test_level_is_that_of_most_severe_check(kind, checks, expected):
    assert build_columns([kind], 0.5, **checks).level.tolist() == [expected]


@pytest.mark.parametrize(
    ("kind", "probability", "expected"),
    [
        (FaultKind.NONE, 0.1, Flag.PASS),
        (FaultKind.NONE, np.nan, Flag.NOT_EVALUATED),
        (FaultKind.SPIKE, 0.9, Flag.SUSPECT),
        (FaultKind.SPIKE, 0.99, Flag.FAIL),
        (FaultKind.DRIFT, 1.0, Flag.SUSPECT),
        (FaultKind.GAP, np.nan, Flag.MISSING),
    ],
)
def test_flag_follows_from_kind_and_probability(kind, probability, expected):
    assert build_columns([kind], probability).flag.tolist() == [expected]


def test_only_flagged_and_missing_rows_keep_suggestion():
    columns = build_columns([FaultKind.NONE, FaultKind.SPIKE, FaultKind.GAP], 0.9)
    suggestion = Band(np.full(3, 2.0), np.full(3, 1.0), np.full(3, 3.0))
    times = np.arange(3).astype("M8[h]")
    assessment = assemble_assessment(times, np.ones(3), columns, suggestion, bands={})
    np.testing.assert_array_equal(assessment.suggested, [np.nan, 2, 2])
    np.testing.assert_array_equal(assessment.upper, [np.nan, 3, 3])
