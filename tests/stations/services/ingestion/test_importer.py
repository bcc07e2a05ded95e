"""Importing raw values: row counts, conflicts, atomicity, permissions and withdrawal."""

import dataclasses
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.models import Original, RawChunk, Role, Run, Series, Station, Upload
from stations.services import configuration
from stations.services.errors import ForbiddenError, InvalidRequestError, NotFoundError
from stations.services.ingestion import importer, uploads
from stations.services.publication import published_series
from stations.services.scheduling import runs
from stations.storage import arrow_codec, raw_values
from stations.storage.arrow_codec import RawRows
from stations.storage.selection import SeriesSelection
from tests.stations.helpers import (
    NAN,
    create_member,
    get_time_at_hour,
    import_series,
    make_record,
    read_published_columns,
)


@pytest.fixture
def import_rows(network, tmp_path):
    """A function that imports rows of `time,value` as the water level of station 007."""

    def import_csv(*rows, user=None, **arguments):
        file = tmp_path / "levels.csv"
        lines = ["station,variable,time,value", *(f"007,water_level,{row}" for row in rows)]
        file.write_text("\n".join(lines))
        return importer.import_files(user, network, [file], **arguments)

    return import_csv


def get_row_counts(imported):
    """Return the numbers of new, repeated, conflicting and rejected rows."""
    upload = imported.upload
    return upload.new, upload.repeated, upload.conflicting, upload.rejected


def read_raw_chunks():
    return [
        arrow_codec.deserialize_columns(chunk.data, RawRows)["values"].tolist()
        for chunk in RawChunk.objects.order_by("pk")
    ]


def read_values():
    return read_published_columns(Series.objects.get())["value"]


def test_values_are_stored_exactly_and_not_evaluated_until_checked(import_rows):
    imported = import_rows("2024-01-01T00:00Z,1234.5678", "2024-01-01T01:00Z,-9999")
    series = Series.objects.get()
    assert (series.station.code, series.start, series.end, series.count) == (
        "007",
        get_time_at_hour(0),
        get_time_at_hour(1),
        2,
    )
    assert read_published_columns(series)["value"] == [1234.5678, None]
    assert read_published_columns(series)["flag"] == [2, 9]
    assert imported.run.state == "queued"


def test_earlier_and_later_values_are_stored_and_every_row_is_counted(import_rows):
    import_rows("2024-01-01T11:00Z,1", "2024-01-01T11:30Z,3", "2024-01-01T12:00Z,4")
    imported = import_rows(
        "2024-01-01T11:15Z,2",
        "2024-01-01T12:15Z,5",
        "2024-01-01T11:00Z,1",
        "2024-01-01T12:00Z,9",
        "noon,7",
    )
    assert get_row_counts(imported) == (2, 1, 1, 1)
    assert read_values() == [1, 2, 3, 4, 5]
    assert "levels.csv, row 6" in imported.upload.problems[0]
    assert "2024-01-01T12:00:00Z: 9.0 conflicts with the stored 4.0" in imported.upload.problems[1]


def test_rows_are_sorted_and_duplicate_is_counted_as_repeat(import_rows):
    imported = import_rows("2024-01-01T02:00Z,3", "2024-01-01T01:00Z,2", "2024-01-01T01:00Z,2")
    assert get_row_counts(imported) == (2, 1, 0, 0)
    assert read_values() == [2, 3]


def test_conflicting_duplicates_are_both_stored_and_publish_malformed_mean(import_rows):
    rows = ("2024-01-01T01:00Z,2", "2024-01-01T01:00Z,5")
    assert get_row_counts(import_rows(*rows)) == (1, 0, 1, 0)
    published = published_series.read_published_series(Series.objects.get())
    assert (published.value.tolist(), published.malformed.tolist()) == ([3.5], [True])
    assert read_raw_chunks() == [[2, 5]]
    assert get_row_counts(import_rows(*rows)) == (0, 2, 0, 0)


def test_reimported_file_adds_no_rows_and_is_stored_once(import_rows, tmp_path):
    runs.finish_run(import_rows("2024-01-01T00:00Z,1").run)
    reimported = import_rows("2024-01-01T00:00Z,1")
    assert get_row_counts(reimported) == (0, 1, 0, 0)
    assert (RawChunk.objects.count(), reimported.run) == (1, None)
    original = Original.objects.get()
    content = pa.decompress(original.content, original.size, "zstd", asbytes=True)
    assert content == (tmp_path / "levels.csv").read_bytes()


