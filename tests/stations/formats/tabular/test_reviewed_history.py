"""Tests for tables with raw and corrected values, qualifiers and approval."""

import numpy as np
import pytest

from stations.formats.errors import FormatError
from stations.formats.options import parse_column_mappings

FIRST_TIME, SECOND_TIME = "2024-01-01T00:00Z", "2024-01-01T01:00Z"


def replace_nan_with_none(values):
    return [None if np.isnan(value) else value for value in values]


@pytest.mark.parametrize(
    ("column_names", "raw", "corrected"),
    [
        ("value,corrected", 1, 1.5),
        ("raw,value", 1, 1.5),
        ("raw_value,corrected_value", 1, 1.5),
        ("stage (m),stage_cor", 1, 1.5),
        ("Stage (m),Corrected", 1, 1.5),
        ("Stage (m),Corrected level (cm)", 1, 150),
        ("Raw Stage (cm),Corrected Stage (m)", 100, 1.5),
        ("stage_raw (cm),stage (m)", 100, 1.5),
        ("RawLevel (m),ValidatedLevel (m)", 1, 1.5),
        ("Rohwert (cm),geprüfter Wert (cm)", 100, 150),
    ],
)
def test_raw_and_corrected_columns_form_one_series(parse_content, column_names, raw, corrected):
    text = f"time,{column_names}\n{FIRST_TIME},{raw},{corrected}\n{SECOND_TIME},{raw},-9999\n"
    [record] = parse_content(text, variable="stage", reviewed=True).records
    assert record.key.variable == "water_level"
    assert (
        replace_nan_with_none(record.values),
        replace_nan_with_none(record.review["published"]),
    ) == ([1, 1], [1.5, None])
    unreviewed_result = parse_content(text, variable="stage")
    assert len(unreviewed_result.records) == 1
    assert "left out: import with --reviewed" in unreviewed_result.notes[0]


def test_wide_table_has_separate_review_per_variable(parse_content):
    text = (
        "time,stage (m),stage_cor,stage_qual,flow (m3/s),flow_cor,flow_qual,Approval Level\n"
        f"{FIRST_TIME},,2,5.0; ICE,3,4,NULL,Approved\n{SECOND_TIME},1,1,,3,x,,In Review\n"
    )
    level, flow = parse_content(text, reviewed=True).records
    # The fields are published, paired, origin, flag, approved and qualifier.
    assert level.review.tolist() == [(2, True, -1, 1, True, "5,ice"), (1, True, -1, 1, False, "")]
    assert flow.review.tolist() == [(4, True, -1, 1, True, ""), (3, False, -1, 2, False, "")]


def test_usgs_flags_set_approval_and_qualifiers(parse_content):
    rows = [("1", "A"), ("2", "A:e"), ("Ice", "P")]
    text = "agency_cd\tsite_no\tdatetime\t1_00065\t1_00065_cd\n5s\t15s\t20d\t14n\t10s\n" + "".join(
        f"USGS\t01\t2024-01-0{day}\t{value}\t{flag}\n" for day, (value, flag) in enumerate(rows, 1)
    )
    [record] = parse_content(text, reviewed=True).records
    assert record.review["approved"].tolist() == [True, True, False]
    assert record.review["qualifier"].tolist() == ["", "estimated", "ice"]


def test_mostly_blank_corrected_column_requires_explicit_role(parse_content):
    rows = "".join(f"2024-01-{day:02},1,{2 if day == 1 else ''}\n" for day in range(1, 31))
    options = {"variable": "stage", "reviewed": True}
    with pytest.raises(FormatError, match="blank beside most values"):
        parse_content(f"date,value,corrected\n{rows}", **options)
    for role, expected_second_value in (("corrected", None), ("changes", 1)):
        columns = parse_column_mappings([f"corrected={role}"])
        [record] = parse_content(
            f"date,value,corrected\n{rows}", columns=columns, **options
        ).records
        assert replace_nan_with_none(record.review["published"][:2]) == [2, expected_second_value]


def test_unqualified_corrected_column_pairs_with_preceding_column(parse_content):
    text = f"time,W (cm),corrected,approved\n{FIRST_TIME},100,150,1\n"
    [record] = parse_content(text, variable="stage", reviewed=True).records
    assert (record.values[0], record.review[0].tolist()) == (1, (1.5, True, -1, 1, True, ""))


def test_station_names_resembling_review_markers_remain_stations(parse_content):
    result = parse_content(
        f"time,Pasqual,Final,Cor\n{FIRST_TIME},1,2,3\n", variable="stage", unit="m"
    )
    assert {record.key.station for record in result.records} == {"Pasqual", "Final", "Cor"}
