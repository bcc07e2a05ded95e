"""Range edits that make the published values match a field visit.

They are previewed, saved and undone like any other edit. The methods are `correct` (a constant
offset) and `drift` (a linearly growing offset) for a reading, and `spread` for a rain total.
"""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Flag
from analytics.core.timeline import estimate_sampling_step
from stations.models import Action, Series, Visit, VisitKind
from stations.models.visit import DISCONTINUITY_KINDS
from stations.services.errors import InvalidRequestError
from stations.services.publication import published_series
from stations.services.review.range_decisions import RangeEdit
from stations.services.visits import discrepancies
from stations.services.visits.comparison import (
    VISIT_MARGIN,
    VisitComparison,
    compare_visits,
    compute_difference,
    compute_min_row_count,
    find_total_slice,
    list_sensor_visits,
)
from stations.storage import column_ops
from stations.storage.arrow_codec import AssessmentRows
from stations.storage.column_ops import to_datetime, to_datetime64
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

CORRECTION_METHODS = ("correct", "drift", "spread")
_METHODS_BY_VISIT_KIND = {"reading": ("correct", "drift"), "total": ("spread",)}

# A jump may lie this far from a logged swap or an episode's start. The larger limit applies.
_JUMP_TOLERANCE = timedelta(hours=6)
_JUMP_TOLERANCE_STEPS = 3
_MAX_JUMP_LOOKBACK = timedelta(days=366)  # if no earlier reading agrees with the sensor
_MAX_JUMP_RELATIVE_ERROR = 1 / 3  # of a jump's size, relative to the visit's difference
_DRIFT_DECIMALS = 9
_RAINFALL_DECIMALS = 4


def build_correction_edit(visit: Visit, method: str, start: datetime | None = None) -> RangeEdit:
    """Build the edit for one of `CORRECTION_METHODS`. `start` overrides its inferred start."""
    [comparison] = compare_visits([visit])
    if start and start > visit.time:
        raise InvalidRequestError("The correction starts before the visit.")
    if start:
        comparison = replace(comparison, since=start)
    if method not in comparison.correction_methods or visit.series is None:
        raise InvalidRequestError(_explain_unavailable_method(comparison, method))
    if method == "correct":
        edit = _build_offset_edit(visit.series, comparison, start)
    elif method == "drift":
        edit = _build_drift_edit(comparison)
    else:
        edit = _build_spread_edit(visit.series, comparison)
    return replace(edit, channels=_get_channel_ids(visit), visit=visit)


def _explain_unavailable_method(comparison: VisitComparison, method: str) -> str:
    visit = comparison.visit
    if visit.withdrawn:
        return "This visit is withdrawn."
    if method not in _METHODS_BY_VISIT_KIND.get(visit.kind, ()):
        return "A reading leads to `correct` or `drift`, and a total to `spread`."
    if comparison.difference == 0:
        return "The published values already match this visit."
    if comparison.sensor_value is None and visit.kind == VisitKind.READING:
        return "The sensor has no value near this reading."
    return "There is no earlier visit to go back to. Give a start."


def _get_channel_ids(visit: Visit) -> list[int]:
    return [visit.channel_id] if visit.channel_id else []


def _build_offset_edit(
    series: Series, comparison: VisitComparison, start: datetime | None
) -> RangeEdit:
    """Build an offset that lasts until the next discontinuity, or is open-ended if none follows."""
    visit = comparison.visit
    discontinuities = [
        sensor_visit.time
        for sensor_visit in list_sensor_visits(series, visit.channel_id)
        if sensor_visit.kind in DISCONTINUITY_KINDS
    ]
    start = start or _find_offset_start(
        series, comparison, [time for time in discontinuities if time <= visit.time]
    )
    end = min(
        (TimeRange(end=time).last for time in discontinuities if time > visit.time), default=None
    )
    # The offset must cover both values between which the reading was interpolated.
    covered_weight = comparison.weights[comparison.times >= to_datetime64(start)].sum()
    if covered_weight < 1 - 1e-9:
        start = to_datetime(comparison.times[0])
    return RangeEdit(Action.OFFSET, start, end, offset=-(comparison.difference or 0))


