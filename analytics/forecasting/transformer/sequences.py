"""The transformer's input sequences.

A sequence masks a range of rows. Its tokens are context rows before that range, the query rows to
predict within it, and context rows after it. Values are encoded as residuals from the linear
interpolation across the range, divided by the local change scale. Extreme weather such as a
hurricane therefore stays within the range of the training data.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.durations import DAY, HOUR
from analytics.forecasting.base import (
    EstimatorInput,
    Weights,
    encode_predictor_keys,
    get_predictor_inputs,
)
from analytics.forecasting.temporal.lags import EPOCH

MAX_PREDICTORS = 5
FEATURE_COUNT = 23 + 4 * MAX_PREDICTORS
TARGET_FEATURE_COUNT = 2  # the first features, which encode the values of the target series
GAP_QUERY_COUNT = 8  # rows that the module predicts in each gap
MAX_CONTEXT_DISTANCE_STEPS = 480  # from the query rows
# Outputs are shrunk by this much, so that noise does not disturb an exact linear interpolation.
_OUTPUT_DEAD_ZONE = 0.03
_YEAR = np.timedelta64(31_556_952, "s")
_PREDICTOR_STRIDES = (1, 12)  # the time scales, in steps, of gusts and of weather systems


class InputSequences(NamedTuple):
    """The module's inputs, and the normalisation that decodes its outputs."""

    inputs: Floats  # (sequences, tokens, FEATURE_COUNT)
    linear_fill: Floats  # (sequences, query rows); NaN for a sequence without context
    scale: Floats  # (sequences, 1)
    sign: Floats  # (sequences, 1): 1 for a rising trend, -1 for a falling one, else 0

    def decode_outputs(self, outputs: Floats) -> Floats:
        """Convert the module's `outputs` (sequences, query rows) to values."""
        shrunk_outputs = outputs - outputs.clip(-_OUTPUT_DEAD_ZONE, _OUTPUT_DEAD_ZONE)
        return self.linear_fill + self.scale * self.sign * shrunk_outputs


class _AlignedPredictor(NamedTuple):
    record: EstimatorInput
    values: Floats  # resampled to the target's times
    slopes: Floats  # one for each of _PREDICTOR_STRIDES
    change_scale: float


def select_gap_query_rows(starts: Ints, stops: Ints) -> Ints:
    """Return evenly spaced rows of each gap, including both ends: (gaps, GAP_QUERY_COUNT)."""
    return np.linspace(starts, stops - 1, GAP_QUERY_COUNT, axis=1).round().astype(int)


def fit_input_statistics(record: EstimatorInput) -> Weights:
    """Fit the normalisation of a record's inputs.

    "z_score" is the mean and the inverse standard deviation (0 for a direction). "change_scales"
    has the mean absolute change of the series, then of each predictor. "slopes" has the regression
    coefficients: (predictors, strides).
    """
    values = np.where(record.is_valid, record.values, np.nan)
    predictors = record.predictors[:MAX_PREDICTORS]
    aligned_series = [(record, values)] + [
        (predictor, predictor.resample_to(record.times, record.is_live)) for predictor in predictors
    ]
    inverse_deviation = 0 if record.is_circular else 1 / (np.nanstd(values) + record.error_floor)
    change_scales = [_compute_change_scale(series) for series in (record, *predictors)]
    slopes = [_fit_predictor_slopes(aligned_series, stride) for stride in _PREDICTOR_STRIDES]
    return encode_predictor_keys(predictors) | {
        "z_score": np.array([np.nanmean(values), inverse_deviation]),
        "change_scales": np.array(change_scales),
        "slopes": np.column_stack(slopes),
    }


def _compute_change_scale(record: EstimatorInput) -> float:
    changes = np.abs(record.wrap_difference(np.diff(record.values[record.is_readable])))
    return float(changes.sum() / max(len(changes), 1) + record.error_floor)


