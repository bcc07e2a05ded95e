"""The thresholds of a series' rule checks, learned per season, and the checks' results."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times, propagate_nan
from analytics.core.assessment import FaultKind
from analytics.core.limits import get_effective_limits
from analytics.core.schema import Stored
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import Limits
from analytics.core.timeline import Timeline
from analytics.core.variables import Variable
from analytics.numerics.seasons import compute_month_indices, compute_seasonal_statistic
from analytics.rules import checks

_MIN_FIT_VALUES = 100  # needed for the thresholds of extremes, rates and flat runs


@dataclass(frozen=True, eq=False)
class RuleResults:
    # The FaultKind of faults that need no classifier: GAP, MALFORMED, and a LIMIT or RATE that
    # is physical or configured.
    certain_kinds: Ints
    is_extreme: Mask
    exceeds_rate: Mask
    is_spike: Mask
    is_stuck: Mask

    @property
    def is_abrupt(self) -> Mask:
        """The rows that fail the rate, spike or flat-line check."""
        return self.exceeds_rate | self.is_spike | self.is_stuck


@dataclass(frozen=True, eq=False)
class RuleThresholds:
    """Each array has a threshold for each of the 12 months. No value fails a NaN threshold."""

    min_value: Annotated[Floats, Stored("minimum")]
    max_value: Annotated[Floats, Stored("maximum")]
    max_rate: Annotated[Floats, Stored("max_rate")]  # per hour
    max_spike_height: Annotated[Floats, Stored("max_spike")]
    max_flat_rows: Annotated[Floats, Stored("max_flat_rows")]

    @classmethod
    def create_empty(cls) -> RuleThresholds:
        """Return thresholds that no value fails."""
        return cls(*np.full((5, 12), np.nan))

    @classmethod
    def fit(
        cls, timeline: Timeline, values: Floats, variable: Variable, properties: SeriesProperties
    ) -> RuleThresholds:
        """Learn thresholds as multiples of quantiles, because `values` may contain faults."""
        months = compute_month_indices(timeline.times)
        is_circular = variable.value_type == "direction"
        min_change = 2 * properties.resolution

        def fit_threshold(
            sample: Floats, quantile: float, factor: float = 1, floor: float = -np.inf
        ) -> Floats:
            quantiles = compute_seasonal_statistic(
                lambda season: float(np.quantile(season, quantile)), sample, months
            )
            return factor * np.maximum(quantiles, floor)

        unset = np.full(12, np.nan)
        if variable.value_type == "total":  # a shower is a spike, and drizzle gives equal values
            run_lengths = np.where(
                variable.can_stay_constant(values), np.nan, checks.compute_flat_run_lengths(values)
            )
            max_flat_rows = fit_threshold(
                propagate_nan(run_lengths, values), 0.9, factor=3, floor=8
            )
            return cls(unset, unset, unset, unset, max_flat_rows=np.minimum(max_flat_rows, 24))
        change_sizes = np.abs(checks.compute_changes(values, is_circular))
        if np.isfinite(values).sum() < _MIN_FIT_VALUES:
            max_spike_height = fit_threshold(change_sizes, 0.5, factor=8, floor=min_change)
            return cls(unset, unset, unset, max_spike_height, unset)

        low, high = fit_threshold(values, 0.002), fit_threshold(values, 0.998)
        margin = np.inf if is_circular else np.maximum(0.25 * (high - low), min_change)
        rates = checks.compute_hourly_rates(timeline.times, values, is_circular)
        min_rate = min_change * 3600 / properties.step_seconds
        # Count each run once, so that one long stuck run does not raise the threshold.
        is_run_start = (
            np.isfinite(values) & (change_sizes != 0) & ~variable.can_stay_constant(values)
        )
        run_lengths = np.where(is_run_start, checks.compute_flat_run_lengths(values), np.nan)
        max_flat_rows = fit_threshold(run_lengths, 0.99, factor=3, floor=2)
        return cls(
            min_value=low - margin,
            max_value=high + margin,
            max_rate=fit_threshold(rates, 0.99, factor=3, floor=min_rate),
            max_spike_height=fit_threshold(change_sizes, 0.9, factor=4, floor=min_change),
            max_flat_rows=np.minimum(max_flat_rows, checks.MAX_FLAT_RUN_ROWS),
        )

    def check_timeline(
        self, timeline: Timeline, variable: Variable, limits: Limits, is_live: bool
    ) -> RuleResults:
        """Apply all rule checks. Live mode has no spike check, which needs the next value."""
        months = compute_month_indices(timeline.times)
        is_circular = variable.value_type == "direction"
        minimum, maximum, rate_limit = get_effective_limits(variable, limits, timeline.times)
        is_impossible = checks.is_outside_bounds(timeline.values, minimum, maximum)
        values = np.where(is_impossible | timeline.is_malformed, np.nan, timeline.values)

        if is_live:
            is_spike = np.zeros(len(values), bool)
        else:
            is_spike = checks.detect_spikes(values, self.max_spike_height[months], is_circular)
        # The return from a spike is as fast as the spike, but it is not a fault.
        rates = np.fmin(
            checks.compute_hourly_rates(timeline.times, values, is_circular),
            _compute_two_row_rates(timeline.times, values, is_circular),
        )
        is_flat = checks.compute_flat_run_lengths(values, is_live) > self.max_flat_rows[months]
        certain_kinds = np.select(
            [timeline.is_malformed, np.isnan(timeline.values), is_impossible, rates > rate_limit],
            [FaultKind.MALFORMED, FaultKind.GAP, FaultKind.LIMIT, FaultKind.RATE],
        )
        # A configured limit replaces the learned threshold.
        low = np.where(minimum == variable.minimum, self.min_value[months], minimum)
        high = np.where(maximum == variable.maximum, self.max_value[months], maximum)
        max_rate = np.where(np.isinf(rate_limit), self.max_rate[months], rate_limit)
        return RuleResults(
            certain_kinds=certain_kinds.astype(np.int8),
            is_extreme=checks.is_outside_bounds(values, low, high) | is_impossible,
            exceeds_rate=rates > max_rate,
            is_spike=is_spike,
            is_stuck=is_flat & ~variable.can_stay_constant(values),
        )


def _compute_two_row_rates(times: Times, values: Floats, is_circular: bool) -> Floats:
    """Return the hourly rate if the change over the last two rows had taken one interval."""
    rates = np.full(len(values), np.nan)
    for parity in (0, 1):
        rows = slice(parity, None, 2)
        rates[rows] = 2 * checks.compute_hourly_rates(times[rows], values[rows], is_circular)
    return rates
