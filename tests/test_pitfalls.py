"""Cross-layer regression tests for errors that are common in quality-control tools."""

import csv
import tracemalloc

import numpy as np
import pytest

from analytics.core.assessment import Flag
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file
from stations.models import Series
from stations.services import configuration
from stations.services.ingestion import importer
from stations.services.review import episode_decisions, range_decisions
from tests.analytics.helpers import build_series, fit_and_assess_first
from tests.qcportal.dashboard.helpers import post_dashboard_request
from tests.stations.helpers import (
    NAN,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)
from tests.stations.worker import process_pending_runs

FAULT_FLAGS = (Flag.SUSPECT, Flag.FAIL)


@pytest.fixture
def network(db):
    return configuration.get_or_create_network("River")


@pytest.fixture
def import_values(network, tmp_path):
    """A function that imports {timestamp: value} as a CSV file, and returns the series."""

    def import_csv(rows, variable="water_level"):
        lines = (f"007,{variable},{time},{value}" for time, value in rows.items())
        file = tmp_path / "values.csv"
        file.write_text("\n".join(["station,variable,time,value", *lines]))
        importer.import_files(None, network, [file])
        return Series.objects.get(station__network=network, variable=variable)

    return import_csv


@pytest.fixture
def download_rows(admin_client):
    """A function that downloads a series as CSV from the API, and returns the rows."""

    def download_csv(series, query=""):
        url = f"/api/v1/series/values/?id={series.pk}&format=csv&{query}"
        return list(csv.DictReader(admin_client.get(url).getvalue().decode().splitlines()))

    return download_csv


@pytest.fixture
def fetch_chart_values(admin_client, network):
    """A function that returns the measured values in the dashboard's chart of a series."""

    def fetch_values(series):
        url_state = {"network": network.name, "series": series.pk, "start": "1960-01-01T00:00Z"}
        response = post_dashboard_request(
            admin_client, "chart", url_state | {"end": "2100-01-01T00:00Z"}
        )
        traces = response.json()["response"]["chart"]["figure"]["data"]
        measured = next(trace["y"] for trace in traces if trace["name"] == "measured")
        return [value for value in measured if value is not None]

    return fetch_values


def test_missing_value_code_is_excluded_from_chart_and_mean(
    import_values, fetch_chart_values, download_rows
):
    values = {f"2024-01-01T{hour:02}:00Z": 7 for hour in range(24)}
    series = import_values(values | {"2024-01-01T05:00Z": -9999})
    assert fetch_chart_values(series) == [7] * 23
    [day] = download_rows(series, "aggregate=day")
    assert (day["value"], day["minimum"], day["count"]) == ("7", "7", "23")


def test_late_values_update_chart_adjacent_flags_and_episodes(network, fetch_chart_values):
    values = [1, 1.01, 1, 1.02, 1.01, 3, NAN, NAN, NAN]
    series = import_series(network, values)
    process_pending_runs()
    # Without later values, the jump could be the start of a flood.
    assert read_published_columns(series)["flag"][5] not in FAULT_FLAGS
    assert [episode.kind for episode in series.episodes.filter_open()] == ["gap"]

    import_series(network, [1.01, 1, 1.01], [6, 7, 8])
    process_pending_runs()
    assert fetch_chart_values(series) == [*values[:6], 1.01, 1, 1.01]
    assert read_published_columns(series)["flag"][5] in FAULT_FLAGS
    assert [episode.kind for episode in series.episodes.filter_open()] == ["spike"]


def test_review_preserves_precision_and_leading_zeros_of_station_code(
    import_values, download_rows, admin_user
):
    series = import_values({"2024-01-01T00:00Z": "1234.5678", "2024-01-01T01:00Z": 1})
    episode_decisions.keep_episode(admin_user, *run_fake_check(series))
    first, _ = download_rows(series)
    assert (first["station"], first["value"], first["raw"]) == ("007", "1234.5678", "1234.5678")


def test_fill_preview_counts_only_gaps_in_selected_range(network, admin_user):
    series = import_series(
        network, [1] * 117, [hour for hour in range(120) if hour not in (3, 4, 100)]
    )
    run_fake_check(series)
    first_day = range_decisions.RangeEdit("accept", get_time_at_hour(0), get_time_at_hour(23))
    assert range_decisions.preview_edit(admin_user, series, first_day).affected_count == 2
    assert read_published_columns(series)["value"].count(None) == 3
    range_decisions.apply_edit(admin_user, series, first_day)
    values = read_published_columns(series)["value"]
    assert (values[3:5], values[100]) == ([5, 5], None)


def test_outlying_timestamps_do_not_inflate_check_chart_or_download(
    network, import_values, fetch_chart_values, download_rows
):
    minutes = {f"2024-01-01T00:{minute:02}Z": 1 + minute % 3 / 100 for minute in range(60)}
    series = import_values(minutes)
    process_pending_runs()
    fetch_chart_values(series)  # warm-up, so that module imports are not traced
    import_values({"1970-01-01T00:00Z": 1, "2099-01-01T00:00Z": 1})
    process_pending_runs()
    tracemalloc.start()
    row_counts = (
        len(fetch_chart_values(series)),
        len(download_rows(series)),
        len(download_rows(series, "aggregate=hour")),
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not network.runs.exclude(state="done").exists()
    assert row_counts == (62, 62, 3)
    assert peak_bytes < 50e6


def test_cumulative_rain_counter_jitter_is_not_counted_twice(tmp_path):
    rows = (
        f"2024-06-01 0{hour}:00,{total_mm}"
        for hour, total_mm in enumerate([50.0, 50.2, 50.1, 50.4])
    )
    file = tmp_path / "gauge.csv"
    file.write_text("\n".join(["time,value", *rows]))
    parse_result = parse_file(file, ParseOptions("A", "Cumulative rainfall"))
    assert np.nansum(parse_result.records[0].values) == pytest.approx(0.4)
    assert not any("reset" in note for note in parse_result.notes)


def test_flood_confirmed_by_upstream_gauge_is_not_flagged():
    rng = np.random.default_rng(0)
    flood = np.array([1, 1, 1.1, 2.6, 3.4, 2.9, 2.3, 1.9])
    stage = 1 + 0.05 * np.sin(np.arange(602) / 17) + rng.normal(0, 0.004, 602).cumsum()
    stage[500:560] += np.r_[flood - 1, 0.9 * 0.8 ** np.arange(1, 53)]
    # The flood passes the upstream gauge two steps earlier.
    downstream = np.round(stage[:-2] + rng.normal(0, 0.003, 600), 2)
    upstream = np.round(stage[2:] + rng.normal(0, 0.003, 600), 2)
    result = fit_and_assess_first(
        build_series(downstream), build_series(upstream, station="Upstream")
    )
    assert not np.isin(result.flag[495:560], FAULT_FLAGS).any()


def test_missing_rain_without_neighbours_is_not_interpolated():
    result = fit_and_assess_first(build_series([0, 3, 12, *[NAN] * 24, 1, 0], "rainfall"))
    assert (result.flag[3:27] == Flag.MISSING).all()
    assert np.isnan(result.suggested[3:27]).all()