def _fit_predictor_slopes(
    aligned_series: list[tuple[EstimatorInput, Floats]], stride: int
) -> Floats:
    """Ridge-regress the first series' second differences at `stride` on those of the others."""
    second_differences = np.column_stack(
        [
            np.diff(record.wrap_difference(np.diff(values[::stride])))
            for record, values in aligned_series
        ]
    )
    second_differences = np.nan_to_num(second_differences[np.isfinite(second_differences[:, 0])])
    gram = second_differences.T @ second_differences
    ridge = np.diag(gram.diagonal()[1:] * 30 / (len(second_differences) + 1) + 1e-12)
    return np.linalg.solve(gram[1:, 1:] + ridge, gram[1:, 0])


@dataclass(frozen=True, eq=False)
class SequenceBuilder:
    """Builds input sequences from the precomputed arrays of one record."""

    record: EstimatorInput
    input_statistics: Weights
    readable_rows: Ints
    step_numbers: Floats  # each row's time since the epoch, in steps
    values: Floats  # NaN where not readable
    time_features: list[Floats]
    predictors: list[_AlignedPredictor]

    @classmethod
    def from_record(cls, record: EstimatorInput, input_statistics: Weights) -> Self:
        """Precompute the arrays of `record`, given the result of `fit_input_statistics`."""
        predictors = [
            _AlignedPredictor(
                predictor, predictor.resample_to(record.times, record.is_live), slopes, change_scale
            )
            for predictor, slopes, change_scale in zip(
                get_predictor_inputs(input_statistics, record),
                input_statistics["slopes"],
                input_statistics["change_scales"][1:],
                strict=True,
            )
        ]
        return cls(
            record=record,
            input_statistics=input_statistics,
            readable_rows=np.flatnonzero(record.is_readable),
            step_numbers=(record.times - EPOCH) / record.step,
            values=np.where(record.is_readable, record.values, np.nan),
            time_features=_encode_time(record.times),
            predictors=predictors,
        )

    def count_leading_tokens(self, context_rows: int) -> int:
        """Return the number of tokens before the query rows. In live mode, all context leads."""
        return 2 * context_rows if self.record.is_live else context_rows

    def build_sequences(
        self, starts: Ints, stops: Ints, query_rows: Ints, context_rows: int
    ) -> InputSequences:
        """Build a sequence for each masked range of rows [start, stop).

        `query_rows` has the shape (sequences, queries). `context_rows` is the number of tokens on
        each side; see `count_leading_tokens` for live mode.
        """
        record, values = self.record, self.values
        leading_count = self.count_leading_tokens(context_rows)
        sides = [self._select_context_rows(starts, stops, query_rows, leading_count, direction=-1)]
        if not record.is_live:
            sides.append(
                self._select_context_rows(starts, stops, query_rows, context_rows, direction=1)
            )
        rows = np.hstack([sides[0][:, ::-1], query_rows, *sides[1:]])
        query_tokens = slice(leading_count, leading_count + query_rows.shape[1])
        has_row = rows >= 0
        is_context = has_row.copy()
        is_context[:, query_tokens] = False

        # The interpolation joins the nearest context rows. With only one, it is constant.
        left, right = sides[0][:, :1], sides[-1][:, :1]
        left, right = np.where(left < 0, right, left), np.where(right < 0, left, right)
        steps = self.step_numbers[rows]
        left_step, right_step = self.step_numbers[left], self.step_numbers[right]
        fraction = ((steps - left_step) / np.maximum(right_step - left_step, 1e-9)).clip(0, 1)
        fraction *= right_step > left_step
        distance = np.minimum(np.abs(steps - left_step), np.abs(steps - right_step)) * has_row
        max_query_distance = distance[:, query_tokens].max(axis=1, keepdims=True).clip(1)

        def compute_net_change(signal: Floats, source: EstimatorInput) -> Floats:
            return source.wrap_difference(signal[right] - signal[left])

        def compute_residuals(signal: Floats, source: EstimatorInput) -> Floats:
            interpolated_change = fraction * compute_net_change(signal, source)
            return source.wrap_difference(signal[rows] - signal[left] - interpolated_change)

        net_change = compute_net_change(values, record)
        linear_fill = values[left] + fraction * net_change
        residuals = np.where(is_context, compute_residuals(values, record), 0)

        # The step size of a random walk through the context, shrunk towards the series' mean one.
        change_scale = float(self.input_statistics["change_scales"][0])
        step_size_sum = (
            (np.abs(residuals) / np.sqrt(distance.clip(1))).sum(axis=1, keepdims=True)
            + np.abs(net_change) / np.sqrt(2 * max_query_distance)
            + 2 * change_scale
        )
        step_size_count = (is_context & (distance > 0)).sum(axis=1, keepdims=True) + 3
        local_change_scale = step_size_sum / step_size_count
        scale = (local_change_scale + record.error_floor) * np.sqrt(max_query_distance)

        # Falling sequences are negated, so that rises and falls train the same weights.
        trend = np.where(
            np.abs(net_change) > record.error_floor / 8,
            net_change,
            residuals.sum(axis=1, keepdims=True),
        )
        sign = np.sign((trend / record.error_floor).round(1))
        normaliser = sign / scale
        mean, inverse_deviation = self.input_statistics["z_score"]
        features = [
            np.arcsinh(2 * residuals * normaliser),
            np.arcsinh(net_change * normaliser),
            np.arcsinh((linear_fill + residuals - mean) * inverse_deviation) * sign,
            sign,
            np.log(local_change_scale / change_scale),
            np.log(max_query_distance) / 2,
            record.error_floor / scale,
            is_context,
            has_row & ~is_context,
            np.log1p(distance) / 2,
            2 * fraction - 1,
            np.sqrt(fraction * (1 - fraction)),
            left == right,
            *(cycle[rows] for cycle in self.time_features),
            *(
                np.arcsinh(8 * change_scale * normaliser * compute_residuals(cycle, record))
                for cycle in self.time_features[:4]  # the day and the half day
            ),
        ]
        for predictor in self.predictors:
            predictor_residuals = compute_residuals(predictor.values, predictor.record)
            predictor_change = compute_net_change(predictor.values, predictor.record)
            # A weather front changes all variables at once, in either direction. `phase_lead` is
            # positive where the predictor's change is ahead of its linear interpolation.
            phase_lead = (
                predictor_residuals
                * predictor_change
                / (predictor_change**2 + 8 * max_query_distance * predictor.change_scale**2)
            )
            features += [
                np.arcsinh(4 * slope * predictor_residuals * normaliser)
                for slope in predictor.slopes
            ]
            features.append(np.arcsinh(8 * phase_lead * net_change * normaliser))
            features.append(np.isnan(predictor_residuals))
        inputs = np.zeros((FEATURE_COUNT, *rows.shape), np.float32)
        for index, feature in enumerate(features):
            inputs[index] = feature
        inputs = np.where(has_row & np.isfinite(inputs), inputs, np.float32(0)).transpose(1, 2, 0)
        query_fill = np.where(left < 0, np.nan, linear_fill[:, query_tokens])
        return InputSequences(inputs, query_fill, scale, sign)

    def _select_context_rows(
        self, starts: Ints, stops: Ints, query_rows: Ints, count: int, direction: int
    ) -> Ints:
        """Return `count` readable rows before (`direction` -1) or after (1) each masked range.

        The nearest row comes first, and -1 marks a missing one. Next to a long gap, the rows are
        spaced geometrically over a range as long as the gap.
        """
        if direction < 0:
            nearest_indices = np.searchsorted(self.readable_rows, starts) - 1
            edge_rows = query_rows[:, :1]
        else:
            nearest_indices = np.searchsorted(self.readable_rows, stops)
            edge_rows = query_rows[:, -1:]
        extent = np.maximum(stops - starts, count)[:, None] if query_rows.shape[1] > 1 else count
        offsets = np.maximum(extent ** np.linspace(0, 1, count) - 1, np.arange(count)).astype(int)
        indices = nearest_indices[:, None] + direction * offsets
        rows = np.append(self.readable_rows, -1)[np.clip(indices, -1, len(self.readable_rows))]
        distances = np.abs(self.record.times[rows] - self.record.times[edge_rows])
        return np.where(distances <= MAX_CONTEXT_DISTANCE_STEPS * self.record.step, rows, -1)


def _encode_time(times: Times) -> list[Floats]:
    """Return the sine and cosine of the phase of the day, the half day and the year."""
    phases = [(times - EPOCH) % period / period for period in (DAY, 12 * HOUR, _YEAR)]
    return [function(2 * np.pi * phase) for phase in phases for function in (np.sin, np.cos)]
