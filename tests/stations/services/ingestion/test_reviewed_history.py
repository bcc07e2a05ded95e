"""Imports of reviewed history, and imports that overlap an approved period."""

import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from stations.formats.options import ParseOptions
from stations.formats.writers import WRITERS
from stations.models import Action, Decision, HeldChunk, RawChunk, Role, Series, Upload
from stations.services import configuration, tokens
from stations.services.approval import calendar
from stations.services.errors import ConflictError, ForbiddenError, PeriodLockedError
from stations.services.ingestion import held_values, importer, uploads
from stations.services.publication import export_tables
from stations.services.review import range_decisions
from stations.storage.selection import ALL_ROWS, SeriesSelection
from tests.stations.helpers import (
    approve_hours,
    create_member,
    get_time_at_hour,
    import_series,
    read_published_columns,
    reopen_hours,
    run_fake_check,
)

HEADER = "station,variable,time,value,corrected,qualifier,approved\n"
ROWS = {  # by hour: value, corrected, qualifier, approved
    0: "1,1,,yes",
    1: "99,1.5,ice,yes",
    2: '99,,"5,ice",yes',
    3: "-9999,2,estimated,",
    4: ",-9999,,",
    7: "70,70,,",
}
COLUMNS = ["time", "value", "raw", "origin", "approved", "qualifier", "flag"]


def format_history(rows):
    lines = (f"A,water_level,2024-01-01T{hour:02}:00Z,{row}\n" for hour, row in rows.items())
    return (HEADER + "".join(lines)).encode()


@pytest.fixture
def import_history(network, tmp_path):
    """A function that imports bytes as reviewed history, and returns the upload."""

    def import_content(content, network=network, user=None, replace=False):
        file = tmp_path / "history"
        file.write_bytes(content)
        options = ParseOptions(reviewed=True)
        return importer.import_files(user, network, [file], options, replace=replace).upload

    return import_content


def export_table(network, **options):
    series = list(Series.objects.filter(station__network=network))
    return next(
        export_tables.build_export_tables(
            None, series, export_tables.ExportOptions(ALL_ROWS, **options)
        )
    )


def test_history_is_published_unchanged_and_opens_no_episodes(import_history, network):
    import_history(format_history(ROWS))
    assert export_table(network).select(
        ["origin", "approved", "qualifier", "flag"]
    ).to_pydict() == {
        "origin": ["measured", "corrected", "corrected", "filled", "measured", "measured"],
        "approved": [True, True, True, False, False, False],
        "qualifier": ["", "ice", "5,ice", "estimated", "", ""],
        "flag": [1, 1, 9, 1, 9, 1],
    }
    series = Series.objects.get()
    assert read_published_columns(series)["raw"] == [1, 99, 99, None, None, 70]
    assert read_published_columns(series)["value"] == [1, 1.5, None, 2, None, 70]
    assert run_fake_check(series) == []
    [day] = export_table(network, aggregation_period="day").to_pylist()
    assert (day["approved"], day["qualifier"]) == (False, "5,estimated,ice")

    stored_counts = Decision.objects.count(), RawChunk.objects.count(), series.approvals.count()
    reimported = import_history(format_history(ROWS))
    assert (reimported.new, reimported.repeated, reimported.held) == (0, 6, 0)
    assert stored_counts == (
        Decision.objects.count(),
        RawChunk.objects.count(),
        series.approvals.count(),
    )
    import_series(network, [80], [4])
    assert [episode.start for episode in run_fake_check(series)] == [get_time_at_hour(4)]


@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx", "nc", "xml", "zrx"])
def test_export_round_trips_to_another_network(import_history, network, extension):
    import_history(format_history(ROWS | {8: "3,3,ice jam,"} if extension != "parquet" else ROWS))
    series = import_series(network, [90, 4], [9, 10])
    run_fake_check(series)
    approve_hours(series, 9, 9)
    other_network = configuration.get_or_create_network("Copy")
    import_history(b"".join(WRITERS[extension]([export_table(network)])), other_network)
    run_fake_check(Series.objects.get(station__network=other_network))
    original, copy = export_table(network), export_table(other_network)
    assert 3 in original["flag"].to_pylist()
    column_names = [
        name for name in COLUMNS if extension not in ("xml", "zrx") or name not in ("raw", "origin")
    ]
    assert copy.select(column_names).to_pandas().equals(original.select(column_names).to_pandas())
    assert extension in ("xml", "zrx") or copy.column_names == original.column_names


def test_file_without_raw_column_corrects_stored_raw_values(import_history, network):
    series = import_series(network, [1, 99])
    rows = "station,variable,time,value\nA,stage,2024-01-01T01:00Z,2\nA,stage,2024-01-01T02:00Z,3\n"
    assert import_history(rows.encode()).conflicting == 0
    assert read_published_columns(series)["raw"] == [1, 99, 3]
    assert read_published_columns(series)["value"] == [1, 2, 3]


