"""Tests for parsing numbers with different decimal marks and thousands separators."""

import numpy as np
import pytest

from stations.formats.errors import FormatError

NAN = np.nan


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "-.5", "+2", "1E3", ""], [1.234, -0.5, 2, 1000, NAN]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234.5", "1,234", "1,234,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1\xa0234,5"], [1234.5, 1234, 1234.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["7", "NaN", "n/a", "-", "NULL", "#N/A"], [7, NAN, NAN, NAN, NAN, NAN]),
    ],
)
def test_decimal_mark_is_inferred_from_column(parse_cells, separator, cells, expected):
    result = parse_cells(values=cells, separator=separator)
    np.testing.assert_equal(result.records[0].values, expected)
    assert (result.problems, result.malformed_count) == ([], 0)


@pytest.mark.parametrize("cell", ["abc", "inf", "1e999", "#DIV/0!", "<0.1", "(3)", "1,2,3", "10²"])
def test_non_numeric_cell_is_kept_as_malformed(parse_cells, cell):
    result = parse_cells(values=["1.5", cell])
    [record], [problem] = result.records, result.problems
    np.testing.assert_equal(record.values, [1.5, NAN])
    assert (record.is_malformed.tolist(), problem.is_rejected) == ([False, True], False)
    assert str(problem) == f"data.csv, row 3: {cell!r} is not a number"


@pytest.mark.parametrize(("cell", "separator", "mark"), [("1,234", ",", ","), ("1.234", ";", ".")])
def test_ambiguous_mark_requires_decimal_option(parse_cells, cell, separator, mark):
    with pytest.raises(FormatError, match=r"row 3: .* may be 1\.234 or 1234: .* --decimal"):
        parse_cells(values=["987", cell], separator=separator)
    for decimal in ".,":
        [record] = parse_cells(values=["987", cell], separator=separator, decimal=decimal).records
        assert record.values[1] == (1.234 if decimal == mark else 1234)


def test_inconsistent_mark_is_malformed_and_not_a_thousands_separator(parse_cells):
    [record] = parse_cells(values=["1.25", "1,234", "1.26"]).records
    assert record.is_malformed.tolist() == [False, True, False]
