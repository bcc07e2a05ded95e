"""The longitudinal estimator: an ensemble of LSTMs that forecasts a value from those before it.

A mind evolutionary algorithm initialises the members, and each is weighted by the inverse of its
mean squared validation error. A member predicts the residual of the series' autoregression, divided
by its recent error, and the logarithm of its own error scale.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.settings import Settings
from analytics.forecasting.base import EstimatorInput, Forecast, Weights
from analytics.forecasting.calibration import assign_folds
from analytics.forecasting.temporal import autoregression
from analytics.forecasting.temporal.lags import (
    EPOCH,
    LagIndexer,
    compute_decay_weights,
    compute_time_of_day,
)
from analytics.forecasting.temporal.mind_evolution import run_mind_evolution
from analytics.forecasting.temporal.recurrent import Lstm, optimise_parameters
from analytics.forecasting.temporal.wavelet import SMOOTHING_WINDOW_ROWS, smooth_width
from analytics.forecasting.temporal.weight_sharing import (
    SharedFitMember,
    compute_normalised_targets,
    fit_shared_weights,
)
from analytics.numerics import rolling
from analytics.numerics.torch_utils import to_array, to_tensor, use_single_thread

AUTOREGRESSION_ROWS = 26  # covers a tidal day of hourly values
RECENT_ERROR_WEIGHTS = compute_decay_weights(24, half_life=4)
BLOCK_ROWS = 24  # the LSTM state is reset for each block
WARM_UP_ROWS = 8  # read before each block
LSTM = Lstm(feature_count=8, unit_count=8, output_count=2)
MEMBER_COUNT = 3
VALIDATION_FOLD = 2
MAX_TRAINING_BLOCKS = 6000  # for all series of a group
MAX_VALIDATION_BLOCKS = 256  # likewise
SEARCH_ROUNDS = 3
SEARCH_BLOCKS = 16
BLOCKS_PER_TRAINING_STEP = 20
MIN_TRAINING_STEPS = 30
MAX_TRAINING_STEPS = 150
MINIBATCH_BLOCKS = 64
LEARNING_RATE = 0.2
WEIGHT_DECAY = 0.3  # divided by the number of targets


class SequenceBlocks(NamedTuple):
    """A record split into LSTM inputs. A row's forecast is `baseline + scale * output`."""

    inputs: Floats  # (blocks, WARM_UP_ROWS + BLOCK_ROWS, features)
    rows: Ints  # (blocks, BLOCK_ROWS): the row that each step forecasts, or -1
    baseline: Floats  # by row: the previous value plus the autoregressive term
    scale: Floats  # by row: the recent error of `baseline`


class BlockBatch(NamedTuple):
    """Blocks with their targets, as time-major tensors."""

    inputs: Tensor  # (WARM_UP_ROWS + BLOCK_ROWS, 1, features, blocks)
    targets: Tensor  # (BLOCK_ROWS, blocks)
    target_mask: Tensor  # 1 where there is a target, else 0

    @classmethod
    def from_blocks(cls, samples: Sequence[tuple[Floats, Floats]]) -> Self:
        """Concatenate the (inputs, targets) of several series. A NaN target is masked."""
        inputs, targets = map(np.concatenate, zip(*samples, strict=True))
        return cls(
            _to_time_major(inputs),
            to_tensor(np.nan_to_num(targets.T)),
            to_tensor(~np.isnan(targets.T)),
        )

    def sample_blocks(self, count: int, rng: np.random.Generator) -> Self:
        """Return at most `count` blocks, sampled without replacement."""
        blocks = rng.permutation(self.targets.shape[1])[:count]
        return type(self)(*(tensor[..., blocks].contiguous() for tensor in self))

    def compute_masked_mean(self, losses: Tensor) -> Tensor:
        """Average `losses` (members, BLOCK_ROWS, blocks) over the targets, for each member."""
        return (losses * self.target_mask).sum(dim=(1, 2)) / self.target_mask.sum().clamp(min=1)


def fit(
    records: Sequence[EstimatorInput], previous: Sequence[Weights | None], settings: Settings
) -> list[Weights | None]:
    """Fit an autoregression for each series, and an ensemble for each variable and step."""
    return fit_shared_weights(records, previous, _fit_series, _fit_group)


def transfer_weights(
    record: EstimatorInput, pretrained: Weights, settings: Settings
) -> Weights | None:
    """Fit the series' autoregression, and take the ensemble from `pretrained`."""
    series_weights = _fit_series(record)
    return pretrained | series_weights if series_weights else None


