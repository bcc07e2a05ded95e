"""Detection of the rows that were appended to a file since it was last imported.

The whole file is parsed each time, because earlier rows can determine the day-month order of its
dates, a local hour that occurs twice, or the increment of a cumulative counter.
"""

from dataclasses import replace

import numpy as np

from analytics.core.arrays import Mask, Times
from stations.formats.records import ParseResult, Record

_REVISED_ROWS_NOTE = "these rows changed when the file grew, and replace the earlier values"


def find_appended_rows(
    current: ParseResult, previous: ParseResult
) -> tuple[ParseResult, ParseResult]:
    """Compare the `current` content of a file with its `previous`, shorter content.

    Return the rows at new times, and the rows whose values changed (for example a last line that
    was incomplete in `previous`).
    """
    previous_records = {record.key: record for record in previous.records}
    added, revised = [], []
    for record in current.records:
        previous_record = previous_records.get(record.key)
        if previous_record is None:
            added.append(record)
            continue
        added.append(_select_rows(record, ~np.isin(record.times, previous_record.times)))
        changed_times = _find_changed_times(record, previous_record)
        if len(changed_times):
            revised.append(_select_rows(record, np.isin(record.times, changed_times)))
    previous_problems = set(previous.problems)
    problems = [problem for problem in current.problems if problem not in previous_problems]
    rejected_count = max(current.rejected_count - previous.rejected_count, 0)
    return (
        replace(current, records=added, problems=problems, rejected_count=rejected_count),
        ParseResult(current.file_name, records=revised, notes=[_REVISED_ROWS_NOTE]),
    )


def _find_changed_times(record: Record, previous_record: Record) -> Times:
    current, previous = record.to_series(), previous_record.to_series()
    times, current_rows, previous_rows = np.intersect1d(
        current.times, previous.times, assume_unique=True, return_indices=True
    )
    is_equal = np.isclose(
        current.values[current_rows], previous.values[previous_rows], rtol=0, atol=0, equal_nan=True
    )
    return times[~is_equal]


def _select_rows(record: Record, mask: Mask) -> Record:
    return replace(
        record,
        times=record.times[mask],
        values=record.values[mask],
        is_malformed=record.is_malformed[mask],
        flags=None if record.flags is None else record.flags[mask],
        review=None if record.review is None else record.review[mask],
    )
