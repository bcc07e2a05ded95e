"""Restoration of a backup."""

from zipfile import ZipFile

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from qcportal.backup.archive import MANIFEST_FILENAME, verify_backup
from qcportal.backup.dump import create_backup
from qcportal.backup.restore import drop_unused_schema, restore_backup
from qcportal.embedded.bootstrap import apply_migrations
from qcportal.errors import SiteError
from stations.models import Network, RawChunk
from stations.services import configuration
from tests.stations import helpers


@pytest.fixture
def backup_path(transactional_db, tmp_path):
    helpers.import_series(configuration.get_or_create_network("River"), [1.0, 2.0])
    create_backup(tmp_path / "site.zip")
    return tmp_path / "site.zip"


def test_restore_rejects_site_with_data(backup_path):
    configuration.get_or_create_network("Newer")
    with pytest.raises(SiteError, match="already has data"):
        restore_backup(backup_path)
    assert Network.objects.count() == 2


def test_flipped_bit_aborts_restore_without_changes(backup_path):
    with ZipFile(backup_path) as archive:
        chunk_member = archive.getinfo(RawChunk._meta.db_table)
    content = bytearray(backup_path.read_bytes())
    content[chunk_member.header_offset + 150] ^= 1
    backup_path.write_bytes(content)
    call_command("flush", interactive=False, verbosity=0)
    User.objects.create(username="admin")
    with pytest.raises(SiteError, match="damaged"):
        restore_backup(backup_path)
    assert (User.objects.get().username, Network.objects.count()) == ("admin", 0)


def test_restore_rejects_backup_from_newer_release(backup_path, tmp_path):
    manifest = verify_backup(backup_path)
    manifest.migrations.append(("stations", "0999_future"))
    with ZipFile(tmp_path / "newer.zip", "w") as archive:
        archive.writestr(MANIFEST_FILENAME, manifest.model_dump_json())
    with pytest.raises(SiteError, match=r"newer release \(0999_future\)"):
        restore_backup(tmp_path / "newer.zip")


def test_backup_at_first_migration_is_restored_and_migrated(transactional_db, tmp_path, request):
    request.addfinalizer(apply_migrations)
    with transaction.atomic():
        drop_unused_schema()
    historical_apps = MigrationExecutor(connection).migrate([("stations", "0001_initial")]).apps
    historical_apps.get_model("stations", "Network").objects.create(name="Old")
    assert max(create_backup(tmp_path / "old.zip").migrations) == ("stations", "0001_initial")
    connection.cursor().execute("TRUNCATE stations_network CASCADE")
    restore_backup(tmp_path / "old.zip")
    apply_migrations()
    series = helpers.import_series(Network.objects.get(name="Old"), [1.0])
    assert helpers.read_published_columns(series)["raw"] == [1]
