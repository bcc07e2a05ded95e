import io
import json

import netCDF4
import numpy as np
import pyarrow.parquet
import pytest

from analytics.core.channels import format_cell_name
from stations.formats.readers import parse_file
from stations.formats.records import TimeBasis
from stations.services.ingestion import importer
from stations.services.review import episode_decisions
from tests.stations.helpers import (
    get_cell_coordinates,
    get_time_at_hour,
    import_chain,
    import_grid,
    import_series,
    make_record,
    run_fake_check,
)


def download_values(api, series, query, **headers):
    response = api.get(f"/api/v1/series/{series.pk}/values/?{query}", headers=headers)
    assert response.status_code == 200
    return response.getvalue()


def test_csv_has_published_and_raw_values(api, series, reviewer):
    episode_decisions.accept_episode(reviewer, series.episodes.filter_faults().earliest("start"))
    assert download_values(api, series, "format=csv", accept="text/csv").decode().splitlines() == [
        "time,value,raw,origin,approved,level,flag,kind,probability,suggested,lower,upper,qualifier",
        "2024-01-01T00:00:00Z,5,1234.5678,corrected,false,0,2,,,,,,",
        "2024-01-01T01:00:00Z,2,2,measured,false,0,1,,0,,,,",
        "2024-01-01T02:00:00Z,99,99,measured,false,4,3,spike,0.9,5,4,6,",
        "2024-01-01T03:00:00Z,,,measured,false,6,9,gap,0,5,4,6,",
        "2024-01-01T04:00:00Z,3,3,measured,false,0,1,,0,,,,",
    ]


def test_json_and_parquet_hold_the_same_rows_with_bands_on_request(api, series):
    body = json.loads(download_values(api, series, "bands=true"))
    table = pyarrow.parquet.read_table(
        io.BytesIO(download_values(api, series, "bands=true&format=parquet"))
    )
    assert body["next"] is None
    assert [row.pop("time") for row in body["results"]][-1] == "2024-01-01T04:00:00Z"
    assert body["results"] == table.drop_columns("time").to_pylist()
    assert table.column_names[-4:-1] == ["network_centre", "network_lower", "network_upper"]


@pytest.mark.parametrize(
    ("query", "values"),
    [
        ("start=2024-01-01T01:00Z&end=2024-01-01T02:00Z", [2, 99]),
        ("start=2024-01-01T05:00%2B01:00", [3]),
        ("start=2024-01-01 04:00&end=2024-01-01", [3]),
        ("start=0001-01-01&end=9999-12-31", [1234.5678, 2, 99, None, 3]),
        ("start=2030-01-01", []),
    ],
)
def test_a_period_includes_both_its_ends(api, series, query, values):
    assert [
        row["value"] for row in json.loads(download_values(api, series, query))["results"]
    ] == values


def test_a_daily_series_that_was_never_checked_has_dates_and_flag_2(api, network):
    series = import_series(network, [1, 2], [0, 24], station='="x"\n', clock=TimeBasis.DATE)
    rows = json.loads(download_values(api, series, "format=json"))["results"]
    assert [(row["time"], row["flag"]) for row in rows] == [("2024-01-01", 2), ("2024-01-02", 2)]


def test_chain_downloads_with_all_depths_or_one(api, network):
    chain = import_chain(network, [[20, 21], [10, 11]])
    rows = json.loads(download_values(api, chain, ""))["results"]
    assert [(row["depth"], row["value"]) for row in rows] == [(2, 20), (4, 10), (2, 21), (4, 11)]
    assert [
        row["value"] for row in json.loads(download_values(api, chain, "depth=4"))["results"]
    ] == [
        10,
        11,
    ]
    response = api.get(f"/api/v1/series/{chain.pk}/values/?depth=3")
    assert (response.status_code, "2 m, 4 m" in response.json()["detail"]) == (400, True)


def test_a_grid_comes_by_cell_or_as_netcdf_with_both_components_and_gdop(api, network, reviewer):
    east, north = import_grid(network, [[0.1, 9], [0.2, 0.3]], [[0.4, 9], [0.5, 0.6]])
    gdop = make_record(
        [1.5], station="G", variable="gdop", channel=format_cell_name(*get_cell_coordinates(1))
    )
    importer.import_records(None, network, [gdop])
    run_fake_check(north, suggestion=0.5, spike_threshold=2)
    assert download_values(api, east, "format=nc&bands=true")  # though only the other has bands
    episode_decisions.accept_episode(
        reviewer, *run_fake_check(east, suggestion=0.25, spike_threshold=2)
    )
    assert api.get("/api/v1/series/").json()["count"] == 2

    cells = api.get(f"/api/v1/series/{east.pk}/channels/").json()["results"]
    [cell] = [channel["id"] for channel in cells if channel["longitude"] == -121.98]
    for name in (cell, "36.5,-121.98"):
        rows = json.loads(download_values(api, east, f"cell={name}"))["results"]
        assert [(row["value"], row["gdop"]) for row in rows] == [(0.2, 1.5), (0.3, None)]
    assert api.get(f"/api/v1/series/{east.pk}/values/?cell=0,0").status_code == 400

    with netCDF4.Dataset("grid", memory=download_values(api, north, "format=nc")) as grid:
        assert grid["eastward_current"][:].ravel().tolist() == [0.1, 0.2, 0.25, 0.3]
        assert grid["northward_current_raw"][:].ravel().tolist() == [0.4, 0.5, 9, 0.6]
        assert grid["northward_current_flag"][:].ravel().tolist() == [1, 1, 2, 1]


