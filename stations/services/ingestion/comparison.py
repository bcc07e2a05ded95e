"""Comparison of imported rows with the stored rows of a series."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from analytics.core.arrays import Mask
from stations.models import Series
from stations.storage import column_ops, raw_values
from stations.storage.arrow_codec import RawRows

MAX_LISTED_CONFLICTS = 100  # per series
_UNIT_CONVERSION_RTOL = 1e-12  # the same reading in another unit differs by rounding only


@dataclass(frozen=True)
class RowComparison:
    """The result of classifying each imported row as new, repeated or conflicting."""

    new_count: int
    repeated_count: int
    conflicting_count: int
    added_time_count: int  # less than `new_count` if numbers replace stored NaNs
    is_different: Mask  # per imported row: new or conflicting
    conflict_messages: list[str]


def compare_rows(
    series: Series, imported: RawRows, stored: RawRows, channel_names: Mapping[int, str]
) -> RowComparison:
    """Classify the sorted `imported` rows, which may contain duplicate times.

    A number is new if NaN is stored at its time. NaN is a repeat if anything is stored.
    """
    unique = raw_values.merge_duplicate_rows(imported)
    times, values, is_malformed = unique["times"], unique["values"], unique["malformed"]
    # Fast path for live values: no stored rows and no duplicates.
    if not column_ops.count_rows(stored) and len(times) == column_ops.count_rows(imported):
        return RowComparison(len(times), 0, 0, len(times), np.ones(len(times), bool), [])

    matched_rows, stored_rows = column_ops.match_rows(unique, stored)
    old_values, new_values = stored["values"][stored_rows], values[matched_rows]
    is_equal = np.isclose(old_values, new_values, rtol=_UNIT_CONVERSION_RTOL, atol=0)
    is_equal &= stored["malformed"][stored_rows] == is_malformed[matched_rows]
    is_mismatch = ~is_equal & ~np.isnan(old_values) & ~np.isnan(new_values)

    is_new = np.ones(len(times), bool)
    is_new[matched_rows] = np.isnan(old_values) & ~np.isnan(new_values)
    is_conflicting = np.zeros(len(times), bool)
    is_conflicting[matched_rows] = is_mismatch
    imported_keys, unique_keys = column_ops.compute_row_keys(imported, unique)
    copy_counts = np.diff(np.searchsorted(imported_keys, unique_keys), append=len(imported_keys))
    # Merging marks a row as malformed if its duplicates within the file disagree.
    has_unequal_copies = is_new & is_malformed & ~np.isnan(values)
    new_count = int(is_new.sum())
    conflicting_count = int(
        copy_counts[is_conflicting].sum() + (copy_counts[has_unequal_copies] - 1).sum()
    )

    def describe_row(row: int) -> str:
        time = f"{column_ops.to_datetime(times[row]):%Y-%m-%dT%H:%M:%SZ}"
        return ", ".join(filter(None, [*series.key, channel_names[unique["channel"][row]], time]))

    return RowComparison(
        new_count=new_count,
        repeated_count=len(imported_keys) - new_count - conflicting_count,
        conflicting_count=conflicting_count,
        added_time_count=len(times) - len(matched_rows),
        is_different=np.repeat(is_new | is_conflicting, copy_counts),
        conflict_messages=[
            f"{describe_row(matched_rows[index])}: "
            f"{new_values[index]} conflicts with the stored {old_values[index]}"
            for index in np.flatnonzero(is_mismatch)[:MAX_LISTED_CONFLICTS]
        ],
    )
