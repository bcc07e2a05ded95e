"""Training of the transformer on randomly masked values and gaps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from analytics.core.arrays import Floats, Ints
from analytics.core.settings import TransformerConfig
from analytics.forecasting.base import MAX_IMPUTED_GAP_ROWS
from analytics.forecasting.transformer.module import TransformerBiLstm
from analytics.forecasting.transformer.sequences import SequenceBuilder, select_gap_query_rows

ROWS_PER_STEP = 600  # an epoch has one optimiser step for this many valid rows
MAX_STEPS_PER_EPOCH = 20
_ADJACENT_GAP_PROBABILITY = 0.1  # on each side of a single masked value
_SMOOTH_L1_BETA = 0.02  # in units of the local change scale; smaller errors are squared


class TrainingBatch(NamedTuple):
    """One epoch's examples of one kind: single values or gaps."""

    inputs: Floats  # (sequences, tokens, FEATURE_COUNT)
    targets: Floats  # (sequences, tokens); NaN except at valid query rows

    def split_minibatches(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Return `count` pairs of inputs and targets."""
        inputs, targets = (torch.from_numpy(array).float().tensor_split(count) for array in self)
        return zip(inputs, targets, strict=True)


def train_shared_module(
    builders: Sequence[SequenceBuilder], config: TransformerConfig
) -> TransformerBiLstm:
    """Train one module on the records of `builders`, by Adam with a StepLR schedule.

    Each epoch samples new examples, and each step uses a minibatch of every kind.
    """
    row_count = sum(builder.record.is_valid.sum() for builder in builders)
    step_count = int(np.clip(row_count // ROWS_PER_STEP, 1, MAX_STEPS_PER_EPOCH))
    rng = np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        module = TransformerBiLstm(config)
        batches = _sample_epoch(builders, config, step_count, rng)
        module.initialise_parameters(
            torch.cat([torch.from_numpy(batch.inputs).flatten(0, 1) for batch in batches])
        )
        optimiser = torch.optim.Adam(
            module.parameters(), config.rate, betas=(0.9, 0.99), fused=True
        )
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, config.step_size, config.gamma)
        for _ in range(config.epochs):
            batches = _sample_epoch(builders, config, step_count, rng)
            minibatches_by_kind = [batch.split_minibatches(step_count) for batch in batches]
            for minibatches in zip(*minibatches_by_kind, strict=True):
                optimiser.zero_grad()
                for inputs, targets in minibatches:
                    _compute_loss(module(inputs), targets).backward()
                optimiser.step()
            schedule.step()
    return module


def _compute_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return the mean smooth L1 loss, which is robust to undetected faults in the history."""
    has_target = targets.isfinite()
    total_loss = nn.functional.smooth_l1_loss(
        outputs[has_target], targets[has_target], reduction="sum", beta=_SMOOTH_L1_BETA
    )
    return total_loss / has_target.sum().clamp(min=1)


def _sample_epoch(
    builders: Sequence[SequenceBuilder], config: TransformerConfig, step_count: int, rng: Generator
) -> list[TrainingBatch]:
    """Return a shuffled batch of single values and, in delayed mode, one of whole gaps."""
    row_counts = np.array([builder.record.is_valid.sum() for builder in builders])
    minibatch_sizes = {_sample_single_values: config.batch}
    if not builders[0].record.is_live:
        minibatch_sizes[_sample_gaps] = config.batch // 3
    batches = []
    for sample_examples, minibatch_size in minibatch_sizes.items():
        example_count = step_count * minibatch_size
        counts = rng.multinomial(example_count, row_counts / row_counts.sum()).tolist()
        samples = [
            sample_examples(builder, count, config.context, rng)
            for builder, count in zip(builders, counts, strict=True)
            if count
        ]
        inputs, targets = map(np.concatenate, zip(*samples, strict=True))
        order = rng.permutation(example_count)
        batches.append(TrainingBatch(inputs[order], targets[order]))
    return batches


def _sample_single_values(
    builder: SequenceBuilder, count: int, context_rows: int, rng: Generator
) -> TrainingBatch:
    """Mask `count` random values. Like real ones, some are inside or adjacent to a gap."""
    rows = rng.choice(np.flatnonzero(builder.record.is_valid), count)
    rows_before, rows_after = (
        _sample_gap_lengths(count, rng) * (rng.random(count) < _ADJACENT_GAP_PROBABILITY)
        for _ in range(2)
    )
    return _build_examples(
        builder, rows - rows_before, rows + 1 + rows_after, rows[:, None], context_rows
    )


def _sample_gaps(
    builder: SequenceBuilder, count: int, context_rows: int, rng: Generator
) -> TrainingBatch:
    starts = rng.choice(np.flatnonzero(builder.record.is_valid), count)
    stops = np.minimum(starts + _sample_gap_lengths(count, rng), len(builder.record.times))
    query_rows = select_gap_query_rows(starts, stops)
    return _build_examples(builder, starts, stops, query_rows, 2 * context_rows)


def _sample_gap_lengths(count: int, rng: Generator) -> Ints:
    return np.rint(MAX_IMPUTED_GAP_ROWS ** rng.beta(2, 1.5, count)).astype(int)


def _build_examples(
    builder: SequenceBuilder, starts: Ints, stops: Ints, query_rows: Ints, context_rows: int
) -> TrainingBatch:
    """Build the sequences, with the normalised residuals of their query rows as targets."""
    record = builder.record
    sequences = builder.build_sequences(starts, stops, query_rows, context_rows)
    query_values = np.where(record.is_valid, record.values, np.nan)[query_rows]
    residuals = record.wrap_difference(query_values - sequences.linear_fill)
    first_token = builder.count_leading_tokens(context_rows)
    targets = np.full(sequences.inputs.shape[:2], np.nan)
    targets[:, first_token : first_token + query_rows.shape[1]] = (
        residuals / sequences.scale / np.where(sequences.sign, sequences.sign, np.nan)
    )
    return TrainingBatch(sequences.inputs, targets)
