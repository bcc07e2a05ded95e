"""Encoding of stored rows."""

import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.core.arrays import TIME_DTYPE
from analytics.core.assessment import Level
from stations.formats.review_columns import REVIEW_DTYPE
from stations.storage import arrow_codec, column_ops
from stations.storage.arrow_codec import LevelCountRows, RawRows, ReviewedRows
from stations.storage.column_ops import IndexRows

# Written by the first release. Whatever else changes, this must stay readable.
FORMAT_1 = base64.b64decode(
    "//////AAAAAQAAAAAAAKAA4ABgAFAAgACgAAAAABBAAQAAAAAAAKAAwAAAAEAAgACgAAADgAAAAEAAAAAQAAAAwAAAAI"
    "AAwABAAIAAgAAAAQAAAABAAAAAEAAAAxAAAABgAAAGZvcm1hdAAAAgAAAEwAAAAEAAAAzP///wAAAQMQAAAAIAAAAAQA"
    "AAAAAAAABgAAAHZhbHVlcwAAAAAGAAgABgAGAAAAAAACABAAFAAIAAYABwAMAAAAEAAQAAAAAAABAhAAAAAgAAAABAAA"
    "AAAAAAAFAAAAdGltZXMAAAAIAAwACAAHAAgAAAAAAAABQAAAAAAAAAD/////0AAAABQAAAAAAAAADAAYAAYABQAIAAwA"
    "DAAAAAADBAAcAAAAUAAAAAAAAAAAAAAADAAeABAABAAIAAwADAAAAHAAAAAkAAAAGAAAAAIAAAAAAAAAAAAAAAAABgAI"
    "AAcABgAAAAAAAAEEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIQAAAAAAAAAoAAAAAAAAAAAAAAAAAAAAKAAAAAAA"
    "AAAhAAAAAAAAAAAAAAACAAAAAgAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAAQAAAAAAAAACi1L/0gEIEAAAAg"
    "IRDXDQYAAKST1gAAAAAAAAAAAAAAEAAAAAAAAAAotS/9IBCBAACt+lxtRUqTQAAAAAAAAOC/AAAAAAAAAP////8AAAAA"
)


@given(st.lists(st.tuples(st.datetimes(), st.floats())))
def test_serialization_round_trip_is_bit_exact(rows):
    times = np.sort(np.array([time for time, _ in rows], TIME_DTYPE))
    values = np.array([value for _, value in rows], float)
    decoded = arrow_codec.deserialize_columns(
        arrow_codec.serialize_columns(column_ops.make_index_columns(times) | {"values": values}),
        IndexRows,
    )
    assert decoded["times"].tolist() == times.tolist()
    assert decoded["values"].tobytes() == values.tobytes()


def test_format_version_1_is_readable():
    columns = arrow_codec.deserialize_columns(FORMAT_1, IndexRows)
    assert columns["times"].astype("M8[h]").astype(str).tolist() == [
        "2024-01-01T00",
        "2024-01-01T01",
    ]
    assert columns["values"].tolist() == [1234.5678, -0.5]


def test_unknown_format_version_raises(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(arrow_codec, "FORMAT_VERSION", b"99")
        data = arrow_codec.serialize_columns(column_ops.make_index_columns(np.empty(0, TIME_DTYPE)))
    with pytest.raises(ValueError, match="format 99"):
        arrow_codec.deserialize_columns(data, IndexRows)


def test_level_count_schema_has_a_column_for_each_level():
    expected = {level.label for level in Level} | IndexRows.__required_keys__
    assert LevelCountRows.__required_keys__ == expected


def test_reviewed_schema_has_the_review_columns():
    assert ReviewedRows.__required_keys__ == {*REVIEW_DTYPE.names, *RawRows.__required_keys__}
