"""Tests of grouping rows into episodes, and of their descriptions and severity."""

import numpy as np
import pytest

from analytics.core.assessment import Assessment, FaultKind, Flag, Level
from analytics.core.series import Site
from analytics.core.series_properties import SeriesProperties
from analytics.detection.descriptions import DescriptionContext, LinkedSeries
from analytics.detection.episodes import build_episodes
from tests.analytics.helpers import HOUR, build_series

KINDS = {".": FaultKind.NONE, "x": FaultKind.OFFSET, "_": FaultKind.GAP}


def build_pattern_episodes(pattern, error=0.31):
    """Return the episodes of an hourly series with a row for each symbol in `pattern`."""
    kinds = np.array([KINDS[symbol] for symbol in pattern])
    series = build_series(np.where(kinds == FaultKind.GAP, np.nan, 2.01), site=Site("Bonn"))
    suggested = np.where(kinds, 2.01 - error, np.nan)
    assessment = Assessment(
        times=series.times,
        value=series.values,
        level=np.full(len(kinds), Level.ONE_BAND),
        flag=np.full(len(kinds), Flag.SUSPECT),
        kind=kinds,
        probability=np.full(len(kinds), 0.9),
        suggested=suggested,
        lower=suggested,
        upper=suggested,
    )
    predictors = [
        LinkedSeries(build_series(np.ones(len(kinds)), station=name), HOUR)
        for name in ("Koblenz", "Wesel", "Mainz")
    ]
    properties = SeriesProperties(
        step_seconds=3600, is_regular=True, resolution=0.01, asinh_scale=0, is_circular=False
    )
    context = DescriptionContext(
        series, properties, change_scale=0.02, predictors=predictors, is_tidal=False
    )
    return build_episodes(assessment, [], context)


@pytest.mark.parametrize(
    ("pattern", "counts"), [("xx..xx", [4]), ("xx...xx", [2, 2]), ("xx_____xx", [4, 5])]
)
def test_fault_spans_gaps_and_up_to_two_valid_rows(pattern, counts):
    assert [episode.count for episode in build_pattern_episodes(pattern)] == counts


def test_reason_states_error_predictors_and_duration():
    [episode] = build_pattern_episodes("." + "x" * 26)
    assert episode.reason == "Bonn reads 0.31 m above what Koblenz and Wesel imply, for 26 h."


def test_severity_increases_with_error_and_duration():
    [small] = build_pattern_episodes("xx", error=0.1)
    [large] = build_pattern_episodes("xx", error=1)
    [long] = build_pattern_episodes("x" * 50, error=1)
    assert small.severity < large.severity < long.severity
