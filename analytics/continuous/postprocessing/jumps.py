"""Rules for jumps that are far larger than the changes around them, and so are not physical."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, find_runs
from analytics.numerics import rolling
from analytics.rules.checks import compute_changes, count_preceding_repeats

JUMP_PROBABILITY = 0.85  # assigned to the rows that these rules flag
# In units of change_scale:
MIN_JUMP_SIZE = 7
MIN_GROSS_JUMP_SIZE = 12
_MIN_UNIT_ERROR_SIZE = 400

MAX_EXCURSION_ROWS = 1000
_LOCAL_ROWS = 6  # on each side, whose changes a jump is compared with
_MIN_LOCAL_RATIO = 12  # of a jump to the 70% quantile of those changes
_LEVEL_ROWS = 300  # on each side, from which the normal level of the residual is taken
CONTEXT_ROWS = MAX_EXCURSION_ROWS + _LEVEL_ROWS + 2 * _LOCAL_ROWS


@dataclass(frozen=True, eq=False)
class JumpDetector:
    """The jumps that occur in both a series and its residual, in delayed mode.

    The predictors neither share such a jump nor cause it.
    """

    values: Floats
    residual: Floats
    change_scale: float
    residual_changes: Floats
    change_sizes: Floats  # the smaller absolute change of the values and of the residual
    is_jump: Mask

    @classmethod
    def from_values(cls, values: Floats, estimate: Floats, change_scale: float) -> JumpDetector:
        """Find the jumps in `values`. All arguments are in transformed units."""
        residual = values - estimate
        value_changes = values - rolling.find_previous_values(values, _LOCAL_ROWS)[0]
        residual_changes = residual - rolling.find_previous_values(residual, _LOCAL_ROWS)[0]
        sizes = np.fmin(np.abs(value_changes), np.abs(residual_changes))
        local_sizes = rolling.compute_rolling_quantile(sizes, _LOCAL_ROWS, _LOCAL_ROWS, 0.7)
        is_jump = sizes > np.maximum(_MIN_LOCAL_RATIO * local_sizes, MIN_JUMP_SIZE * change_scale)
        return cls(values, residual, change_scale, residual_changes, sizes, is_jump)

    def find_steps(self, is_flagged: Mask) -> Mask:
        """Mark the rows on both sides of each jump to a lasting level, away from flagged rows."""
        previous_values, lags = rolling.find_previous_values(self.values, _LOCAL_ROWS)
        changes = self.values - previous_values
        level_after = rolling.compute_rolling_median(self.values, 0, 2 * _LOCAL_ROWS)
        level_before = rolling.compute_rolling_median(self.values, 2 * _LOCAL_ROWS, -1)
        is_lasting = (level_after - level_before) / (changes + 1e-12) > 0.3
        # A flood keeps rising in the adjacent rows, whereas a step takes one row.
        adjacent_products = np.fmax(
            rolling.shift_values(changes, 1) * changes, rolling.shift_values(changes, -1) * changes
        )
        is_step = self.is_jump & is_lasting & ~(adjacent_products > 0.12 * changes**2)
        is_step &= ~rolling.dilate_mask(is_flagged, _LOCAL_ROWS, _LOCAL_ROWS)
        is_step[np.flatnonzero(is_step) - lags[is_step]] = True
        return is_step

    def find_held_values(self, measured_values: Floats, is_flagged: Mask) -> Mask:
        """Mark repeats that end in a jump, as a logger writes them while its sensor is serviced.

        The rule applies only where values rarely repeat. It also marks the value after the jump.
        """
        changes = compute_changes(measured_values)
        preceding_repeats = np.r_[0, count_preceding_repeats(measured_values)[:-1]]
        nearby_repeats, _ = rolling.compute_rolling_sum((changes == 0).astype(float), 100, 100)
        are_repeats_rare = nearby_repeats - preceding_repeats < 40
        local_sizes = rolling.compute_rolling_quantile(
            np.where(changes == 0, np.nan, self.change_sizes), 12, 12, 0.5
        )
        is_large = self.change_sizes > np.maximum(10 * local_sizes, self.change_scale)
        is_run_end = (preceding_repeats >= 2) & (changes != 0) & are_repeats_rare & is_large
        is_held = np.zeros(len(measured_values), bool)
        for end in np.flatnonzero(is_run_end):
            rows = slice(end - preceding_repeats[end], end + 1)
            is_held[rows] = not is_flagged[rows].any()
        return is_held & np.isfinite(measured_values)

    def find_excursions(self, min_size: float, probability: Floats) -> Mask:
        """Mark the rows between a jump and the jump back, as with a wrong unit or swapped logger.

        `min_size` is in units of change_scale. The fault `probability` excludes the valid rows
        between the end of one fault and the start of the next.
        """
        residual, jumps = self.residual, self.residual_changes
        probability_changes = (
            probability - rolling.find_previous_values(probability, _LOCAL_ROWS)[0]
        )
        is_excursion = np.zeros(len(residual), bool)
        for start, end in pairwise(self._find_jump_rows(min_size)):
            is_between_faults = (
                probability_changes[start] < -0.7
                or probability_changes[end] > 0.7
                or is_excursion[start - 1]
            )
            is_pair = end - start <= MAX_EXCURSION_ROWS and 1 / 4 < -jumps[end] / jumps[start] < 4
            if is_pair and not is_between_faults:
                outside = np.r_[
                    residual[max(start - _LEVEL_ROWS, 0) : start], residual[end : end + _LEVEL_ROWS]
                ]
                displacement = _compute_median(residual[start:end]) - _compute_median(outside)
                is_excursion[start:end] |= displacement / jumps[start] > 0.3
        return is_excursion & np.isfinite(self.values)

    def find_partly_flagged_excursions(self, is_flagged: Mask, probability: Floats) -> Mask:
        """Mark the excursions of any size in which over a quarter of the rows are flagged."""
        is_excursion = self.find_excursions(MIN_JUMP_SIZE, probability)
        for start, end in zip(*find_runs(is_excursion), strict=True):
            is_excursion[start:end] = is_flagged[start:end].mean() > 0.25
        return is_excursion

    def find_unit_errors(self, median: float) -> Mask:
        """Mark the rows after a jump away from `median` that is too large for a change of datum."""
        is_error = np.zeros(len(self.values), bool)
        for start in self._find_jump_rows(_MIN_UNIT_ERROR_SIZE):
            rows = slice(start, start + MAX_EXCURSION_ROWS)
            fractions = (self.values[rows] - median) / self.residual_changes[start]
            is_error[rows] |= (fractions > 0.2) & (np.cumsum(fractions <= 0.2) == 0)
        return is_error

    def _find_jump_rows(self, min_size: float) -> Ints:
        is_large = np.abs(self.residual_changes) > min_size * self.change_scale
        return np.flatnonzero(self.is_jump & is_large)


def detect_live_jumps(values: Floats, estimate: Floats, min_jump_by_lag: Floats) -> Mask:
    """Mark the rows that jump away from the recent level, using only earlier rows.

    `min_jump_by_lag` is indexed by the number of rows since the previous value.
    """
    residual = values - estimate
    previous_values, lags = rolling.find_previous_values(values, _LEVEL_ROWS)
    previous_residual, _ = rolling.find_previous_values(residual, _LEVEL_ROWS)
    sizes = np.fmin(np.abs(values - previous_values), np.abs(residual - previous_residual))
    level = rolling.compute_rolling_median(residual, _LEVEL_ROWS, -1)
    is_departure = np.abs(residual - level) - np.abs(previous_residual - level) > sizes / 2
    local_sizes = rolling.compute_rolling_quantile(sizes, 2 * _LOCAL_ROWS, -1, 0.7)
    return is_departure & (sizes > np.fmax(_MIN_LOCAL_RATIO * local_sizes, min_jump_by_lag[lags]))


@rolling.jit_compile
def _compute_median(values: Floats) -> float:
    """Return the median, ignoring NaN. Unlike NumPy's, it does not warn if all values are NaN."""
    return float(np.nanmedian(values))