def _find_offset_start(
    series: Series, comparison: VisitComparison, earlier_discontinuities: list[datetime]
) -> datetime:
    """Estimate when the sensor's values jumped by the difference that the visit measured.

    The hints are the last discontinuity and the start of the episode that explains the difference.
    In order of preference, returns a matching jump near a hint, the later hint, the only matching
    jump, or the time of the first compared value.
    """
    visit = comparison.visit
    agreement_time = discrepancies.find_last_agreement_time(visit)
    last_discontinuity = max(
        (
            time
            for time in earlier_discontinuities
            if agreement_time is None or time >= agreement_time
        ),
        default=None,
    )
    episode = discrepancies.find_explaining_episode(comparison)
    hint_times = [time for time in (last_discontinuity, episode and episode.start) if time]
    search_start = min([*hint_times, agreement_time or visit.time - _MAX_JUMP_LOOKBACK])
    search_end = to_datetime(comparison.times[0])
    selection = SeriesSelection(search_start - VISIT_MARGIN, search_end, _get_channel_ids(visit))
    rows = published_series.read_published_series(series, selection).columns
    rows = column_ops.take_rows(rows, ~np.isnan(rows["value"]))
    times = rows["times"][1:]
    errors = _compute_jump_errors(series, rows["value"], comparison.difference or 0)
    is_match = errors < _MAX_JUMP_RELATIVE_ERROR
    is_match &= times > to_datetime64(agreement_time or search_start)
    tolerance = max(
        np.timedelta64(_JUMP_TOLERANCE), _JUMP_TOLERANCE_STEPS * estimate_sampling_step(times)
    )
    for hint_time in hint_times:
        is_candidate = is_match & (abs(times - to_datetime64(hint_time)) <= tolerance)
        if is_candidate.any():
            return to_datetime(times[is_candidate][errors[is_candidate].argmin()])
    if hint_times:
        return max(hint_times)
    return to_datetime(times[is_match][0]) if is_match.sum() == 1 else search_end


def _compute_jump_errors(series: Series, values: Floats, difference: float) -> Floats:
    """Return |jump / `difference` - 1| for each pair of consecutive `values`.

    A jump is the pair's change minus the mean of the two adjacent changes, which removes the trend.
    """
    changes = compute_difference(series, values[1:], values[:-1])
    if len(changes) < 2:
        return abs(changes / difference - 1)
    padded = np.pad(changes, 1, "reflect")
    return abs((changes - (padded[:-2] + padded[2:]) / 2) / difference - 1)


def _build_drift_edit(comparison: VisitComparison) -> RangeEdit:
    """Build an offset that grows from zero at the previous visit to cancel the difference."""
    assert comparison.since
    start = to_datetime64(comparison.since)
    end = comparison.times[-1]
    if end <= start:
        raise InvalidRequestError("The sensor has no value between these two visits.")
    # The visit may precede `end`, so only this fraction of `end_offset` applies to it.
    fraction_at_visit = comparison.weights @ ((comparison.times - start) / (end - start)).clip(0)
    end_offset = round(-(comparison.difference or 0) / float(fraction_at_visit), _DRIFT_DECIMALS)
    return RangeEdit(Action.DRIFT, comparison.since, to_datetime(end), end_offset=end_offset)


def _build_spread_edit(series: Series, comparison: VisitComparison) -> RangeEdit:
    """Build an edit that sets the values of the visit's period so that they sum to its total."""
    visit, since = comparison.visit, comparison.since
    assert since
    selection = SeriesSelection(since, visit.time, _get_channel_ids(visit))
    rows = published_series.read_assessed_rows(series, selection.add_margin(VISIT_MARGIN))
    min_row_count = compute_min_row_count(series, rows["times"], visit.time - since)
    rows = column_ops.take_rows(rows, find_total_slice(series, rows["times"], since, visit.time))
    if column_ops.count_rows(rows) < min_row_count:
        raise InvalidRequestError(
            "Part of this total's period has neither values nor a checked gap."
        )
    times = [to_datetime(time) for time in rows["times"]]
    values = _distribute_total(rows, visit.value or 0)
    return RangeEdit(Action.SET, times[0], times[-1], times=times, values=values.tolist())


def _distribute_total(rows: AssessmentRows, total: float) -> Floats:
    """Return a rainfall value for each of `rows`, such that they sum to `total`.

    The distribution is never uniform: it follows the gauge's values, or else the estimates from
    its neighbours. The shortfall goes to the flagged rows if they have suggested rain. Otherwise
    all values are scaled by the same factor.
    """
    is_flagged = np.isin(rows["flag"], [Flag.SUSPECT, Flag.FAIL, Flag.MISSING])
    amounts = np.where(is_flagged & ~np.isnan(rows["suggested"]), rows["suggested"], rows["value"])
    if total:
        # If the gauge recorded no rain and was not flagged, use the first band that estimates any.
        for name, column in column_ops.get_columns(rows).items():
            if name.endswith(":centre") and not np.nansum(amounts):
                amounts = np.where(np.isnan(column), amounts, column)
        if np.isnan(amounts).any() or not amounts.clip(0).any():
            raise InvalidRequestError(
                "Neither the gauge nor its neighbours show when this rain fell. "
                "Type the values, or wait for the next check."
            )
    amounts = np.nan_to_num(amounts).clip(0)
    is_scaled = is_flagged
    if not amounts[is_flagged].any() or amounts[~is_flagged].sum() > total:
        is_scaled = np.ones(len(amounts), bool)
    remainder = total - amounts[~is_scaled].sum()
    weights = amounts[is_scaled]
    # Rounding the cumulative sum, not each value, keeps the total exact.
    cumulative = np.round(weights.cumsum() * remainder / (weights.sum() or 1), _RAINFALL_DECIMALS)
    amounts[is_scaled] = np.diff(cumulative, prepend=0).round(_RAINFALL_DECIMALS)
    return amounts
