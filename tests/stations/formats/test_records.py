"""Tests for duplicate times in records, and for combining the records of several files."""

import pytest

from stations.formats.errors import FormatError
from stations.formats.records import combine_records

FIRST_TIME, SECOND_TIME = "2024-01-01T01:00Z", "2024-01-01T02:00Z"


def test_rows_are_sorted_and_equal_duplicates_are_merged(parse_cells):
    result = parse_cells([SECOND_TIME, FIRST_TIME, FIRST_TIME], [3, 2, 2])
    series = result.records[0].to_series()
    assert (series.values.tolist(), series.is_malformed.any()) == ([2, 3], False)
    assert (result.duplicate_count, result.conflict_count) == (1, 0)


def test_conflicting_duplicates_are_kept_and_their_mean_is_malformed(parse_cells):
    result = parse_cells([FIRST_TIME, FIRST_TIME], [2, 5])
    [record] = result.records
    assert record.values.tolist() == [2, 5]
    assert (record.to_series().values.tolist(), record.to_series().is_malformed.all()) == (
        [3.5],
        True,
    )
    assert (result.duplicate_count, result.conflict_count) == (1, 1)


def test_records_with_convertible_units_are_combined(parse_cells):
    [record] = combine_records(
        [
            parse_cells([SECOND_TIME], [174.3], unit="cm"),
            parse_cells([FIRST_TIME, SECOND_TIME], [1, 1.743]),
        ]
    )
    assert (record.values.tolist(), record.conflict_count) == ([1, 1.743, 1.743], 0)


def test_incompatible_time_bases_or_units_raise_error(parse_cells):
    with pytest.raises(FormatError, match=r"UTC times .* without a zone .* --timezone"):
        combine_records([parse_cells([FIRST_TIME]), parse_cells(["2024-01-01 02:00"])])
    with pytest.raises(FormatError, match="has the unit 'mg/l'"):
        combine_records(
            parse_cells([FIRST_TIME], variable="nitrate", unit=unit) for unit in ("mg/l", "ug/l")
        )
