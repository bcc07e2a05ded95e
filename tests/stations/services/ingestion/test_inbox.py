"""Imports from the watched directory."""

import gzip
import os
from datetime import timedelta

import pytest
from django.utils import timezone

from stations.formats.options import ParseOptions
from stations.models import Original, Role, Series, StagedUpload, Upload
from stations.services.ingestion import inbox, staged_uploads
from stations.storage import original_files
from tests.stations.helpers import create_member, read_published_columns

HEADER = "station,variable,time,value\n"


def format_rows(*values, first_hour=0):
    return "".join(
        f"A,stage,2024-01-01T{hour:02}:00Z,{value}\n"
        for hour, value in enumerate(values, first_hour)
    )


@pytest.fixture
def network_directory(network, settings, tmp_path):
    settings.INBOX_DIRECTORY = tmp_path / "inbox"
    (settings.INBOX_DIRECTORY / "River").mkdir(parents=True)
    return settings.INBOX_DIRECTORY / "River"


def scan_inbox(delay_seconds=5):
    """Scan as if `delay_seconds` had passed."""
    inbox.scan_inbox(timezone.now() + timedelta(seconds=delay_seconds))


def read_values():
    return read_published_columns(Series.objects.get())["value"]


def get_quarantine_errors():
    return {inbox_file.path: inbox_file.error for inbox_file in inbox.list_quarantined_files(None)}


def test_files_are_imported_once_after_min_file_age(network_directory):
    (network_directory / "late.csv").write_text(HEADER + format_rows(3, first_hour=2))
    (network_directory / "early.csv.part").write_text(HEADER + format_rows(1, 2))
    scan_inbox(delay_seconds=0)
    assert not Upload.objects.exists()
    scan_inbox()
    (network_directory / "early.csv.part").rename(network_directory / "early.csv")
    (network_directory / "late.csv").write_text(HEADER + format_rows(3, first_hour=2))
    scan_inbox()
    scan_inbox()
    assert (read_values(), Upload.objects.count(), len([*network_directory.iterdir()])) == (
        [1, 2, 3],
        2,
        2,
    )
    (network_directory / "late.csv").write_text(HEADER + format_rows(9, 4, first_hour=2))
    scan_inbox()
    assert (read_values(), Upload.objects.first().conflicting) == ([1, 2, 3, 4], 1)


def test_growing_file_imports_only_new_complete_rows(network_directory):
    text = (
        HEADER
        + format_rows(1, 2, 3)
        + "A,stage,noon,1\n"
        + format_rows(4, 12.75, 6.25, first_hour=3)
    )
    file = network_directory / "logger.dat"
    file.write_text(text[: text.index("75")])
    scan_inbox()
    assert read_values() == [1, 2, 3, 4]
    file.write_text(text[: text.index("25")])
    scan_inbox(delay_seconds=100)  # after `WRITE_TIMEOUT`, the last line counts as complete
    assert read_values() == [1, 2, 3, 4, 12.75, 6]
    file.write_text(text)
    scan_inbox()
    assert read_values() == [1, 2, 3, 4, 12.75, 6.25]
    counts = Upload.objects.order_by("pk").values_list("new", "repeated", "rejected")
    assert list(counts)[:2] == [(4, 0, 1), (2, 0, 0)]
    assert sum(Original.objects.values_list("size", flat=True)) == len(text)


def test_truncated_archive_is_quarantined_until_complete(network_directory):
    archive = gzip.compress((HEADER + format_rows(1, 2)).encode())
    (network_directory / "a.gz").write_bytes(archive[:-12])
    scan_inbox()
    assert (list(get_quarantine_errors()), Upload.objects.count()) == (["River/a.gz"], 0)
    (network_directory / "a.gz").write_bytes(archive)
    scan_inbox()
    assert (read_values(), get_quarantine_errors(), StagedUpload.objects.count()) == ([1, 2], {}, 0)


def test_quarantined_file_is_listed_and_retried_with_new_mapping(
    network_directory, network, client
):
    (network_directory / "Mill").mkdir()
    for value in (1, 2):  # the second file overwrites the first
        (network_directory / "Mill/a.csv").write_text(
            f"time,value\n2024-01-01T0{value}:00Z,{value}\n"
        )
        scan_inbox()
    user = create_member(network, Role.ADMINISTRATOR)
    client.force_login(user)
    assert client.get("/upload/").text.count("no saved mapping called Mill") == 2
    assert len(client.get("/api/v1/uploads/set-aside/").json()["results"]) == 2
    assert not inbox.list_quarantined_files(create_member(network, Role.APPROVER))

    first_upload = StagedUpload.objects.earliest("pk")
    staged_uploads.save_import_options(
        user, first_upload, ParseOptions("A", "stage"), replaces=False
    )
    staged_uploads.enqueue_import(user, first_upload, "Mill")
    staged_uploads.process_staged_upload(first_upload.pk)
    scan_inbox()
    assert (read_values(), get_quarantine_errors()) == ([1, 2], {})


def test_links_pipes_and_files_without_network_are_quarantined_unread(
    network_directory, network, tmp_path, client
):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.csv").write_text(HEADER + format_rows(1))
    (network_directory / "link.csv").symlink_to(tmp_path / "outside/a.csv")
    (network_directory / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(network_directory / "pipe")
    (network_directory.parent / os.fsdecode(b"\xff.csv")).write_text(HEADER + format_rows(1))
    scan_inbox()
    assert {path: error[:12] for path, error in get_quarantine_errors().items()} == {
        "River/link.csv": "Links are no",
        "River/linked": "Links are no",
        "River/pipe": "This is not ",
        "\\xff.csv": "It names no ",
    }
    assert Upload.objects.count() == StagedUpload.objects.count() == 0
    client.force_login(create_member(network, Role.ADMINISTRATOR))
    for inbox_file in inbox.list_quarantined_files(None):
        client.post("/upload/", {"dismiss": inbox_file.pk})
    scan_inbox()
    assert list(get_quarantine_errors()) == ["\\xff.csv"]


def test_full_disk_stores_nothing_and_file_is_retried(network_directory, monkeypatch):
    def raise_disk_full(path):
        raise OSError(28, "No space left on device")

    (network_directory / "a.csv").write_text(HEADER + format_rows(1))
    with monkeypatch.context() as patch:
        patch.setattr(original_files, "store_original", raise_disk_full)
        scan_inbox()
    assert "No space left" in get_quarantine_errors()["River/a.csv"]
    assert not Series.objects.exists()
    scan_inbox()
    assert (read_values(), get_quarantine_errors()) == ([1], {})


def test_quick_scan_skips_large_file(network_directory, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_QUICK_SCAN_FILE_BYTES", 60)
    (network_directory / "large.csv").write_text(HEADER + format_rows(1, 2))
    (network_directory / "small.csv").write_text(HEADER + format_rows(3, first_hour=2))
    assert inbox.scan_inbox(timezone.now() + timedelta(seconds=5), quick=True)
    assert read_values() == [3]
    scan_inbox()
    assert read_values() == [1, 2, 3]
