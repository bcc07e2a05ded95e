"""The effect of approvals on published rows: the `approved` column and the frozen flags."""

import copy

import numpy as np
from django.db.models import Q, QuerySet

from analytics.core.arrays import Ints, Mask
from analytics.core.assessment import Flag
from stations.models import Approval, Series
from stations.models.period import list_time_ranges
from stations.storage import arrow_codec, column_ops, time_ranges
from stations.storage.arrow_codec import FlaggedValueRows, FlagRows, OutputRows, ValueRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange


def compute_approved_mask(series: Series, rows: IndexRows, selection: SeriesSelection) -> Mask:
    """Return which of `rows` lie in an approved period."""
    approved_ranges = list_time_ranges(_filter_approvals(series, selection))
    return time_ranges.is_in_ranges(rows["times"], approved_ranges)


def select_approved_rows[RowsT: ValueRows](
    series: Series, rows: RowsT, is_approved: Mask, selection: SeriesSelection
) -> RowsT:
    """Return the approved `rows`.

    With `selection.changed_since`, rows that were reopened since then are included as missing
    values, which tells a client to delete them from its replica.
    """
    if not selection.changed_since:
        return column_ops.take_rows(rows, is_approved)
    reopened = series.approvals.filter(reopened__gte=selection.changed_since)
    is_reopened = time_ranges.is_in_ranges(rows["times"], list_time_ranges(reopened))
    rows = copy.copy(rows)
    columns = column_ops.get_columns(rows)
    columns["value"] = np.where(is_approved, columns["value"], np.nan)
    if "flag" in columns:
        columns["flag"] = np.where(is_approved, columns["flag"], np.int8(Flag.MISSING))
    return column_ops.take_rows(rows, is_approved | is_reopened)


def apply_approvals(series: Series, rows: OutputRows, selection: SeriesSelection) -> OutputRows:
    """Add the `approved` column, and give approved rows the flags that they had when approved.

    Flags determine which values enter a mean or a total, so a later model must not change them.
    """
    approvals = list(_filter_approvals(series, selection).values_list("start", "end", "flags"))
    is_approved = time_ranges.is_in_ranges(
        rows["times"], [TimeRange.from_inclusive(start, end) for start, end, _ in approvals]
    )
    flags = np.where(is_approved, _compute_default_flags(rows), rows["flag"]).astype(np.int8)
    for start, end, data in approvals:
        if data:
            stored_rows = column_ops.clip_rows(
                arrow_codec.deserialize_columns(data, FlagRows), start, end
            )
            source_indices, target_indices = column_ops.match_rows(stored_rows, rows)
            flags[target_indices] = stored_rows["flag"][source_indices]
    return rows | {"flag": flags, "approved": is_approved}


def serialize_approved_flags(rows: FlaggedValueRows) -> bytes | None:
    """Serialise the non-default flags for `Approval.flags`, which `apply_approvals` restores."""
    is_non_default = rows["flag"] != _compute_default_flags(rows)
    if not is_non_default.any():
        return None
    flag_rows: FlagRows = {**column_ops.get_index(rows), "flag": rows["flag"]}
    return arrow_codec.serialize_columns(column_ops.take_rows(flag_rows, is_non_default))


def _compute_default_flags(rows: ValueRows) -> Ints:
    return np.where(np.isnan(rows["value"]), Flag.MISSING, Flag.PASS)


def _filter_approvals(series: Series, selection: SeriesSelection) -> QuerySet[Approval]:
    """Return the approvals that overlap `selection` and are active at its `as_of` time, or now."""
    approvals = Approval.objects.filter(series=series).filter_overlapping(
        selection.start, selection.end
    )
    if selection.as_of is None:
        return approvals.filter_active()
    return approvals.filter(
        Q(reopened=None) | Q(reopened__gt=selection.as_of), created__lte=selection.as_of
    )
