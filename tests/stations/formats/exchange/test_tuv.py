"""Tests for the reader of CODAR total vector files."""

import numpy as np
import pytest

from analytics.core.series import Key
from stations.formats.errors import FormatError
from stations.formats.readers import parse_file

TUV_CONTENT = """%CTF: 1.00
%FileType: LLUV tots "CurrentMap"
%Site: BAYS ""
%TimeStamp: 2024 07 01  03 00 00
%TimeZone: "CEST" +2.000 1
%TableType: LLUV TOT4
%TableColumnTypes: LOND LATD VELU VELV VFLG GDOP S1CN S2CN
%TableRows: 2
%TableStart:
%%  Longitude Latitude U V
  2.18392  40.6381   21.357  -2.5  0    1.5  1  8
  2.21926  40.6381  519.27    3.0  16  999.0 0  1
%TableEnd:
%TableType: MRGS src3
%TableStart: 2
   1 "CREU" 42.3 3.3
%TableEnd: 2
"""


@pytest.fixture
def parse_tuv(write_file):
    """A function that parses text as a .tuv file."""
    return lambda text: parse_file(write_file(text, "map.tuv"))


@pytest.mark.parametrize(
    "text",
    [TUV_CONTENT, "\ufeff" + TUV_CONTENT.replace("\n", "\r\n"), TUV_CONTENT.replace("  ", "\t")],
)
def test_vectors_are_converted_to_si_and_utc_with_ancillary_values(parse_tuv, text):
    result = parse_tuv(text)
    values_by_series = {record.key[1:]: record.values.tolist() for record in result.records}
    first_cell, second_cell = "40.63810,2.18392", "40.63810,2.21926"
    assert values_by_series == {
        ("eastward_current", first_cell): [0.21357],
        ("eastward_current", second_cell): [5.1927],
        ("northward_current", first_cell): [-0.025],
        ("northward_current", second_cell): [0.03],
        ("gdop", first_cell): [1.5],
        ("radials", first_cell): [9],
        ("radials", second_cell): [1],
        ("provider_flag", first_cell): [0],
        ("provider_flag", second_cell): [16],
    }
    assert result.records[0].key == Key("BAYS", "eastward_current", first_cell)
    assert result.records[0].times == [np.datetime64("2024-07-01T01:00")]
    assert result.sites["BAYS"].longitude == 2.20159


def test_short_row_is_rejected_and_invalid_number_is_malformed(parse_tuv):
    result = parse_tuv(TUV_CONTENT.replace("519.27", "").replace("-2.5", "x"))
    assert [(problem.row_number, problem.is_rejected) for problem in result.problems] == [
        (11, False),
        (12, True),
    ]
    assert result.malformed_count == 1


def test_map_without_vectors_returns_no_records(parse_tuv):
    lines = [line for line in TUV_CONTENT.splitlines() if not line.startswith("  2")]
    assert parse_tuv("\n".join(lines).replace("Rows: 2", "Rows: 0")).records == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TUV_CONTENT.replace("tots", "rdls"), "radials"),
        (TUV_CONTENT.replace(" VELV", ""), "lacks VELV"),
        (TUV_CONTENT.replace("07 01", "13 01"), "TimeStamp"),
        (TUV_CONTENT.replace("%TimeZone", "%Zone"), "TimeZone"),
        (TUV_CONTENT[: TUV_CONTENT.index("  2.21926")], "cut short"),
    ],
)
def test_invalid_file_raises_error_with_cause(parse_tuv, text, cause):
    with pytest.raises(FormatError, match=cause):
        parse_tuv(text)
