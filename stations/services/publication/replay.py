"""Applying decisions to raw values to obtain the published values, without database access."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times
from analytics.core.variables import get_variable
from stations.models import Action, Decision, Series
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import DecisionRows, RawRows, ValueRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection

SUM_DECIMALS = 10  # sums are rounded, so that 1.23 + 0.1 is exactly 1.33


class Origin(IntEnum):
    """The source of a published value."""

    MEASURED = 0
    CORRECTED = 1
    FILLED = 2

    @property
    def label(self) -> str:
        """The public name of this origin."""
        return ("measured", "corrected", "filled")[self]


class PublishedRows(ValueRows):
    """A `PublishedSeries` as rows, for use with `column_ops`."""

    raw: Floats
    malformed: Mask
    origin: Ints
    is_confirmed: Mask
    is_reviewed: Mask
    is_vacated: Mask


@dataclass(frozen=True, eq=False)
class PublishedSeries:
    """The result of replaying decisions. Each array has one element per time and channel."""

    times: Times
    channel: Ints
    raw: Floats
    value: Floats
    malformed: Mask
    origin: Ints
    is_confirmed: Mask  # a reviewer confirmed this exact value as valid
    is_reviewed: Mask  # a reviewer confirmed or chose the value, so it gets no further episode
    is_vacated: Mask  # a clock shift has moved the value to another time

    @property
    def columns(self) -> PublishedRows:
        """The same arrays by column name, not copied."""
        return {
            "times": self.times,
            "channel": self.channel,
            "raw": self.raw,
            "value": self.value,
            "malformed": self.malformed,
            "origin": self.origin,
            "is_confirmed": self.is_confirmed,
            "is_reviewed": self.is_reviewed,
            "is_vacated": self.is_vacated,
        }

    @classmethod
    def from_columns(cls, columns: PublishedRows) -> Self:
        """Wrap the arrays of `columns` without copying them."""
        return cls(
            times=columns["times"],
            channel=columns["channel"],
            raw=columns["raw"],
            value=columns["value"],
            malformed=columns["malformed"],
            origin=columns["origin"],
            is_confirmed=columns["is_confirmed"],
            is_reviewed=columns["is_reviewed"],
            is_vacated=columns["is_vacated"],
        )

    def look_up_reviewed(self, index: IndexRows) -> Mask:
        """Return `is_reviewed` at the rows of `index`, and False where this series has none."""
        return column_ops.look_up_column(index, self.columns, "is_reviewed", False)


def replay_decisions(
    series: Series,
    raw_rows: RawRows,
    decisions: Sequence[Decision],
    selection: SeriesSelection,
    required_index: IndexRows | None = None,
) -> PublishedSeries:
    """Apply `decisions` in order. Rows of `required_index` without a value are included as NaN."""
    all_decision_rows = [
        selection.select_rows(arrow_codec.deserialize_columns(decision.rows, DecisionRows))
        if decision.rows
        else None
        for decision in decisions
    ]
    base_index = merge_indexes([raw_rows] if required_index is None else [raw_rows, required_index])
    # Allocate every row that a decision may write, so that each can be applied in place.
    index = merge_indexes([base_index, *(rows for rows in all_decision_rows if rows is not None)])
    for decision in decisions:
        if decision.action == Action.SHIFT:
            index = add_shifted_index(index, decision)
    raw_values = column_ops.look_up_column(index, raw_rows, "values", np.nan)
    row_count = len(raw_values)
    published = PublishedSeries(
        times=index["times"],
        channel=index["channel"],
        raw=raw_values,
        value=raw_values.copy(),
        malformed=column_ops.look_up_column(index, raw_rows, "malformed", False),
        origin=np.zeros(row_count, np.int8),  # `Origin.MEASURED`
        is_confirmed=np.zeros(row_count, bool),
        is_reviewed=np.zeros(row_count, bool),
        is_vacated=np.zeros(row_count, bool),
    )
    for decision, decision_rows in zip(decisions, all_decision_rows, strict=True):
        _HANDLERS_BY_ACTION[decision.action](published, decision, decision_rows)
    if row_count == column_ops.count_rows(base_index):
        return published
    # Drop the allocated rows that remained unused.
    is_used = ~np.isnan(published.value) | published.malformed | published.is_reviewed
    _, base_indices = column_ops.match_rows(base_index, index)
    is_used[base_indices] = True
    return PublishedSeries.from_columns(column_ops.take_rows(published.columns, is_used))


def is_equal_or_both_nan(left: Floats, right: Floats) -> Mask:
    """Compare element-wise, treating NaN as equal to NaN."""
    return (left == right) | (np.isnan(left) & np.isnan(right))


def wrap_directions(series: Series, values: Floats) -> Floats:
    """Wrap `values` into [0, 360) degrees if `series` is a direction."""
    if get_variable(series.variable).value_type != "direction":
        return values
    return np.where(
        (values < 0) | (values >= 360), np.round(values % 360, SUM_DECIMALS) % 360, values
    )


def find_covered_rows(rows: IndexRows, decision: Decision) -> Ints:
    """Return the indices of the `rows` in the time range and channels of `decision`."""
    time_slice = column_ops.find_time_slice(rows["times"], decision.start, decision.end)
    indices = np.arange(time_slice.start, time_slice.stop)
    if not decision.channels:
        return indices
    return indices[np.isin(rows["channel"][time_slice], decision.channels)]


def add_shifted_index(index: IndexRows, shift: Decision) -> IndexRows:
    """Return `index` merged with the rows to which the clock `shift` moves it."""
    source_index = column_ops.clip_rows(index, shift.start, shift.end, shift.channels)
    return merge_indexes([index, _shift_times(source_index, shift)])


def merge_indexes(tables: Sequence[IndexRows]) -> IndexRows:
    """Return the sorted union of the times and channels of `tables`, which are each sorted."""
    indexes = [column_ops.get_index(table) for table in tables]
    if len(indexes) == 1:
        return indexes[0]
    return column_ops.deduplicate_rows(column_ops.concatenate_rows(indexes))


def _apply_replacement(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Publish accepted or manually set values.

    A correction persists through any later import. A gap fill applies only while the row has no
    value, so a measurement that is imported later replaces it.
    """
    assert decision_rows  # a database constraint requires them for this action
    _, indices = column_ops.match_rows(decision_rows, published.columns)
    # Replacing a rejected value, which had only a raw value, is a correction too.
    previous_values = decision_rows["value"]
    previous_raw_values = decision_rows.get("raw", previous_values)
    is_correction = ~np.isnan(previous_values) | ~np.isnan(previous_raw_values)
    is_applicable = is_correction | np.isnan(published.value[indices])
    indices = indices[is_applicable]
    _set_values(published, indices, decision_rows["suggested"][is_applicable])
    published.is_reviewed[indices] = True


