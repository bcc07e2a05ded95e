"""Tests of the parser for values that are pasted into the editor."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from qcportal.dashboard import input_parsing
from stations.services.errors import InvalidRequestError

UTC_PLUS_ONE = timezone(timedelta(hours=1))
NAN = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1234.5678", [1234.5678]),
        ("1.5 2.5, 3", [1.5, 2.5, 3]),
        ("1,5\r\n\r\n\N{MINUS SIGN}2,125\r\n", [1.5, NAN, -2.125]),
        ("1,5\t\t2;-", [1.5, NAN, 2, NAN]),
        ("\n1\nNaN\n\n", [NAN, 1, NAN, NAN]),
    ],
)
def test_spreadsheet_rows_and_columns_are_parsed(text, expected):
    np.testing.assert_equal(input_parsing.parse_pasted_values(text, UTC), ([], expected))


@pytest.mark.parametrize("separator", ["\t", ",", ";", " ", ", "])
def test_pasted_time_uses_the_default_zone_unless_it_has_an_offset(separator):
    text = (
        f"2024-03-01 14:00{separator}1.5\n2024-03-01T14:00:00Z{separator}2\n2024-03-02{separator}"
    )
    times, values = input_parsing.parse_pasted_values(text, UTC_PLUS_ONE)
    assert times == [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (13, 14, 23)]
    np.testing.assert_equal(values, [1.5, 2, NAN])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "Type or paste"),
        ("1,234", "may be 1.234 or 1234"),
        ("1,2,3", "not a number"),
        ("1_000", "not a number"),
        ("1e99", "not a number"),
        ("2024-03-01 14:00 1\n2", "every line, or on none"),
        ("2024-13-01 14:00 1", "not a time"),
        ("01.03.2024 14:00\t1", "not a number"),
        ("1\n" * 100_001, "at most 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_or_ambiguous_text_is_rejected_with_a_reason(text, expected_message):
    with pytest.raises(InvalidRequestError, match=expected_message):
        input_parsing.parse_pasted_values(text, UTC)
