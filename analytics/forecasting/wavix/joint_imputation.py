"""Imputation of all gaps of a wave network as one least-squares problem.

The missing values u minimise, over every series' MLP and every row,

    sum of (innovation(u) / standard deviation)^2

A residual is a value minus its MLP's estimate, and an innovation is a residual minus the weighted
mean of the earlier residuals. Series that depend only on each other could all shift together at no
cost, so a smoothness term also penalises each step that differs from linear interpolation. Each
Gauss-Newton round linearises the MLPs and solves by conjugate gradients (LSQR).

The unknowns are stored as `offsets` from the linear interpolation across each gap.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.series import Key, find_rows_between
from analytics.forecasting.base import (
    MAX_IMPUTED_GAP_ROWS,
    EstimatorInput,
    Weights,
    get_predictor_inputs,
    is_in_imputable_gap,
)
from analytics.forecasting.temporal.lags import EPOCH, LagIndexer
from analytics.forecasting.wavix import input_matrix, mlp
from analytics.forecasting.wavix.input_selection import BLOCK_STEPS, MARGIN_STEPS
from analytics.numerics import circular, rolling
from analytics.numerics.alignment import resample_values

LINEARISATION_ROUNDS = 2
LSQR_ITERATIONS = 50
# An unknown's standard deviation is this * its series' error scale * sqrt(rows to the gap's edge).
UNKNOWN_SIGMA_FACTOR = 0.3
SMOOTHNESS_SIGMA = 3  # of the difference between adjacent offsets, in units of "change_scale"


def impute_jointly(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Floats]:
    """Return values for each record's imputable gaps; NaN in other rows.

    The problem is solved in blocks that are aligned to absolute time, so a slice of the records
    gives the same values as the complete records.
    """
    step = weights[0]["max_step"][()]
    block_duration = BLOCK_STEPS * step
    margin = MARGIN_STEPS * step
    imputed_values = [np.full(len(record.times), np.nan) for record in records]
    gap_times = np.concatenate([record.times[is_in_imputable_gap(record)] for record in records])
    for start in EPOCH + np.unique((gap_times - EPOCH) // block_duration) * block_duration:
        end = start + block_duration
        blocks = [_select_time_range(record, start - margin, end + margin) for record in records]
        solutions = _solve_block(weights, blocks)
        for record, values, block, solution in zip(
            records, imputed_values, blocks, solutions, strict=True
        ):
            block_rows = find_rows_between(block.times, start, end)
            values[find_rows_between(record.times, start, end)] = solution[block_rows]
    return imputed_values


def _select_time_range(
    record: EstimatorInput, start: np.datetime64, end: np.datetime64
) -> EstimatorInput:
    """Slice `record` and its predictors."""
    predictors = tuple(
        predictor.select_rows(find_rows_between(predictor.times, start, end))
        for predictor in record.predictors
    )
    return replace(
        record.select_rows(find_rows_between(record.times, start, end)), predictors=predictors
    )


@dataclass(frozen=True, eq=False)
class _SeriesUnknowns:
    """A series as an affine function of the unknowns. Each array has one element per row."""

    record: EstimatorInput
    is_unknown: Mask
    unknown_indices: Ints  # into the vector of all series' unknowns; -1 in other rows
    initial_values: Floats  # measured, or interpolated linearly
    deviations: Floats  # standard deviations of the unknowns; 0 in other rows

    @classmethod
    def from_record(
        cls, record: EstimatorInput, is_unknown: Mask, first_index: int, error_scale: float
    ) -> Self:
        """Number the unknown rows from `first_index`, and initialise their values."""
        is_readable = record.is_readable
        values = np.where(is_readable, record.values, np.nan)
        if record.is_circular:
            values = circular.unwrap_across_gaps(values)
        if is_unknown.any():
            steps = (record.times - record.times[0]) / record.step
            values[is_unknown] = np.interp(
                steps[is_unknown], steps[is_readable], values[is_readable]
            )
        rows_to_gap_edge = np.minimum(
            rolling.count_rows_since(~is_unknown, MAX_IMPUTED_GAP_ROWS),
            rolling.count_rows_until(~is_unknown, MAX_IMPUTED_GAP_ROWS),
        )
        return cls(
            record=record,
            is_unknown=is_unknown,
            unknown_indices=np.where(is_unknown, first_index + np.cumsum(is_unknown) - 1, -1),
            initial_values=values,
            deviations=UNKNOWN_SIGMA_FACTOR * error_scale * np.sqrt(rows_to_gap_edge),
        )

    @property
    def has_value(self) -> Mask:
        return self.record.is_readable | self.is_unknown

    def resample_to(
        self, times: Times, unknown_count: int
    ) -> tuple[Floats, Floats, sparse.coo_array]:
        """Interpolate to `times`: the initial values, their deviations and their Jacobian."""
        record = self.record
        value_rows = np.flatnonzero(self.has_value)
        indices = np.arange(len(value_rows), dtype=float)
        positions = resample_values(
            record.times[value_rows], indices, times, record.step, is_live=False
        )
        covered = np.flatnonzero(np.isfinite(positions))
        positions = positions[covered]
        # Both have the shape (2, covered times): the row before each time, and the row after it.
        rows = value_rows[np.array([np.floor(positions), np.ceil(positions)], int)]
        weights = np.array([1 - positions % 1, positions % 1])
        values = np.full(len(times), np.nan)
        values[covered] = (weights * self.initial_values[rows]).sum(axis=0)
        deviations = np.zeros(len(times))
        deviations[covered] = (weights * self.deviations[rows]).sum(axis=0)
        sides, columns = np.nonzero(self.is_unknown[rows] & (weights > 0))
        coordinates = covered[columns], self.unknown_indices[rows[sides, columns]]
        shape = len(times), unknown_count
        return values, deviations, sparse.coo_array((weights[sides, columns], coordinates), shape)


class _LinearisedTerm(NamedTuple):
    """The objective term |weighting (residuals + jacobian du)|^2, for a change du of offsets."""

    residuals: Floats
    jacobian: sparse.sparray
    weighting: sparse.sparray


@dataclass(frozen=True, eq=False)
class _ResidualFunction:
    """The residuals of one series' MLP as a function of all unknowns."""

    weights: Weights
    record: EstimatorInput
    has_value: Mask
    initial_values: Floats
    target_jacobian: sparse.coo_array  # (rows, unknowns)
    initial_inputs: Floats  # (rows, columns)
    input_deviations: Floats  # (rows, columns)
    input_jacobian: sparse.coo_array  # (columns * rows, unknowns)
    innovation_filter: sparse.csr_array  # (rows, rows): maps residuals to innovations
    available_fraction: Floats  # by row, of the filter's weights that have an earlier residual
    smoothness_jacobian: sparse.csr_array  # maps offsets to their scaled first differences

    @classmethod
    def from_weights(
        cls,
        weights: Weights,
        record: EstimatorInput,
        unknowns_by_key: Mapping[Key, _SeriesUnknowns],
        unknown_count: int,
    ) -> Self:
        """Build the function of `record`. `unknowns_by_key` must include its predictors."""
        target = unknowns_by_key[record.key]
        initial_values, _, target_jacobian = target.resample_to(record.times, unknown_count)
        resampled_predictors = [
            unknowns_by_key[predictor.key].resample_to(
                input_matrix.compute_input_times(weights, index, record).T.ravel(), unknown_count
            )
            for index, predictor in enumerate(get_predictor_inputs(weights, record))
        ]
        values, deviations, jacobians = zip(*resampled_predictors, strict=True)
        shape = len(weights["shifts"]), len(record.times)
        inputs, noise = input_matrix.impute_missing_inputs(
            weights, np.concatenate(values).reshape(shape).T
        )
        innovation_filter, available_fraction = _build_innovation_filter(
            record, target.has_value, weights["past_weights"]
        )
        rows = np.flatnonzero(target.is_unknown[1:] | target.is_unknown[:-1])
        row_jacobian = target_jacobian.tocsr()
        step_sigma = SMOOTHNESS_SIGMA * float(weights["change_scale"])
        return cls(
            weights=weights,
            record=record,
            has_value=target.has_value,
            initial_values=initial_values,
            target_jacobian=target_jacobian,
            initial_inputs=inputs,
            input_deviations=np.hypot(noise, np.concatenate(deviations).reshape(shape).T),
            input_jacobian=sparse.vstack(jacobians, format="coo"),
            innovation_filter=innovation_filter,
            available_fraction=available_fraction,
            smoothness_jacobian=(row_jacobian[rows + 1] - row_jacobian[rows]) / step_sigma,
        )

    def build_linearised_term(self, offsets: Floats) -> _LinearisedTerm:
        """Return this series' term of the objective, linearised at `offsets`."""
        row_count = len(self.initial_values)
        input_jacobian = self.input_jacobian
        inputs = self.initial_inputs + (input_jacobian @ offsets).reshape(-1, row_count).T
        estimate, slopes = mlp.linearise_mlp(self.weights, inputs)
        values = self.initial_values + self.target_jacobian @ offsets
        residuals = self.record.wrap_difference(values - estimate)
        # The chain rule; the entries of one row's input columns are summed on construction.
        estimate_jacobian = sparse.csr_array(
            (
                slopes.T.ravel()[input_jacobian.row] * input_jacobian.data,
                (input_jacobian.row % row_count, input_jacobian.col),
            ),
            self.target_jacobian.shape,
        )
        corrected_sigma, _, uncorrected_sigma = self.weights["error_scales"]
        variance = corrected_sigma**2 + (1 - self.available_fraction) ** 2 * uncorrected_sigma**2
        variance += input_matrix.propagate_input_variance(
            self.weights, slopes, self.input_deviations
        )
        return _LinearisedTerm(
            np.where(self.has_value, residuals, 0),
            self.target_jacobian.tocsr() - estimate_jacobian,
            sparse.diags_array(self.has_value / np.sqrt(variance)) @ self.innovation_filter,
        )