def test_reimport_retries_failed_check(import_rows):
    runs.finish_run(import_rows("2024-01-01T00:00Z,1").run, error="Out of memory")
    assert import_rows("2024-01-01T00:00Z,1").run.state == "queued"


def test_conflicting_value_is_stored_but_published_only_with_replace(import_rows):
    import_rows("2024-01-01T00:00Z,1")
    assert get_row_counts(import_rows("2024-01-01T00:00Z,2")) == (0, 0, 1, 0)
    assert read_values() == [1]
    assert get_row_counts(import_rows("2024-01-01T00:00Z,3", replace=True)) == (0, 0, 1, 0)
    assert read_values() == [3]
    assert read_raw_chunks() == [[1], [2], [3]]


def test_naive_times_require_time_zone_from_options_or_network(import_rows, network):
    with pytest.raises(InvalidRequestError, match=r"levels\.csv.*--timezone"):
        import_rows("2024-01-01 12:00,1")
    network.timezone = "Europe/Madrid"
    import_rows("2024-01-01 12:00,1")
    import_rows("2024-01-01 12:00,2", options=ParseOptions(timezone="+03:00"))
    assert read_published_columns(Series.objects.get())["hours"] == [9, 11]


def test_series_of_dates_rejects_times_of_day(import_rows):
    import_rows("2024-01-01,1")
    with pytest.raises(InvalidRequestError, match="plain dates"):
        import_rows("2024-01-02T09:00Z,1")


def test_outlying_date_allocates_no_rows_for_years_between(import_rows):
    import_rows("2024-01-01T00:00Z,1", "2024-01-01T00:01Z,2")
    tracemalloc.start()
    import_rows("1970-01-01T00:00Z,0", "2099-01-01T00:00Z,3")
    values = read_values()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert values == [0, 1, 2, 3]
    assert peak_bytes < 20e6


def test_failed_import_is_rolled_back(import_rows):
    def raise_after_storing(stage, done, total):
        if stage == "Storing" and done == total:
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        import_rows("2024-01-01T00:00Z,1", progress=raise_after_storing)
    assert not any(model.objects.exists() for model in (Upload, RawChunk, Station, Series, Run))


def test_invalid_file_aborts_import_of_all_files(network, tmp_path):
    valid_file, empty_file = tmp_path / "good.csv", tmp_path / "empty.csv"
    valid_file.write_text("station,variable,time,value\nA,water_level,2024-01-01T00:00Z,1\n")
    empty_file.touch()
    with pytest.raises(FormatError, match=r"empty\.csv"):
        importer.import_files(None, network, [valid_file, empty_file])
    assert not Upload.objects.exists()


def test_station_list_sets_positions_and_empty_cells_keep_stored_fields(import_rows, tmp_path):
    stations = tmp_path / "stations.csv"
    for rows in ("007,Bonn,50.7,7.1,42\n008,Basel,,,", "007,,,,43"):
        stations.write_text(f"station,name,latitude,longitude,elevation\n{rows}")
        import_rows("2024-01-01T00:00Z,1", station_list_path=stations)
    assert [
        (station.name, station.latitude, station.longitude, station.elevation)
        for station in Station.objects.all()
    ] == [
        ("Bonn", 50.7, 7.1, 43),
        ("Basel", None, None, None),
    ]


def test_import_requires_network_administrator(import_rows, network):
    row = "2024-01-01T00:00Z,1"
    with pytest.raises(ForbiddenError):
        import_rows(row, user=create_member(network, Role.APPROVER))
    with pytest.raises(NotFoundError):
        import_rows(
            row,
            user=create_member(configuration.get_or_create_network("Coast"), Role.ADMINISTRATOR),
        )
    assert get_row_counts(import_rows(row, user=create_member(network, Role.ADMINISTRATOR))) == (
        1,
        0,
        0,
        0,
    )


def test_consecutive_imports_share_queued_run(network):
    for hour in range(3):
        import_series(network, [1], [hour])
    assert Run.objects.count() == 1


