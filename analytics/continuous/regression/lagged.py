"""A robust regression of a series on its lagged predictors.

It predicts changes, not levels, because datums and rating curves drift, and so that a predictor
that goes missing leaves no step in the estimate. The estimate is therefore known only up to an
additive constant, which the nearby valid values supply.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.continuous.regression.robust import DifferenceSample, RobustRidgeProblem
from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.predictor import MAX_LAG_ROWS, Predictor
from analytics.core.schema import Stored
from analytics.numerics import rolling

# The lags between two edges, relative to a predictor's best lag, form a bin with one coefficient.
_BIN_EDGES = np.array([-48, -24, -12, -6, -3, -1, 0, 1, 2, 4, 7, 13, 25, 49])
_BIN_COUNT = len(_BIN_EDGES) - 1
CONTEXT_ROWS = MAX_LAG_ROWS + int(_BIN_EDGES[-1])
_BREAKPOINT_QUANTILE = 0.75
_NO_BREAKPOINT = 1e12
_RIDGE_ROWS = 10.0  # the strength of the prior that each coefficient is zero, in rows of data
_MAX_ERROR_RATIO = 0.995  # a further predictor must reduce the error to this fraction
_MAX_RUN_ROWS = 1024  # processed at once


@dataclass(frozen=True, eq=False)
class LaggedRegression:
    """A set of submodels, each for a subset of the predictors, so that any may be missing."""

    predictors: Annotated[list[Predictor], Stored("predictors")]
    weights: Annotated[Floats, Stored("weights")]  # each predictor's fraction of the estimate
    # Above its breakpoint a predictor has a different gain, as a river does above its banks:
    breakpoints: Annotated[Floats, Stored("breakpoints")]
    # (submodels, predictors), by increasing error; the last submodel has no predictor:
    predictor_subsets: Annotated[Mask, Stored("predictor_masks")]
    # (submodels, predictors, 2, lag bins); the 2 are all changes and those above the breakpoint:
    gains: Annotated[Floats, Stored("coefficients")]
    spreads: Annotated[Floats, Stored("relative_errors")]  # each submodel's, relative to the first
    is_live: Annotated[bool, Stored("is_live")]

    def predict(self, row_count: int, sources: Sequence[Floats]) -> Floats:
        """Return the estimate from `sources`, the predictors' values at the target's rows."""
        submodels = self._select_submodels(row_count, sources)
        changes = np.zeros(row_count)
        for index, (predictor, source) in enumerate(zip(self.predictors, sources, strict=True)):
            edges = _compute_bin_edges(predictor, self.is_live)
            gains = self.gains[:, index] / np.diff(edges).clip(1)
            sums = _accumulate_changes(source, self.breakpoints[index])
            changes += _apply_gains(sums, edges, gains, submodels)
        return np.cumsum(changes)

    def predict_spread(self, row_count: int, sources: Sequence[Floats]) -> Floats:
        """Return each row's expected error, relative to that with all predictors present."""
        return self.spreads[self._select_submodels(row_count, sources)]

    def _select_submodels(self, row_count: int, sources: Sequence[Floats]) -> Ints:
        """Return, for each row, the best submodel whose predictors all have values."""
        is_missing = np.zeros((row_count, len(sources)), np.float32)
        for index, (predictor, source) in enumerate(zip(self.predictors, sources, strict=True)):
            lag = max(predictor.lag, 0) if self.is_live else predictor.lag
            is_missing[:, index] = np.isnan(rolling.shift_values(source, lag) + source)
        return np.argmax(is_missing @ self.predictor_subsets.T == 0, axis=1)


