"""The effect that a decision, or undoing one, would have on the published values."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from analytics.core.arrays import Floats, Ints, Times
from stations.models import Decision, Series
from stations.services.publication import published_series
from stations.services.publication.replay import is_equal_or_both_nan
from stations.storage import column_ops
from stations.storage.selection import SeriesSelection


@dataclass(frozen=True, eq=False)
class DecisionPreview:
    """The published values before and after a change. The arrays have one element per row."""

    times: Times
    channel: Ints
    before: Floats
    after: Floats
    affected_count: int  # values that change, or that are confirmed as valid
    version: str = ""  # for an edit: a token that identifies the previewed state
    later_decisions: list[Decision] = field(default_factory=list)  # for an undo: those that overlap


def compute_decision_preview(
    series: Series,
    selection: SeriesSelection,
    added_decisions: Sequence[Decision] = (),
    excluded_decisions: Sequence[Decision] = (),
) -> DecisionPreview:
    """Compare the published values with those that adding and excluding decisions would give."""
    current = published_series.read_published_series(series, selection)
    proposed = published_series.read_published_series(
        series, selection, current.columns, added_decisions, excluded_decisions
    )
    before = column_ops.look_up_column(proposed.columns, current.columns, "value", np.nan)
    was_malformed = column_ops.look_up_column(proposed.columns, current.columns, "malformed", False)
    is_changed = ~is_equal_or_both_nan(before, proposed.value)
    is_changed |= was_malformed != proposed.malformed
    return DecisionPreview(
        proposed.times, proposed.channel, before, proposed.value, int(is_changed.sum())
    )


def get_affected_range(decision: Decision) -> SeriesSelection:
    """Return the range and channels of `decision`, extended to where a clock shift moves values."""
    start = min(decision.start, decision.start + decision.shift)
    end = max(decision.end, decision.end + decision.shift) if decision.end else None
    return SeriesSelection(start, end, decision.channels)