def predict(weights: Sequence[Weights], records: Sequence[EstimatorInput]) -> list[Forecast]:
    """Forecast each row from the rows before it."""
    with use_single_thread():
        return [_predict_record(*pair) for pair in zip(weights, records, strict=True)]


def _predict_record(weights: Weights, record: EstimatorInput) -> Forecast:
    indexer = LagIndexer.from_record(record)
    inputs, rows, baseline, scale = _build_blocks(weights, record, indexer)
    if record.prediction_mask is not None:
        # Smoothing a row's width also requires the widths before it.
        is_row_required = rolling.dilate_mask(record.prediction_mask, 0, SMOOTHING_WINDOW_ROWS)
        is_block_required = (is_row_required[rows] & (rows >= 0)).any(axis=1)
        inputs, rows = inputs[is_block_required], rows[is_block_required]
    member_outputs = _run_members(to_tensor(weights["members"]), _to_time_major(inputs))
    member_weights = to_tensor(weights["member_weights"])
    block_outputs = to_array(torch.einsum("onsb,n->obs", member_outputs, member_weights))
    row_outputs = np.full((2, len(baseline)), np.nan, np.float32)
    row_outputs[:, rows[rows >= 0]] = block_outputs[:, rows >= 0]
    residuals, log_spread = row_outputs
    return Forecast(baseline + scale * residuals, smooth_width(indexer, scale * np.exp(log_spread)))


def _build_lagged_changes(record: EstimatorInput, indexer: LagIndexer) -> tuple[Floats, Floats]:
    """Return the previous value (rows,) and the row-to-row changes before it (rows, lags)."""
    previous_values = indexer.shift_values(record.values)
    previous_changes = previous_values - indexer.shift_values(previous_values)
    return previous_values, indexer.build_windows(previous_changes, AUTOREGRESSION_ROWS)


def _build_blocks(
    series_weights: Weights, record: EstimatorInput, indexer: LagIndexer
) -> SequenceBlocks:
    previous_values, lagged_changes = _build_lagged_changes(record, indexer)
    predicted_changes, standard_errors = autoregression.predict_autoregression(
        series_weights, lagged_changes
    )
    residuals = record.values - previous_values - predicted_changes
    error_scale = float(series_weights["error_scale"])
    recent_errors = indexer.compute_weighted_mean(
        np.where(record.is_valid, np.abs(residuals), np.nan),
        RECENT_ERROR_WEIGHTS,
        prior=error_scale,
        prior_weight=0.1,
    )
    scale = recent_errors + standard_errors + record.error_floor
    signals = [indexer.shift_values(residuals), lagged_changes[:, -1], predicted_changes]
    day_angle = 2 * np.pi * compute_time_of_day(record.times)
    features = np.array(
        [
            *np.arcsinh(np.nan_to_num(signals) / scale),
            np.log(scale / error_scale),
            record.error_floor / scale,
            np.sin(day_angle),
            np.cos(day_angle),
            np.ones(len(scale)),
        ],
        np.float32,
    ).T
    rows = _build_block_indices(record, indexer)
    return SequenceBlocks(
        inputs=features[rows] * (rows >= 0)[..., None],
        rows=rows[:, WARM_UP_ROWS:],
        baseline=previous_values + predicted_changes,
        scale=scale,
    )


def _build_block_indices(record: EstimatorInput, indexer: LagIndexer) -> Ints:
    """Return each block's rows, padded with -1: (blocks, WARM_UP_ROWS + BLOCK_ROWS).

    Blocks are aligned to absolute time, so a slice of a record has the same ones as the record.
    """
    row_count = len(record.times)
    period_ids = (record.times - EPOCH) // (BLOCK_ROWS * record.step) + indexer.segment_ids
    index_in_period = np.arange(row_count) - np.searchsorted(period_ids, period_ids)
    starts = np.flatnonzero(index_in_period % BLOCK_ROWS == 0)[:, None]
    stops = np.append(starts, row_count)[1:, None]
    segment_starts = np.searchsorted(indexer.segment_ids, indexer.segment_ids[starts])
    rows = starts + np.arange(-WARM_UP_ROWS, BLOCK_ROWS)
    return np.where((segment_starts <= rows) & (rows < stops), rows, -1)


def _to_time_major(inputs: Floats) -> Tensor:
    """Convert (blocks, steps, features) to (steps, 1, features, blocks)."""
    return to_tensor(inputs.transpose(1, 2, 0)[:, None])