def fit_lagged_regression(
    values: Floats,
    candidates: Sequence[tuple[Predictor, Floats]],
    max_predictors: int,
    resolution: float,
    is_live: bool,
    is_circular: bool = False,
) -> LaggedRegression:
    """Regress `values` on up to `max_predictors` of the `candidates`, by forward selection.

    Each candidate comes with its values at the target's rows. In live mode, no lag is negative.
    """
    sources = [source for _, source in candidates]
    breakpoints = np.array([np.nanquantile(source, _BREAKPOINT_QUANTILE) for source in sources])
    if is_circular:
        breakpoints[:] = _NO_BREAKPOINT
    sample = DifferenceSample.from_mask(np.isfinite(values + sum(sources)))
    columns = [np.zeros((len(sample.ends), 0), np.float32)]
    for (predictor, source), source_breakpoint in zip(candidates, breakpoints, strict=True):
        edges = _compute_bin_edges(predictor, is_live)
        for sums in np.cumsum(_accumulate_changes(source, source_breakpoint), axis=1):
            columns.append(_compute_bin_changes(sums, edges, sample.ends, sample.starts))
    candidate_by_column = np.repeat(np.arange(len(candidates)), 2 * _BIN_COUNT)
    problem = RobustRidgeProblem.from_changes(
        np.hstack(columns), values, sample, resolution, _RIDGE_ROWS
    )

    def solve_subset(subset: Sequence[int]) -> tuple[Floats, float]:
        return problem.solve_columns(np.isin(candidate_by_column, subset))

    selected: list[int] = []
    _, error = solve_subset([])
    while len(selected) < min(max_predictors, len(candidates)):
        remaining = (index for index in range(len(candidates)) if index not in selected)
        best_error, best = min((solve_subset([*selected, index])[1], index) for index in remaining)
        if best_error > _MAX_ERROR_RATIO * error:
            break
        error = best_error
        selected.append(best)

    # Submodels with no predictor, all of them, each alone, and all but one.
    subsets = {(), tuple(selected)} | {(index,) for index in selected}
    subsets |= {tuple(index for index in selected if index != omitted) for omitted in selected}
    solutions = {subset: solve_subset(subset) for subset in sorted(subsets)}
    errors = {subset: solution[1] for subset, solution in solutions.items()}
    ranked = sorted(solutions, key=lambda subset: (not subset, errors[subset]))
    gains = np.array([solutions[subset][0] for subset in ranked])
    contributions = np.array(
        [
            problem.compute_explained_norm(gains[0] * (candidate_by_column == index))
            for index in selected
        ]
    )
    memberships = [[index in subset for index in selected] for subset in ranked]
    return LaggedRegression(
        predictors=[candidates[index][0] for index in selected],
        weights=contributions / (contributions.sum() or 1),
        breakpoints=breakpoints[selected],
        predictor_subsets=np.array(memberships, bool),
        gains=gains.reshape(len(ranked), len(candidates), 2, _BIN_COUNT)[:, selected],
        spreads=np.sqrt([errors[subset] / errors[ranked[0]] for subset in ranked]),
        is_live=is_live,
    )


def _compute_bin_edges(predictor: Predictor, is_live: bool) -> Ints:
    return (_BIN_EDGES + max(predictor.lag, 0)).clip(0) if is_live else _BIN_EDGES + predictor.lag


@rolling.jit_compile
def _accumulate_changes(source: Floats, source_breakpoint: float) -> Floats:
    """Return the running sums of all finite changes and of those above the breakpoint.

    The shape is (2, rows), with CONTEXT_ROWS of padding at both ends.
    """
    sums = np.zeros((2, len(source) + 2 * CONTEXT_ROWS))
    total = total_above = 0.0
    for row in range(1, len(source) + CONTEXT_ROWS):
        if row < len(source) and not np.isnan(source[row] - source[row - 1]):
            current, previous = source[row], source[row - 1]
            total += current - previous
            total_above += max(current, source_breakpoint) - max(previous, source_breakpoint)
        sums[0, CONTEXT_ROWS + row] = total
        sums[1, CONTEXT_ROWS + row] = total_above
    return sums


@rolling.jit_compile
def _apply_gains(sums: Floats, edges: Ints, gains: Floats, submodels: Ints) -> Floats:
    """Return one predictor's contribution to each row's change.

    Rows are processed in runs that use the same submodel, so that the inner loop is vectorised.
    """
    changes, start = np.zeros(len(submodels)), 0
    for end in range(1, len(submodels) + 1):
        is_same_submodel = end < len(submodels) and submodels[end] == submodels[start]
        if is_same_submodel and end - start < _MAX_RUN_ROWS:
            continue
        run = changes[start:end]
        for component in range(2):
            for lag_bin in range(_BIN_COUNT):
                later = sums[component, start + CONTEXT_ROWS - edges[lag_bin] :]
                earlier = sums[component, start + CONTEXT_ROWS - edges[lag_bin + 1] :]
                gain = gains[submodels[start], component, lag_bin]
                for row in range(len(run)):
                    run[row] += gain * (later[row] - earlier[row])
        start = end
    return changes


@rolling.jit_compile
def _compute_bin_changes(sums: Floats, edges: Ints, ends: Ints, starts: Ints) -> Floats:
    """Return (pairs, lag bins): the change, from start to end, of a predictor's mean in a bin."""
    changes = np.zeros((len(ends), _BIN_COUNT), np.float32)
    for pair, (end, start) in enumerate(zip(ends, starts)):  # noqa: B905 (numba has no `strict`)
        for lag_bin in range(_BIN_COUNT):
            near, far = CONTEXT_ROWS - edges[lag_bin], CONTEXT_ROWS - edges[lag_bin + 1]
            change = sums[end + near] - sums[end + far] - sums[start + near] + sums[start + far]
            changes[pair, lag_bin] = change / max(near - far, 1)
    return changes