def test_selection_across_chunks_includes_both_bounds(network):
    series = import_series(network, np.arange(20_000))
    selection = SeriesSelection(get_time_at_hour(8191), get_time_at_hour(16_384))
    [rows] = raw_values.read_raw_rows([series], selection)
    assert rows["values"].tolist() == list(range(8191, 16_385))


batches = st.tuples(  # an import's values by hour, and its `replace` option
    st.dictionaries(st.integers(0, 7), st.sampled_from([1.0, 2.0, 3.0, NAN]), min_size=1),
    st.booleans(),
)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(batches, min_size=1, max_size=5))
def test_any_import_sequence_matches_dictionary_model(network, imports):
    with transaction.atomic():
        expected = {}
        for rows, replace in imports:
            record = make_record(list(rows.values()), list(rows))
            upload = importer.import_records(None, network, [record], replace=replace)
            assert upload.new + upload.repeated + upload.conflicting == len(rows)
            for hour, value in rows.items():
                if expected.setdefault(hour) is None or replace:
                    expected[hour] = expected[hour] if np.isnan(value) else value
        series = Series.objects.get()
        assert (
            dict(zip(read_published_columns(series)["hours"], read_values(), strict=True))
            == expected
        )
        assert series.count == len(expected)
        transaction.set_rollback(True)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(batches, st.booleans()), min_size=2, max_size=4))
def test_withdrawn_imports_do_not_affect_published_values(network, admin_user, imports):
    with transaction.atomic():
        expected = {}
        uploads_to_withdraw = []
        for (rows, replace), is_withdrawn in imports:
            record = make_record(list(rows.values()), list(rows))
            upload = importer.import_records(None, network, [record], replace=replace)
            if is_withdrawn:
                uploads_to_withdraw.append(upload)
                continue
            for hour, value in rows.items():
                if not np.isnan(value) and (hour not in expected or replace):
                    expected[hour] = value
        values_before = read_values()
        time_before = timezone.now()
        for upload in uploads_to_withdraw:
            uploads.withdraw_upload(admin_user, upload)
        series = Series.objects.get()
        published = zip(read_published_columns(series)["hours"], read_values(), strict=True)
        assert {hour: value for hour, value in published if value is not None} == expected
        assert series.count == len(read_values())
        assert read_published_columns(series, as_of=time_before)["value"] == values_before
        transaction.set_rollback(True)


def test_variable_outside_catalogue_keeps_its_unit(network):
    importer.import_records(
        None, network, [dataclasses.replace(make_record([1], variable="turbidity"), unit="NTU")]
    )
    assert Series.objects.get().unit == "NTU"
    with pytest.raises(InvalidRequestError, match="stored in NTU"):
        importer.import_records(
            None, network, [dataclasses.replace(make_record([1], variable="turbidity"), unit="FNU")]
        )


@pytest.mark.parametrize(
    ("name", "unit"), [("Turbidity", "FNU"), ("dissolved_oxygen", "%"), ("battery_voltage", "mV")]
)
def test_series_stored_in_its_own_unit_is_continued_unconverted(network, tmp_path, name, unit):
    stored = dataclasses.replace(make_record([1200], variable=name), unit=unit)
    importer.import_records(None, network, [stored])
    path = tmp_path / "next.csv"
    path.write_text(f"station,time,{name} ({unit})\n{stored.key.station},2026-01-01T00:00Z,1300\n")
    importer.import_files(None, network, [path])
    series = Series.objects.get()
    assert (series.variable, series.unit) == (name, unit)
    assert published_series.read_published_series(series).value.tolist() == [1200, 1300]


def test_new_series_of_stated_unit_variable_accepts_convertible_units(network, tmp_path):
    for hour, column, value in [(1, "BattV (mV)", 12600), (2, "battery_voltage (V)", 12.5)]:
        path = tmp_path / f"{hour}.csv"
        path.write_text(f"station,time,{column}\nA,2026-01-01T0{hour}:00Z,{value}\n")
        importer.import_files(None, network, [path])
    series = Series.objects.get()
    assert (series.variable, series.unit) == ("battery_voltage", "V")
    assert published_series.read_published_series(series).value.tolist() == [12.6, 12.5]
