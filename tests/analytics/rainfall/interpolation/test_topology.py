"""Tests of the selection of linked gauges, on eight gauges along a line."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from analytics.core.settings import RainSettings
from analytics.rainfall.interpolation.topology import build_topology

DAYS = np.arange("2016-01-01", "2024-01-01", dtype="M8[D]")
IS_SUMMER = np.isin(DAYS.astype("M8[M]").astype(int) % 12, [6, 7, 8])  # July to September
POSITIONS_KM = np.array([0, 5, 10, 15, 20, 25, 90, 30.0])


@pytest.fixture(scope="module")
def totals():
    """Gauge 4 is uncorrelated in summer and gauge 5 all year; gauge 7 has only 20 values."""
    rng = np.random.default_rng(0)
    totals = rng.exponential(4, len(DAYS)) * rng.lognormal(0, 0.2, (8, len(DAYS)))
    totals[4, IS_SUMMER] = rng.exponential(4, IS_SUMMER.sum())
    totals[5] = rng.exponential(4, len(DAYS))
    totals[7, 20:] = np.nan
    return totals


def build_line_topology(totals, **settings):
    distances = np.abs(POSITIONS_KM - POSITIONS_KM[:, None])
    is_allowed = ~np.eye(8, dtype=bool)
    days = DAYS[: totals.shape[1]]
    return build_topology(days, totals, distances, is_allowed, RainSettings(**settings))


def test_links_are_the_correlated_gauges_within_the_radius_by_season(totals):
    links = build_line_topology(totals).neighbour_links[0]
    assert set(links["Jan-Mar"].sources) == {1, 2, 3, 4}
    assert set(links["Jul-Sep"].sources) == {1, 2, 3}
    wider_links = build_line_topology(totals, radius_km=100).neighbour_links[0]
    assert set(wider_links["Jul-Sep"].sources) == {1, 2, 3, 6}


def test_links_are_sorted_by_the_correlation_of_monthly_means(totals):
    expected = pd.DataFrame(totals.T, DAYS).resample("MS").mean().corr()[0]
    links = build_line_topology(totals).neighbour_links[0]["year"]
    assert links.correlations == pytest.approx(expected[links.sources].to_numpy(), abs=1e-6)
    assert (np.diff(links.correlations) <= 0).all()


def test_remote_gauge_gets_fallback_links_and_sparse_gauge_gets_none(totals):
    topology = build_line_topology(totals)
    assert len(topology.neighbour_links[6]["year"].sources) == 3
    assert topology.has_fallback_links[[0, 6]].tolist() == [False, True]
    assert not len(topology.neighbour_links[7]["year"].sources)


@pytest.mark.parametrize(
    ("day_count", "period", "uses_annual_links"),
    [(2922, "month", False), (730, "month", True), (365, "week", False), (60, "day", False)],
)
def test_short_record_uses_annual_links_or_a_finer_period(
    totals, day_count, period, uses_annual_links
):
    topology = build_line_topology(totals[:, :day_count])
    assert topology.aggregation_period == period
    assert topology.uses_annual_links[0] == uses_annual_links
    assert {1, 2, 3} <= set(topology.neighbour_links[0]["Jul-Sep"].sources)


def test_seasons_are_configurable_and_must_cover_the_year(totals):
    seasons = {"wet": [7, 8, 9], "dry": [1, 2, 3, 4, 5, 6, 10, 11, 12]}
    links = build_line_topology(totals, seasons=seasons).neighbour_links[0]
    assert 4 in links["dry"].sources
    assert 4 not in links["wet"].sources
    with pytest.raises(ValidationError, match="each of the months"):
        RainSettings(seasons={"wet": [7, 8, 9]})
