"""Tip logs: series that have a row only when it rains. They are assessed as hourly totals."""

from dataclasses import replace

import numpy as np

from analytics.core.assessment import Assessment, Episode, FaultKind, Flag
from analytics.core.durations import HOUR
from analytics.core.series import Series, find_rows_between
from analytics.core.timeline import estimate_sampling_step
from analytics.rainfall.preprocessing.counters import ceil_to_hour, convert_tips_to_totals

_MIN_ROWS = 30
_MIN_WET_ROW_FRACTION = 0.9  # below 1, because a logger writes a zero when it is serviced
_MAX_ROWS_PER_STEP = 0.3


def is_tip_log(series: Series) -> bool:
    """Return whether `series` has sparse, nearly always wet rows at a step of an hour or less."""
    if len(series.times) < _MIN_ROWS or np.mean(series.values > 0) < _MIN_WET_ROW_FRACTION:
        return False
    step = estimate_sampling_step(series.times)
    step_count = (series.times[-1] - series.times[0]) / step
    return bool(step <= HOUR and len(series.times) < _MAX_ROWS_PER_STEP * step_count)


def aggregate_tips_hourly(series: Series, is_live: bool = False) -> Series:
    """Return the hourly totals of a tip log.

    In live mode the result is empty, because only the next tip shows that an hour was dry.
    """
    if is_live or not len(series.times):
        return series.select_rows(slice(0))
    depths = np.where(series.is_malformed, np.nan, series.values)
    hours, totals = convert_tips_to_totals(series.times, depths)
    return Series(series.key, hours, totals, np.isnan(totals), series.site, series.limits)


def map_assessment_to_tips(hourly: Assessment, tips: Series) -> Assessment:
    """Give each tip the result of its hour, and an equal part of the hour's suggestion.

    A faulty hour without any tip becomes a row without a value, which carries its suggestion.
    """
    if not len(hourly.times):
        return _build_unevaluated_assessment(tips)
    tip_hours = np.searchsorted(hourly.times, ceil_to_hour(tips.times))
    tip_counts = np.bincount(tip_hours, minlength=len(hourly.times))
    empty_faulty_hours = np.flatnonzero((hourly.kind > FaultKind.NONE) & (tip_counts == 0))
    times = np.r_[tips.times, hourly.times[empty_faulty_hours]]
    values = np.r_[tips.values, np.full(len(empty_faulty_hours), np.nan)]
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    hour_indices = np.r_[tip_hours, empty_faulty_hours][order]
    row_hours = hourly.times[hour_indices]

    def map_episode(episode: Episode) -> Episode:
        row_times = times[find_rows_between(row_hours, episode.start, episode.end + HOUR)]
        if not len(row_times):
            return episode
        return replace(episode, start=row_times[0], end=row_times[-1], count=len(row_times))

    assessment = hourly.select_rows(hour_indices)
    fractions = 1 / tip_counts[hour_indices].clip(1)
    return replace(
        assessment,
        times=times,
        value=values,
        suggested=assessment.suggested * fractions,
        lower=assessment.lower * fractions,
        upper=assessment.upper * fractions,
        episodes=[map_episode(episode) for episode in hourly.episodes],
    )


def _build_unevaluated_assessment(tips: Series) -> Assessment:
    row_count = len(tips.times)
    probability, suggested, lower, upper = np.full((4, row_count), np.nan)
    return Assessment(
        times=tips.times,
        value=tips.values,
        level=np.zeros(row_count, np.int8),
        flag=np.full(row_count, Flag.NOT_EVALUATED, np.int8),
        kind=np.zeros(row_count, np.int8),
        probability=probability,
        suggested=suggested,
        lower=lower,
        upper=upper,
    )
