"""The one-sentence description of an episode that users see.

It states only what the chart and the station-weight graph show.
"""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Assessment, Episode, FaultKind
from analytics.core.series import Series
from analytics.core.series_properties import SeriesProperties
from analytics.detection.limit_violations import find_range_violation, find_rate_violation

_MAX_NAMED_SOURCES = 2


class LinkedSeries(NamedTuple):
    """A source in the station-weight graph."""

    series: Series
    step: np.timedelta64

    def has_value_during(self, episode: Episode) -> bool:
        """Test for a value in `episode`, or less than one `step` before it."""
        first, last = np.searchsorted(
            self.series.times, np.array([episode.start - self.step, episode.end]), "right"
        )
        return bool(np.isfinite(self.series.values[first:last]).any())


@dataclass(frozen=True)
class DescriptionContext:
    """A series, and the sources of its estimate."""

    series: Series
    properties: SeriesProperties
    change_scale: float
    predictors: list[LinkedSeries]  # by decreasing weight
    is_tidal: bool

    @property
    def name(self) -> str:
        channel = self.series.key.channel
        return f"{self.series.name} at {channel}" if channel else self.series.name

    @property
    def unit_suffix(self) -> str:
        symbol = self.series.variable.unit_symbol
        return symbol if symbol in ("", "°") else f" {symbol}"


def describe_gap(episode: Episode, context: DescriptionContext) -> str:
    """Return a sentence that describes the gap `episode`."""
    duration = _format_duration(episode, context.properties)
    label = context.series.variable.label
    missing = "1 value is" if episode.count == 1 else f"{episode.count:,} values are"
    return f"{context.name} has a gap of {duration} in its {label}: {missing} missing."


def describe_fault(episode: Episode, context: DescriptionContext, rows: Assessment) -> str:
    """Return a sentence that describes the fault `episode`, whose flagged rows are `rows`."""
    predicate = _describe_failed_rule(episode, context, rows)
    return f"{context.name} {predicate or _describe_deviation(episode, context, rows)}."


def _describe_failed_rule(episode: Episode, context: DescriptionContext, rows: Assessment) -> str:
    """Return the predicate for a kind that needs no estimate, or else an empty string."""
    series, unit = context.series, context.unit_suffix
    times = rows.times[rows.kind == episode.kind]
    extent = _format_extent(episode, context, len(times))
    match episode.kind:
        case FaultKind.MALFORMED:
            return f"sent unreadable or contradictory readings, {extent}"
        case FaultKind.LIMIT if violation := find_range_violation(series, times):
            is_constant = (rows.value[rows.kind == episode.kind] == violation.value).all()
            bound = "up to " if violation.value > violation.limit else "down to "
            return f"reads {'' if is_constant else bound}{violation.format_clause(unit)}, {extent}"
        case FaultKind.RATE if violation := find_rate_violation(series, times):
            rate = violation.format_clause(f"{unit} an hour", is_measured=False)
            return f"changes by {'up to ' if len(times) > 1 else ''}{rate}, {extent}"
        case FaultKind.ACCUMULATED if np.isfinite(rows.value).any():
            total = f"{np.nanmax(rows.value):.10g}{unit}"
            duration = _format_duration(episode, context.properties)
            return f"reads {total} at once for the rain of {duration}"
        case FaultKind.STUCK:
            return _describe_repeated_value(episode, context, rows)
        case _:
            return ""


def _describe_repeated_value(
    episode: Episode, context: DescriptionContext, rows: Assessment
) -> str:
    """Quote the most frequent value of `rows`, and its largest error."""
    values, counts = np.unique(rows.value[np.isfinite(rows.value)], return_counts=True)
    if not len(values) or counts.max() == 1 < episode.count:
        return ""
    value = values[counts.argmax()]
    extent = _format_extent(episode, context, int(counts.max()))
    errors = _compute_errors(rows, context)[rows.value == value]
    error = float(errors[np.abs(errors).argmax()])
    deviation = f", up to {_format_deviation(error, episode, context)}" if error else ""
    return f"is stuck at {value:.10g}{context.unit_suffix} {extent}{deviation}"