def test_history_overrides_decision_only_with_replace(import_history, network, reviewer):
    series = import_series(network, [1])
    range_decisions.apply_edit(
        reviewer,
        series,
        range_decisions.RangeEdit(Action.SET, get_time_at_hour(0), get_time_at_hour(0), values=[5]),
    )
    upload = import_history(format_history({0: "1,2,,yes"}))
    assert "2.0 conflicts with the decided 5.0" in upload.problems[0]
    assert (read_published_columns(series)["value"], series.approvals.count()) == ([5], 0)
    import_history(format_history({0: "1,2,,"}), replace=True)
    assert read_published_columns(series)["value"] == [2]


def test_history_can_be_withdrawn_after_reopening(import_history, network, reviewer):
    with pytest.raises(ForbiddenError):
        import_history(format_history(ROWS), user=reviewer)
    upload = import_history(format_history(ROWS))
    administrator = create_member(network, Role.ADMINISTRATOR)
    with pytest.raises(PeriodLockedError):
        uploads.withdraw_upload(administrator, upload)
    reopen_hours(Series.objects.get(), 0, 2)
    uploads.withdraw_upload(administrator, upload)
    assert len(export_table(network)) == 0
    assert not Decision.objects.filter_active().exists()


def test_changed_corrections_for_approved_period_are_held(import_history):
    import_history(format_history(ROWS))
    assert import_history(format_history(ROWS | {1: "99,1.7,ice,yes"}), replace=True).held == 1
    series = Series.objects.get()
    assert read_published_columns(series)["value"][1] == 1.5
    reopen_hours(series, 0, 2)
    assert read_published_columns(series)["value"][1] == 1.7


@pytest.fixture
def approved_series(network):
    series = import_series(network, [1, 2, 4], [0, 1, 3])
    run_fake_check(series)
    approve_hours(series, 0, 3)
    return series


def test_late_values_are_held_and_reported_until_period_is_reopened(approved_series, network):
    user = create_member(network, Role.ADMINISTRATOR)
    api = Client(headers={"Authorization": f"Token {tokens.issue_token(user)}"})
    rows = "".join(
        f"A,stage,2024-01-01T0{hour}:00Z,{value}\n" for hour, value in enumerate([1, 7, 3, 4, 5])
    )
    file = SimpleUploadedFile("late.csv", f"station,variable,time,value\n{rows}".encode())
    report = api.post(
        "/api/v1/uploads/", {"network": "River", "files": file, "replace": True}
    ).json()
    assert [report[name] for name in ("new", "repeated", "conflicting", "held")] == [1, 2, 0, 2]
    assert read_published_columns(approved_series)["value"] == [1, 2, None, 4, 5]
    assert api.get(f"/api/v1/uploads/{report['id']}/held/").getvalue().split()[1:] == [
        b"A,water_level,,2024-01-01T01:00:00Z,7,2",
        b"A,water_level,,2024-01-01T02:00:00Z,3,",
    ]
    api.force_login(user)
    assert "2 rows lie in an approved period" in api.get(f"/upload/{report['id']}/").text

    time_before = timezone.now()
    reopen_hours(approved_series, 2, 2)
    assert read_published_columns(approved_series)["value"] == [1, 2, 3, 4, 5]
    assert held_values.count_held_rows([approved_series]) == {approved_series.pk: 1}
    assert read_published_columns(approved_series, as_of=time_before)["value"] == [1, 2, 4, 5]
    reopen_hours(approved_series, 0, 3)
    assert read_published_columns(approved_series)["value"] == [1, 7, 3, 4, 5]
    assert not HeldChunk.objects.exists()
    uploads.withdraw_upload(user, Upload.objects.get(pk=report["id"]))
    assert [value for value in read_published_columns(approved_series)["value"] if value] == [
        1,
        2,
        4,
    ]


def test_held_values_of_withdrawn_upload_are_never_released(approved_series, network):
    import_series(network, [3], [2])
    selection = SeriesSelection(get_time_at_hour(2), get_time_at_hour(2))
    assert held_values.read_held_rows(approved_series, selection)["values"].tolist() == [3]
    uploads.withdraw_upload(create_member(network, Role.ADMINISTRATOR), network.uploads.first())
    reopen_hours(approved_series, 0, 3)
    assert read_published_columns(approved_series)["value"] == [1, 2, None, 4]


def test_history_is_imported_through_rest_api(network):
    token = tokens.issue_token(create_member(network, Role.ADMINISTRATOR))
    api = Client(headers={"Authorization": f"Token {token}"})
    fields = {"network": "River", "files": io.BytesIO(format_history(ROWS))}
    assert "'corrected' are left out" in api.post("/api/v1/uploads/", fields).json()["notes"][0]
    fields["files"].seek(0)
    api.post("/api/v1/uploads/", fields | {"reviewed": "true"})
    rows = json.loads(api.get("/api/v1/series/values/?network=River").getvalue())["results"]
    assert [rows[1][name] for name in COLUMNS[1:6]] == [1.5, 99, "corrected", True, "ice"]
    zrxp = api.get("/api/v1/series/values/?network=River&format=zrx").getvalue()
    assert b'20240101010000 1.5 40 "approved corrected qualifier:ice' in zrxp


