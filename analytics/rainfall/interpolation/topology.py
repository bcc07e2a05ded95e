"""Selection of each gauge's linked neighbours by correlation, for the year and for each season."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.schema import Stored
from analytics.core.settings import ALL_YEAR_SEASON, RainSettings
from analytics.numerics.rolling import jit_compile
from analytics.numerics.seasons import compute_month_indices

MIN_LINKS = 3
MIN_SHARED_DAYS = 30  # with a total, both for a single gauge and for a pair of gauges
_MIN_CORRELATION_PERIODS = 12
_FALLBACK_CANDIDATE_COUNT = 24  # nearest gauges that are candidates even beyond the radius
# The aggregation periods, from coarse to fine.
_DTYPE_BY_PERIOD = {"month": "M8[M]", "week": "M8[W]", "day": "M8[D]"}
_MIN_DAYS_BY_PERIOD = {"month": 15, "week": 4, "day": 1}


@dataclass(frozen=True, eq=False)
class NeighbourLinks:
    """One gauge's linked neighbours in one season, best first."""

    sources: Annotated[Ints, Stored("neighbours")]  # gauge indices
    correlations: Annotated[Floats, Stored("correlations")]


class Topology(NamedTuple):
    """The links of a network, and the fallbacks that were needed. Masks are by gauge."""

    neighbour_links: list[dict[str, NeighbourLinks]]  # by gauge and season
    aggregation_period: str  # finer than the configured one if the record is short
    has_fallback_links: Mask  # some link is below the correlation threshold or beyond the radius
    uses_annual_links: Mask  # some season uses the annual correlations


def build_topology(
    days: Times, totals: Floats, distances: Floats, is_allowed: Mask, settings: RainSettings
) -> Topology:
    """Link each gauge to its best-correlated neighbours.

    `totals` has shape (gauges, days). `distances` (km) and `is_allowed` have shape (target gauges,
    source gauges).
    """
    has_min_days = np.isfinite(totals).sum(axis=1) >= MIN_SHARED_DAYS
    is_usable = is_allowed & has_min_days & has_min_days[:, None]
    is_in_radius = ~(distances > settings.radius_km)  # true for gauges without coordinates
    distance_ranks = np.argsort(np.where(is_usable, distances, np.nan), kind="stable").argsort()
    is_candidate = is_usable & (is_in_radius | (distance_ranks < _FALLBACK_CANDIDATE_COUNT))

    period = _select_aggregation_period(totals, settings.grain)
    _, period_starts = np.unique(days.astype(_DTYPE_BY_PERIOD[period]), return_index=True)
    period_months = compute_month_indices(days)[period_starts] + 1
    seasons = {ALL_YEAR_SEASON: range(1, 13)} | settings.seasons
    is_in_season = np.array([np.isin(period_months, list(months)) for months in seasons.values()])
    pairs = np.argwhere(np.triu(is_candidate | is_candidate.T))
    pair_correlations = _compute_seasonal_correlations(
        totals, pairs, np.r_[period_starts, len(days)], is_in_season, _MIN_DAYS_BY_PERIOD[period]
    )
    # Shape (seasons, target gauges, source gauges). Season 0 is the full year.
    correlations = np.full((len(seasons), *distances.shape), np.nan, np.float32)
    correlations[:, pairs[:, 0], pairs[:, 1]] = pair_correlations.T
    correlations[:, pairs[:, 1], pairs[:, 0]] = pair_correlations.T
    correlations[:, ~is_candidate] = np.nan

    # Both have shape (seasons, gauges).
    has_totals = is_in_season @ np.logical_or.reduceat(np.isfinite(totals), period_starts, axis=1).T
    has_correlation = np.isfinite(correlations).any(axis=2)
    uses_annual_links = (has_totals & ~has_correlation).any(axis=0) & has_correlation[0]

    correlations = np.where(np.isnan(correlations), correlations[0], correlations)
    meets_criteria = (correlations > settings.correlation) & is_in_radius
    links = [
        {
            season: _select_links(
                correlations[index, gauge], meets_criteria[index, gauge], settings.most_links
            )
            for index, season in enumerate(seasons)
        }
        for gauge in range(len(totals))
    ]
    link_counts = np.array(
        [[len(gauge_links[season].sources) for gauge_links in links] for season in seasons]
    )
    has_fallback_links = (has_totals & (meets_criteria.sum(axis=2) < link_counts)).any(axis=0)
    return Topology(links, period, has_fallback_links, uses_annual_links)


def _select_aggregation_period(totals: Floats, configured_period: str) -> str:
    """Return `configured_period`, or the first finer one for which the record is long enough."""
    median_day_count = np.median(np.isfinite(totals).sum(axis=1))
    periods = list(_MIN_DAYS_BY_PERIOD)
    for period in periods[periods.index(configured_period) :]:
        if median_day_count >= 3 * _MIN_CORRELATION_PERIODS * _MIN_DAYS_BY_PERIOD[period]:
            return period
    return "day"


def _select_links(correlations: Floats, meets_criteria: Mask, max_links: int) -> NeighbourLinks:
    """Take the gauges that meet the criteria, then the next best up to `MIN_LINKS` in total."""
    link_count = min(max(int(meets_criteria.sum()), MIN_LINKS), max_links)
    sources = np.lexsort((-correlations, ~meets_criteria))[:link_count]
    sources = sources[correlations[sources] > 0]
    return NeighbourLinks(sources, correlations[sources])


@jit_compile
def _compute_seasonal_correlations(
    totals: Floats, pairs: Ints, period_edges: Ints, is_in_season: Mask, min_days: int
) -> Floats:
    """Return Pearson's r with shape (pairs, seasons), given `is_in_season` (seasons, periods).

    The samples x and y are the two gauges' period means over the days on which both reported.
    """
    season_count = len(is_in_season)
    correlations = np.full((len(pairs), season_count), np.nan)
    for pair in range(len(pairs)):
        first, second = totals[pairs[pair, 0]], totals[pairs[pair, 1]]
        sums = np.zeros((season_count, 6))
        for period in range(len(period_edges) - 1):
            x = y = day_count = 0.0
            for day in range(period_edges[period], period_edges[period + 1]):
                if not np.isnan(first[day] + second[day]):
                    x += first[day]
                    y += second[day]
                    day_count += 1
            x, y = x / day_count, y / day_count
            for season in range(season_count):
                if day_count >= min_days and is_in_season[season, period]:
                    for index, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                        sums[season, index] += term
        for season in range(season_count):
            count, sum_x, sum_y, sum_xx, sum_yy, sum_xy = sums[season]
            variance_product = (count * sum_xx - sum_x * sum_x) * (count * sum_yy - sum_y * sum_y)
            if count >= _MIN_CORRELATION_PERIODS and variance_product > 0:
                covariance = count * sum_xy - sum_x * sum_y
                correlations[pair, season] = min(covariance / np.sqrt(variance_product), 1)
    return correlations