def _build_innovation_filter(
    record: EstimatorInput, has_value: Mask, past_weights: Floats
) -> tuple[sparse.csr_array, Floats]:
    """Return the matrix that subtracts the weighted mean of earlier residuals from each residual.

    Also return each row's fraction of `past_weights` that has a residual.
    """
    row_count = len(record.times)
    indexer = LagIndexer.from_record(record)
    row_indices = np.where(has_value, np.arange(row_count), np.nan)
    earlier_rows = indexer.build_windows(indexer.shift_values(row_indices), len(past_weights))
    weights = np.isfinite(earlier_rows) * past_weights
    available_fraction = weights.sum(axis=1) / past_weights.sum()
    weights /= weights.sum(axis=1, keepdims=True) + 1 - past_weights.sum()
    columns = np.column_stack([np.nan_to_num(earlier_rows).astype(int), np.arange(row_count)])
    entries = np.column_stack([-weights, np.ones(row_count)])
    row_pointers = np.arange(row_count + 1) * columns.shape[1]
    matrix = sparse.csr_array(
        (entries.ravel(), columns.ravel(), row_pointers), (row_count, row_count)
    )
    matrix.eliminate_zeros()
    return matrix, available_fraction


def _solve_block(fits: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Floats]:
    """Return values for the gaps of one block's `records`; NaN in other rows."""
    unknowns_by_key: dict[Key, _SeriesUnknowns] = {}
    unknown_count = 0
    for weights, record in zip(fits, records, strict=True):
        is_unknown = is_in_imputable_gap(record)
        unknowns_by_key[record.key] = _SeriesUnknowns.from_record(
            record, is_unknown, first_index=unknown_count, error_scale=weights["error_scales"][0]
        )
        unknown_count += int(is_unknown.sum())
    for weights, record in zip(fits, records, strict=True):
        for predictor in get_predictor_inputs(weights, record):
            if predictor.key not in unknowns_by_key:  # it has no MLP, so it gets no unknowns
                unknowns_by_key[predictor.key] = _SeriesUnknowns.from_record(
                    predictor, np.zeros(len(predictor.times), bool), first_index=0, error_scale=0
                )

    functions = [
        _ResidualFunction.from_weights(weights, record, unknowns_by_key, unknown_count)
        for weights, record in zip(fits, records, strict=True)
        if len(record.times)
    ]
    offsets = np.zeros(unknown_count)
    smoothness_jacobian = sparse.vstack([function.smoothness_jacobian for function in functions])
    identity = sparse.eye_array(smoothness_jacobian.shape[0])
    for _ in range(LINEARISATION_ROUNDS):
        terms = [_LinearisedTerm(smoothness_jacobian @ offsets, smoothness_jacobian, identity)]
        terms += [function.build_linearised_term(offsets) for function in functions]
        offsets -= _solve_least_squares(terms)
    targets = [unknowns_by_key[record.key] for record in records]
    return [
        np.where(target.is_unknown, target.initial_values + offsets[target.unknown_indices], np.nan)
        for target in targets
    ]


def _solve_least_squares(terms: Sequence[_LinearisedTerm]) -> Floats:
    """Return the u that minimises the sum of |weighting (residuals - jacobian u)|^2."""
    residuals = np.concatenate([term.residuals for term in terms])
    jacobian = sparse.vstack([term.jacobian for term in terms])
    weighting = sparse.block_diag([term.weighting for term in terms]).tocsr()
    # Diagonal preconditioning, because the unknowns have different units.
    column_scales = (jacobian.power(2).T @ weighting.diagonal() ** 2) ** -0.5
    scaled_jacobian = jacobian @ sparse.diags_array(column_scales)
    transposed_jacobian, transposed_weighting = scaled_jacobian.T, weighting.T
    operator = LinearOperator(
        scaled_jacobian.shape,
        matvec=lambda vector: weighting @ (scaled_jacobian @ vector),
        rmatvec=lambda vector: transposed_jacobian @ (transposed_weighting @ vector),
        dtype=float,
    )
    solution = lsqr(operator, weighting @ residuals, atol=0, btol=0, iter_lim=LSQR_ITERATIONS)[0]
    return column_scales * solution