def fetch_rows(api, path):
    response = api.get(f"/api/v1/{path}")
    assert response.status_code == 200, response.content
    return json.loads(response.getvalue())["results"]


@pytest.mark.parametrize("format", ["csv", "parquet", "xlsx", "nc", "xml", "zrx"])
def test_many_series_in_any_format_read_back_the_same(api, series, tmp_path, format):
    file = tmp_path / f"all.{format}"
    file.write_bytes(api.get(f"/api/v1/series/values/?network=River&format={format}").getvalue())
    values_by_station = {
        record.key.station: record.values[~np.isnan(record.values)].tolist()
        for record in parse_file(file).records
        if record.key.variable == "water_level"
    }
    assert values_by_station == {"007": [1234.5678, 2, 99, 3], "B": [60]}


def test_raw_and_approved_values_come_on_request(api, series, reviewer):
    episode_decisions.accept_episode(reviewer, series.episodes.filter_faults().earliest("start"))
    values = f"series/{series.pk}/values/"
    assert fetch_rows(api, f"{values}?raw=true")[0] == {
        "time": "2024-01-01T00:00:00Z",
        "value": 1234.5678,
    }
    series.approvals.create(start=get_time_at_hour(0), end=get_time_at_hour(1), user=reviewer)
    rows = fetch_rows(api, f"{values}?approved=true")
    assert [(row["value"], row["approved"]) for row in rows] == [(5, True), (2, True)]


def test_daily_totals_follow_the_rain_day_and_need_every_hour(api, network):
    network.settings = {"rain": {"day_starts": 9}}
    network.save()
    rain = import_series(network, [1] * 24 + [3], range(10, 35), variable="rainfall")
    rows = fetch_rows(api, f"series/{rain.pk}/values/?aggregate=day")
    assert [(row["time"], row["value"]) for row in rows] == [
        ("2024-01-01", 24),
        ("2024-01-02", None),
    ]


def test_a_late_value_completes_its_daily_total(api, network):
    hours = [hour for hour in range(1, 25) if hour != 5]
    rain = import_series(network, [1] * 23, hours, variable="rainfall")
    daily = f"series/{rain.pk}/values/?aggregate=day"
    assert [row["value"] for row in fetch_rows(api, daily)] == [None]
    import_series(network, [2], [5], variable="rainfall")
    assert [row["value"] for row in fetch_rows(api, daily)] == [25]


def test_selection_that_does_not_fit_the_format_is_rejected(api, series, network):
    import_series(network, [1], station="Daily", clock=TimeBasis.DATE)
    chain = import_chain(network, [[1]])
    for path, reason in {
        "series/values/?layout=plain": "clock=date",
        "series/values/?clock=utc": "layout",
        f"series/{chain.pk}/values/?format=xml": "WaterML",
        f"series/{series.pk}/values/?format=nc&start=2030-01-01": "no values",
    }.items():
        response = api.get(f"/api/v1/{path}")
        assert (response.status_code, reason in response.json()["detail"]) == (400, True), path


@pytest.mark.parametrize("variable", ["rainfall", "water_level"])
@pytest.mark.parametrize("zone", ["+01:00", "-07:00"])
def test_aggregate_is_independent_of_the_requested_range(api, network, reviewer, variable, zone):
    network.timezone, network.settings = zone, {"rain": {"day_starts": 9}}
    network.save()
    series = import_series(network, [hour % 7 for hour in range(1700)], variable=variable)
    for period, first, last in (("day", "01-03", "01-05"), ("month", "02-01", "02-29")):
        path = f"series/{series.pk}/values/?aggregate={period}"
        expected_rows = [
            row for row in fetch_rows(api, path) if f"2024-{first}" <= row["time"] <= f"2024-{last}"
        ]
        assert all(row["coverage"] == 1 for row in expected_rows)
        assert fetch_rows(api, f"{path}&start=2024-{first}&end=2024-{last}") == expected_rows
    series.approvals.create(start=get_time_at_hour(48), end=get_time_at_hour(118), user=reviewer)
    daily = f"series/{series.pk}/values/?aggregate=day"
    approved_rows = [row for row in fetch_rows(api, daily) if row["approved"]]
    assert len(approved_rows) == 2
    assert fetch_rows(api, f"{daily}&approved=true") == approved_rows
    assert len(fetch_rows(api, f"{daily}&approved=true&raw=true")) == 2


@pytest.mark.parametrize(("variable", "first"), [("water_level", 23), ("rainfall", 34)])
def test_day_range_matches_the_days_of_an_approval(api, network, variable, first):
    network.timezone, network.settings = "+01:00", {"rain": {"day_starts": 9}}
    network.save()
    series = import_series(network, range(96), variable=variable)
    path = f"series/{series.pk}/values/?first_day=2024-01-02"
    day = f"{path}&last_day=2024-01-02"
    assert [row["value"] for row in fetch_rows(api, day)] == list(range(first, first + 24))
    assert [row["time"] for row in fetch_rows(api, f"{day}&aggregate=day")] == ["2024-01-02"]
    assert api.get(f"/api/v1/{path}").status_code == 400