def test_last_held_replacement_wins_even_if_equal_to_stored_value(approved_series, network):
    for value in (5, 1):
        import_series(network, [value], replace=True)
    reopen_hours(approved_series, 0, 3)
    assert read_published_columns(approved_series)["value"][0] == 1


def test_review_start_excludes_older_episodes_from_queue(network):
    series = import_series(network, [99, *[1] * 30, 99])
    configuration.set_review_start(None, network, get_time_at_hour(24).date())
    assert [episode.start for episode in run_fake_check(series)] == [get_time_at_hour(31)]
    assert series.episodes.count() == 2


def test_chain_history_is_imported_per_depth_and_conflicting_rows_are_reported(
    import_history, network
):
    rows = ["00:00Z,2,5,6,ice", "00:00Z,4,5,5,", "01:00Z,2,5,7,", "01:00Z,2,5,8,", "01:00Z,4,5,,"]
    lines = "".join(f"C,water_temperature,2024-01-01T{row}\n" for row in rows)
    upload = import_history(
        f"station,variable,time,depth,value,corrected,qualifier\n{lines}".encode()
    )
    assert "01:00:00Z: its rows give different" in upload.problems[0]
    table = export_table(network)
    assert table["value"].to_numpy()[:3].tolist() == [6, 5, 5]
    assert table["qualifier"].to_pylist() == ["ice", "", "", ""]
    assert table["flag"].to_pylist() == [1, 1, 2, 9]


@pytest.mark.parametrize(("action", "stored_value"), [("set", None), ("keep", 5), ("offset", 4)])
def test_reviewed_value_is_published_when_its_raw_value_overrides_decision(
    import_history, network, reviewer, action, stored_value
):
    series = import_series(network, [stored_value])
    range_decisions.apply_edit(
        reviewer,
        series,
        range_decisions.RangeEdit(
            action, get_time_at_hour(0), get_time_at_hour(0), offset=1, values=[5]
        ),
    )
    import_history(format_history({0: "99,5,,"}), replace=stored_value is not None)
    assert read_published_columns(series)["raw"] == [99]
    assert read_published_columns(series)["value"] == [5]


def test_stored_value_absent_from_history_is_neither_approved_nor_passed(import_history, network):
    series = import_series(network, [1, 99, 3, 4], [0, 1, 2, 4])
    import_history(format_history({0: "1,1,,yes", 2: "3,3,,yes", 4: "4,4,,yes"}))
    assert [episode.start for episode in run_fake_check(series)] == [get_time_at_hour(1)]
    assert export_table(network)["approved"].to_pylist() == [True, False, True, True, True]
    assert read_published_columns(series)["flag"][1] == 3


@pytest.mark.parametrize(
    "content",
    [format_history({0: "99,1,ice,"}), b"station,time,stage (m)\nA,2024-01-01T00:00Z,1\n"],
)
def test_history_cannot_be_withdrawn_while_later_import_depends_on_it(
    import_history, network, content
):
    first, second = import_history(content), import_history(content)
    administrator = create_member(network, Role.ADMINISTRATOR)
    series = Series.objects.get()
    with pytest.raises(ConflictError, match=f"history of {second} depends on"):
        uploads.withdraw_upload(administrator, first)
    uploads.withdraw_upload(administrator, second)
    assert read_published_columns(series)["value"] == [1]
    uploads.withdraw_upload(administrator, first)
    assert read_published_columns(series)["value"] == []


def test_imported_approvals_do_not_lock_time_zone(import_history, network):
    import_history(format_history(ROWS))
    network.timezone = "+01:00"
    configuration.save_network(None, network)
    assert configuration.get_or_create_network("River").timezone == "+01:00"


@pytest.mark.parametrize(("variable", "first_hour"), [("water_level", 0), ("rainfall", 1)])
def test_calendar_shows_fully_approved_imported_days(import_history, network, variable, first_hour):
    lines = (
        f"A,{variable},{get_time_at_hour(first_hour + hour).isoformat()},1,1,,{24 <= hour < 71}\n"
        for hour in range(96)
    )
    import_history((HEADER + "".join(lines)).encode())
    series = Series.objects.get()
    run_fake_check(series)
    [cells] = calendar.build_calendar(
        None, [series.station], get_time_at_hour(0).date(), get_time_at_hour(72).date(), "day"
    ).values()
    assert [cell.state for cell in cells] == ["reviewed", "approved", "reviewed", "reviewed"]
    assert [cell.is_partly_approved for cell in cells] == [False, False, True, False]