def _describe_deviation(episode: Episode, context: DescriptionContext, rows: Assessment) -> str:
    """Return the predicate that compares the values with their suggestions."""
    duration = _format_duration(episode, context.properties)
    extent = _format_extent(episode, context, episode.count)
    errors = _compute_errors(rows, context)
    largest_row = np.abs(errors if errors.any() else np.nan_to_num(rows.value)).argmax()
    value = f"{rows.value[largest_row]:.10g}{context.unit_suffix}"
    if not episode.error and episode.kind == FaultKind.LEARNED:
        return f"reads {value}, {extent}, like values that reviewers corrected"
    if not episode.error:
        return f"shows a likely {episode.kind.label} at {value}, {extent}"

    size = _format_size(episode.error, context)
    deviation = _format_deviation(episode.error, episode, context)
    is_constant = np.ptp(errors) < context.properties.resolution
    up_to = "" if is_constant else "up to "
    match episode.kind:
        case FaultKind.FALSE_RAIN | FaultKind.MISSED_RAIN:
            return f"catches {deviation}, over {duration}"
        case FaultKind.BLOCKED:
            return f"catches {deviation} over {duration}, as a blocked gauge would"
        case FaultKind.BIAS:
            return f"catches {deviation} over {duration}, off by a steady share"
        case FaultKind.UNIT:
            deviation = _format_deviation(float(errors[largest_row]), episode, context)
            return f"reads {value}, {deviation}, as with a wrong unit or decimal point"
        case FaultKind.SHIFTED:
            return f"reports {_describe_estimate(episode, context)} at the wrong time, {extent}"
        case FaultKind.SPIKE:
            return f"jumps {up_to}{deviation}, {extent}"
        case FaultKind.DRIFT:
            return f"drifts as far as {deviation}, over {duration}"
        case FaultKind.NOISE:
            estimate = _describe_estimate(episode, context)
            return f"scatters by a mean of {size} around {estimate}, {extent}"
        case FaultKind.STEP if episode.shift:
            direction = "up" if episode.shift > 0 else "down"
            return f"steps {direction} by {size} and stays there, so later values need an offset"
        case FaultKind.STEP:
            return f"steps by {size} and stays there, as after a reset or a new datum"
        case FaultKind.HUMP if episode.error > 0:
            return f"bulges up to {deviation} over {duration}, as ice or weed would make it"
        case FaultKind.LEARNED:
            return f"reads {up_to}{deviation}, {extent}, like values that reviewers corrected"
        case FaultKind.OFFSET:
            return f"reads {'' if is_constant else 'a median of '}{deviation}, {extent}"
        case _:
            return f"reads {up_to}{deviation}, {extent}"


def _compute_errors(rows: Assessment, context: DescriptionContext) -> Floats:
    """Return the values minus their suggestions; 0 where either is missing."""
    return np.nan_to_num(context.properties.compute_difference(rows.value, rows.suggested))


def _describe_estimate(episode: Episode, context: DescriptionContext) -> str:
    """Name the heaviest sources that have values, as in "what Koblenz and Wesel imply"."""
    target = context.series.key
    sources = ["the tide"] if context.is_tidal else []
    reporting = (link.series for link in context.predictors if link.has_value_during(episode))
    for series in islice(reporting, _MAX_NAMED_SOURCES - len(sources)):
        key, label = series.key, series.variable.label
        if key.station == target.station and key.variable == target.variable:
            sources.append(key.channel)
        elif key.station == target.station:
            sources.append(f"its {label} {key.channel}".strip())
        elif key.variable == target.variable:
            sources.append(series.name)
        else:
            sources.append(f"the {label} at {series.name}")
    if len(sources) == _MAX_NAMED_SOURCES:
        return f"what {sources[0]} and {sources[1]} imply"
    if sources:
        return f"what {sources[0]} implies"
    return "its estimate" if context.predictors else "what its own record implies"


def _format_deviation(error: float, episode: Episode, context: DescriptionContext) -> str:
    if context.properties.is_circular:
        direction = "clockwise of" if error > 0 else "anticlockwise of"
    else:
        direction = "above" if error > 0 else "below"
    return f"{_format_size(error, context)} {direction} {_describe_estimate(episode, context)}"


def _format_size(error: float, context: DescriptionContext) -> str:
    """Round the size of `error` to the resolution, but keep one to three significant digits."""
    decimals = -int(np.floor(np.log10(context.properties.resolution) + 1e-6))
    first_digit = -int(np.floor(np.log10(abs(error) or 1) + 1e-6))
    decimals = max(0, first_digit, min(decimals, first_digit + 2))
    return f"{abs(error):.{decimals}f}{context.unit_suffix}"


def _format_extent(episode: Episode, context: DescriptionContext, row_count: int) -> str:
    """Say for how long a statement holds that is true of `row_count` rows of `episode`."""
    duration = _format_duration(episode, context.properties)
    if row_count < episode.count:
        return f"for {row_count:,} of {episode.count:,} flagged values in {duration}"
    return "for one value" if episode.count == 1 else f"for {duration}"


def _format_duration(episode: Episode, properties: SeriesProperties) -> str:
    seconds = (episode.end - episode.start + properties.step) / np.timedelta64(1, "s")
    if seconds >= 72 * 3600 or properties.step_seconds >= 86400:
        days = round(seconds / 86400)
        return "1 day" if days == 1 else f"{days:,} days"
    if seconds >= 2 * 3600 or seconds == 3600:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.3g} s"