def _run_members(members: Tensor, inputs: Tensor) -> Tensor:
    """Return the outputs after the warm-up: (2, members, BLOCK_ROWS, blocks)."""
    return LSTM(members, inputs)[:, :, WARM_UP_ROWS:]


def _select_validation_rows(record: EstimatorInput) -> Mask:
    return assign_folds(record) == VALIDATION_FOLD


def _fit_series(record: EstimatorInput) -> Weights | None:
    previous_values, lagged_changes = _build_lagged_changes(record, LagIndexer.from_record(record))
    return autoregression.fit_autoregression(
        lagged_changes,
        record.values - previous_values,
        record.is_valid & ~_select_validation_rows(record),
        record.error_floor,
        correlated_row_count=1,
    )


def _fit_group(group: Sequence[SharedFitMember], rng: np.random.Generator) -> Weights:
    """Train a new ensemble or, given a previous one, one member that may replace its worst."""
    training, validation = _sample_blocks(group, rng)
    previous = next((series.previous_weights for series in group if series.previous_weights), None)
    search_batch = training.sample_blocks(SEARCH_BLOCKS, rng)
    archive = run_mind_evolution(
        lambda individuals: to_array(_compute_loss(to_tensor(individuals), search_batch)),
        previous["archive"] if previous else np.empty((0, LSTM.parameter_count)),
        MEMBER_COUNT,
        SEARCH_ROUNDS,
        rng,
    )

    step_count = training.targets.shape[1] // BLOCKS_PER_TRAINING_STEP
    members = optimise_parameters(
        to_tensor(archive[:1] if previous else archive),
        lambda parameters: _compute_loss(parameters, training.sample_blocks(MINIBATCH_BLOCKS, rng)),
        int(np.clip(step_count, MIN_TRAINING_STEPS, MAX_TRAINING_STEPS)),
        LEARNING_RATE,
        WEIGHT_DECAY / float(training.target_mask.sum()),
    )
    if previous:
        members = torch.cat([to_tensor(previous["members"]), members])
    squared_errors = (_run_members(members, validation.inputs)[0] - validation.targets) ** 2
    errors = to_array(validation.compute_masked_mean(squared_errors))
    # The sort is stable, so a previous member wins a tie.
    best_indices = np.sort(np.argsort(errors, kind="stable")[:MEMBER_COUNT])
    precision = 1 / (errors[best_indices] + 1e-9)
    return {
        "archive": archive.astype(np.float32),
        "members": to_array(members)[best_indices],
        "member_weights": precision / precision.sum(),
    }


def _sample_blocks(
    group: Sequence[SharedFitMember], rng: np.random.Generator
) -> tuple[BlockBatch, BlockBatch]:
    """Return random training blocks from the whole history, and the latest validation blocks."""
    training_samples, validation_samples = [], []
    for record, series_weights, _ in group:
        inputs, rows, baseline, scale = _build_blocks(
            series_weights, record, LagIndexer.from_record(record)
        )
        row_targets = compute_normalised_targets(record, baseline, scale)
        targets = np.where(rows >= 0, row_targets[rows], np.nan)
        is_validation = _select_validation_rows(record)[rows]

        training_targets = np.where(is_validation, np.nan, targets)
        blocks = rng.permutation(_find_blocks_with_targets(training_targets))
        blocks = blocks[: MAX_TRAINING_BLOCKS // len(group) + 1]
        training_samples.append((inputs[blocks], training_targets[blocks]))

        validation_targets = np.where(is_validation, targets, np.nan)
        blocks = _find_blocks_with_targets(validation_targets)[::-1]
        blocks = blocks[: MAX_VALIDATION_BLOCKS // len(group) + 1]
        validation_samples.append((inputs[blocks], validation_targets[blocks]))
    return BlockBatch.from_blocks(training_samples), BlockBatch.from_blocks(validation_samples)


def _find_blocks_with_targets(targets: Floats) -> Ints:
    return np.flatnonzero(np.isfinite(targets).any(axis=1))


def _compute_loss(members: Tensor, batch: BlockBatch) -> Tensor:
    """Return each member's negative log likelihood under a smoothed Laplace distribution."""
    residuals, log_spread = _run_members(members, batch.inputs)
    errors = ((residuals - batch.targets) ** 2 + 0.05).sqrt()
    return batch.compute_masked_mean(errors * (-log_spread).exp() + log_spread)
