"""Conversion of the timestamps of one series to a single time basis."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from analytics.core.arrays import TIME_DTYPE, Ints, Mask, Times
from stations.formats.parse_report import ParseReport
from stations.formats.parsing.timestamps import TimestampKind
from stations.formats.records import TimeBasis


def resolve_time_basis(
    times: Times, kinds: Ints, row_numbers: Ints, timezone: tzinfo | None, report: ParseReport
) -> tuple[Times, TimeBasis]:
    """Return a series' times and their basis. Rows that are rejected here become NaT.

    `times` must be in file order and is modified in place. `kinds` holds each row's
    `TimestampKind`, and `timezone` applies to the times without an offset.
    """
    if (kinds == TimestampKind.DATE).all():
        return times, TimeBasis.DATE
    # Among times, a date means local midnight: spreadsheets omit a time of 00:00.
    is_local = kinds != TimestampKind.UTC
    if timezone is None and is_local.all():
        return times, TimeBasis.LOCAL
    if timezone is None:
        cause = "has no zone, unlike others of its series: give --timezone"
        _reject_rows(times[is_local], row_numbers[is_local], cause, report)
        times[is_local] = np.datetime64("NaT", "us")
    elif is_local.any():
        times[is_local] = _convert_to_utc(times[is_local], row_numbers[is_local], timezone, report)
    return times, TimeBasis.UTC


def _convert_to_utc(
    local_times: Times, row_numbers: Ints, timezone: tzinfo, report: ParseReport
) -> Times:
    """Convert local times to UTC, rejecting those that do not exist or stay ambiguous.

    In the hour that repeats when summer time ends, a single backward step in the row order
    identifies the second pass.
    """
    as_summer_time = _localise_times(local_times, timezone, is_summer_time=True)
    as_standard_time = _localise_times(local_times, timezone, is_summer_time=False)
    utc = np.minimum(as_summer_time, as_standard_time)
    later_utc = np.maximum(as_summer_time, as_standard_time)
    is_nonexistent = np.isnat(utc)
    _reject_rows(
        local_times[is_nonexistent],
        row_numbers[is_nonexistent],
        f"does not exist in {timezone}: clocks went forward",
        report,
    )

    ambiguous_rows = np.flatnonzero(utc < later_utc)
    if local_times[0] > local_times[-1]:  # the file lists the newest row first
        ambiguous_rows = ambiguous_rows[::-1]
    transition_starts = (
        np.flatnonzero(np.abs(np.diff(local_times[ambiguous_rows])) > np.timedelta64(1, "D")) + 1
    )
    for transition_rows in np.split(ambiguous_rows, transition_starts):
        backward_steps = (
            np.flatnonzero(np.diff(local_times[transition_rows]) <= np.timedelta64(0, "us")) + 1
        )
        if len(backward_steps) == 1:
            second_pass = transition_rows[backward_steps[0] :]
            utc[second_pass] = later_utc[second_pass]
        else:
            utc[transition_rows] = np.datetime64("NaT", "us")
    is_unresolved: Mask = np.isnat(utc) & ~is_nonexistent
    cause = f"occurs twice in {timezone}, and the rows do not show which is meant: add its offset"
    _reject_rows(local_times[is_unresolved], row_numbers[is_unresolved], cause, report)
    return utc


def _localise_times(local_times: Times, timezone: tzinfo, is_summer_time: bool) -> Times:
    """Convert to UTC, with `is_summer_time` for ambiguous times and NaT for nonexistent ones."""
    localized = pd.DatetimeIndex(local_times).tz_localize(
        timezone, ambiguous=np.full(len(local_times), is_summer_time), nonexistent="NaT"
    )
    return localized.tz_convert(None).to_numpy(TIME_DTYPE)


def _reject_rows(times: Times, row_numbers: Ints, cause: str, report: ParseReport) -> None:
    report.add_problems(row_numbers, (f"{time.item():%Y-%m-%d %H:%M} {cause}" for time in times))
