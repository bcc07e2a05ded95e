"""Creation of a backup."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from qcportal.backup import dump
from qcportal.backup.archive import verify_backup
from qcportal.backup.dump import create_backup
from qcportal.errors import SiteError
from stations.services import configuration
from tests.stations.helpers import import_series

pytestmark = pytest.mark.usefixtures("transactional_db")


def get_row_counts(manifest):
    return {table.name: table.row_count for table in manifest.tables}


def test_backup_is_snapshot_and_does_not_block_imports(tmp_path):
    network = configuration.get_or_create_network("River")
    import_series(network, [1.0])
    initial_counts = get_row_counts(create_backup(tmp_path / "before.zip"))
    import_started = threading.Event()

    def import_second_series():
        import_series(network, [2.0], station="B")
        connection.close()

    def import_during_backup(stage, completed, total):
        """A progress callback that imports from another connection while the snapshot is open."""
        if not import_started.is_set():
            import_started.set()
            ThreadPoolExecutor().submit(import_second_series).result(60)

    assert (
        get_row_counts(create_backup(tmp_path / "during.zip", import_during_backup))
        == initial_counts
    )
    assert get_row_counts(create_backup(tmp_path / "after.zip"))["stations_series"] == 2


def test_backup_is_owner_only_and_excludes_sessions(tmp_path, admin_client):
    manifest = create_backup(tmp_path / "site.zip")
    assert (tmp_path / "site.zip").stat().st_mode & 0o077 == 0
    assert get_row_counts(manifest)["auth_user"] == 1
    assert "django_session" not in get_row_counts(manifest)


def test_failed_verification_keeps_previous_backup(tmp_path, monkeypatch):
    previous_manifest = create_backup(tmp_path / "site.zip")

    def truncate_and_verify(path):
        os.truncate(path, 900)
        return verify_backup(path)

    monkeypatch.setattr(dump, "verify_backup", truncate_and_verify)
    with pytest.raises(SiteError, match="damaged"):
        create_backup(tmp_path / "site.zip")
    assert [verify_backup(path) for path in tmp_path.iterdir()] == [previous_manifest]


def test_backup_does_not_overwrite_other_file_types(tmp_path):
    (tmp_path / "levels.csv").write_text("1")
    with pytest.raises(SiteError, match="is not a backup"):
        create_backup(tmp_path / "levels.csv")
    assert (tmp_path / "levels.csv").read_text() == "1"
