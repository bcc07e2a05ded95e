"""The row-to-row changes of a series or its residual, and their expected sizes."""

from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import Floats, propagate_nan
from analytics.numerics import rolling

MAX_JUMP_GAP_ROWS = 100  # the longest gap across which a jump is measured


@dataclass(frozen=True, eq=False)
class DifferencedSignal:
    values: Floats
    rms_change_by_lag: Floats  # over 0, 1, ... rows
    jumps: Floats  # the change from the previous value, minus the local trend
    jump_scales: Floats  # the typical size of that jump, given the rows that it spans
    local_scales: Floats  # the typical size of a jump between adjacent rows nearby

    @classmethod
    def from_values(
        cls, values: Floats, rms_change_by_lag: Floats, resolution: float, is_live: bool
    ) -> DifferencedSignal:
        """Difference `values`. In live mode, trends and scales use only earlier rows."""
        previous_values, lags = rolling.find_previous_values(values, MAX_JUMP_GAP_ROWS)
        slopes = (values - previous_values) / lags
        trend = np.nan_to_num(rolling.compute_rolling_median(slopes, 3, -1 if is_live else 3))
        jumps = values - previous_values - trend * np.minimum(lags, 2)
        adjacent_sizes = np.where(lags == 1, np.abs(jumps), np.nan)
        before, after = (72, -1) if is_live else (48, 48)
        quantiles = rolling.compute_rolling_quantile(adjacent_sizes, before, after, 0.7)
        rms_change = rms_change_by_lag[1]
        local_scales = np.hypot(
            np.where(np.isnan(quantiles), rms_change, quantiles),
            max(0.3 * rms_change, resolution / 2),
        )
        jump_scales = local_scales * rms_change_by_lag[lags] / rms_change
        return cls(values, rms_change_by_lag, jumps, jump_scales, local_scales)

    @property
    def jump_scores(self) -> Floats:
        return self.jumps / self.jump_scales

    def reverse_time(self) -> DifferencedSignal:
        """Return the time-reversed signal. Each jump moves to the value that preceded it."""
        values = self.values[::-1].copy()

        def shift_reversed(column: Floats) -> Floats:
            shifted, _ = rolling.find_previous_values(column[::-1].copy(), MAX_JUMP_GAP_ROWS)
            return propagate_nan(shifted, values)

        return DifferencedSignal(
            values=values,
            rms_change_by_lag=self.rms_change_by_lag,
            jumps=-shift_reversed(self.jumps),
            jump_scales=shift_reversed(propagate_nan(self.jump_scales, self.jumps)),
            local_scales=self.local_scales[::-1],
        )
