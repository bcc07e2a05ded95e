"""Tests for converting cumulative gauges and tip logs to rainfall."""

import numpy as np
import pytest

from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file


def parse_gauge_rows(tmp_path, rows, variable, unit=""):
    path = tmp_path / "gauge.csv"
    path.write_text(
        "time,value\n" + "".join(f"2024-06-01 {time},{value}\n" for time, value in rows)
    )
    return parse_file(path, ParseOptions(station="A", variable=variable, unit=unit))


def test_cumulative_gauge_converts_to_rainfall_and_reports_reset(tmp_path):
    rows = [("01:00", 50.0), ("02:00", 50.2), ("03:00", 0), ("04:00", 0.3)]
    result = parse_gauge_rows(tmp_path, rows, "Cumulative rainfall")
    [record] = result.records
    assert record.key.variable == "rainfall"
    np.testing.assert_array_equal(record.values, [np.nan, 0.2, 0, 0.3])
    assert "the gauge of A was reset at 2024-06-01T03:00" in result.notes


def test_tips_sum_to_hourly_millimetres_including_duplicate_times(tmp_path):
    rows = [("00:10", 0.01), ("00:10", 0.01), ("02:30", 0.01)]
    [record] = parse_gauge_rows(tmp_path, rows, "rainfall_tips", "in").records
    assert str(record.times[0]).startswith("2024-06-01T01:00")
    assert record.values.tolist() == [0.508, 0, 0.254]


def test_non_length_unit_raises_error(tmp_path):
    with pytest.raises(FormatError, match="not a known unit of rainfall_tips"):
        parse_gauge_rows(tmp_path, [("00:10", 1)], "rainfall_tips", "degC")


def test_increment_across_missing_readings_is_kept_as_malformed(tmp_path):
    counter_values = {1: 50, 2: 50, 3: 50.2, 4: "", 5: 53.2, 6: 53.2, 7: 53.4, 10: 55.4, 11: 55.4}
    rows = [(f"{hour:02}:00", value) for hour, value in counter_values.items()]
    [record] = parse_gauge_rows(tmp_path, rows, "cumulative_rainfall").records
    assert np.nansum(record.values) == pytest.approx(5.4)
    assert record.values[record.is_malformed].tolist() == [3, 2]


@pytest.mark.parametrize("counter_values", [(50, 50.2, 1.2, 1.4), (50, 50.2, "", 0, 0.2)])
def test_reset_with_unknown_increment_yields_missing_value(tmp_path, counter_values):
    rows = [(f"{hour:02}:00", value) for hour, value in enumerate(counter_values)]
    [record] = parse_gauge_rows(tmp_path, rows, "cumulative_rainfall").records
    np.testing.assert_array_equal(record.values[-2:], [np.nan, 0.2])