def _apply_keep(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Confirm the rows that still have the value that the reviewer saw."""
    assert decision_rows  # a database constraint requires them for this action
    _, indices = column_ops.match_rows(decision_rows, published.columns)
    indices = indices[is_equal_or_both_nan(published.value[indices], decision_rows["value"])]
    published.is_confirmed[indices] = True
    published.is_reviewed[indices] = True


def _apply_rejection(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Remove the values that `decision` covers."""
    if decision_rows:  # in an episode of several channels, not all are faulty at all times
        _, indices = column_ops.match_rows(decision_rows, published.columns)
    else:
        indices = find_covered_rows(published.columns, decision)
    indices = indices[~np.isnan(published.value[indices]) | published.malformed[indices]]
    _set_values(published, indices, np.nan)
    published.is_reviewed[indices] = True


def _apply_offset(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Add a constant offset or a linear drift. The results are checked like unreviewed values."""
    indices = find_covered_rows(published.columns, decision)
    offsets = decision.parameters["offset"]
    if decision.action == Action.DRIFT and decision.end:
        start = column_ops.to_datetime64(decision.start)
        end = column_ops.to_datetime64(decision.end)
        fractions = (published.times[indices] - start) / (end - start)
        offsets = offsets + fractions * (decision.parameters["end_offset"] - offsets)
    before = published.value[indices]
    after = np.round(before + offsets, SUM_DECIMALS)
    # An invalid direction is not wrapped, which would make it look valid.
    after = np.where(
        (before >= 0) & (before <= 360), wrap_directions(decision.series, after), after
    )
    is_changed = ~np.isnan(before) & (np.asarray(offsets) != 0)
    indices = indices[is_changed]
    published.value[indices] = after[is_changed]
    published.is_confirmed[indices] = False
    published.is_reviewed[indices] = False
    published.origin[indices] = np.maximum(published.origin[indices], Origin.CORRECTED)


def _apply_clock_shift(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Move values in time, overwriting any at their new times. `raw` is not moved."""
    sources = find_covered_rows(published.columns, decision)
    sources = sources[~np.isnan(published.value[sources]) | published.malformed[sources]]
    shifted_rows = _shift_times(column_ops.take_rows(published.columns, sources), decision)
    _set_values(published, sources, np.nan)
    published.is_vacated[sources] = True
    _, targets = column_ops.match_rows(shifted_rows, published.columns)
    _set_values(published, targets, shifted_rows["value"])
    published.origin[targets] = np.maximum(shifted_rows["origin"], Origin.CORRECTED)
    published.malformed[targets] = shifted_rows["malformed"]


def _apply_import(
    published: PublishedSeries, decision: Decision, decision_rows: DecisionRows | None
) -> None:
    """Publish reviewed history, with the values that another system published."""
    assert decision_rows  # a database constraint requires them for this action
    _, indices = column_ops.match_rows(decision_rows, published.columns)
    published.value[indices] = decision_rows["suggested"]
    published.origin[indices] = decision_rows["origin"]
    published.malformed[indices] = False
    published.is_vacated[indices] = False
    published.is_confirmed[indices] = published.is_reviewed[indices] = decision_rows["vouched"]


# Each handler modifies the `PublishedSeries` in place.
_HANDLERS_BY_ACTION: dict[str, Callable[[PublishedSeries, Decision, DecisionRows | None], None]] = {
    Action.ACCEPT: _apply_replacement,
    Action.SET: _apply_replacement,
    Action.KEEP: _apply_keep,
    Action.REJECT: _apply_rejection,
    Action.OFFSET: _apply_offset,
    Action.DRIFT: _apply_offset,
    Action.SHIFT: _apply_clock_shift,
    Action.IMPORT: _apply_import,
    Action.QUALIFY: lambda *_: None,
}


def _set_values(published: PublishedSeries, indices: Ints, values: Floats | float) -> None:
    """Write `values` at `indices`, derive their origin, and clear the rows' masks."""
    is_unmeasured = np.isnan(published.raw[indices])
    is_removed_fill = is_unmeasured & np.isnan(values) & ~published.malformed[indices]
    published.origin[indices] = np.select(
        [is_removed_fill, is_unmeasured & ~np.isnan(values)],
        [Origin.MEASURED, Origin.FILLED],
        Origin.CORRECTED,
    )
    published.value[indices] = values
    published.malformed[indices] = False
    published.is_confirmed[indices] = False
    published.is_reviewed[indices] = False
    published.is_vacated[indices] = False


def _shift_times[RowsT: IndexRows](rows: RowsT, decision: Decision) -> RowsT:
    """Return a shallow copy of `rows` with `decision.shift` added to the times."""
    shifted_rows = copy.copy(rows)
    shifted_rows["times"] = (rows["times"] + np.timedelta64(decision.shift)).astype(TIME_DTYPE)
    return shifted_rows
