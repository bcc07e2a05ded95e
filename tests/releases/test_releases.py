"""Compatibility of the current code with the site backup that each release saved."""

import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from django.core.management import call_command
from django.db import DatabaseError, transaction
from django.db.models import F

from qcportal.backup.restore import restore_backup
from qcportal.embedded.bootstrap import apply_migrations
from stations.models import AssessmentChunk, FittedModel, Group, Network, RawChunk
from stations.services import locks
from stations.services.scheduling import groups, runs
from tests.portal import Portal
from tests.releases import downloads, site

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/site.zip"))
assert RELEASES, "python -m tests.releases creates a fixture"


@pytest.fixture(scope="module", params=RELEASES, ids=lambda directory: directory.name)
def release(request, committed_db):
    """The fixture directory of a release, with its backup restored and migrated."""
    restore_backup(request.param / "site.zip")
    apply_migrations()
    yield request.param
    call_command("flush", interactive=False, verbosity=0)


def parse_csv(content):
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)


def is_compatible_download(api_path, actual, expected):
    """Return whether `actual` equals `expected`, ignoring added columns and fields."""
    if "format=csv" in api_path:
        return parse_csv(actual)[parse_csv(expected).columns].equals(parse_csv(expected))
    if "limit=" in api_path:
        rows = (json.loads(content)["results"] for content in (actual, expected))
        return all(
            actual_row | expected_row == actual_row
            for actual_row, expected_row in zip(*rows, strict=True)
        )
    return actual == expected


def test_restored_release_returns_identical_downloads(release):
    expected = downloads.load_saved_downloads(release / "downloads.zip")
    actual = downloads.fetch_downloads(expected)
    assert len(expected) > 20
    assert [
        api_path
        for api_path in expected
        if not is_compatible_download(api_path, actual[api_path], expected[api_path])
    ] == []


def test_backup_round_trip_returns_identical_downloads(release, tmp_path):
    backup_result = Portal(os.environ["QCPORTAL_HOME"]).run_command("backup", tmp_path / "site.zip")
    assert "Wrote and verified" in backup_result.stdout, backup_result.stderr
    new_portal = Portal(tmp_path / "home")
    restore_result = new_portal.run_command("restore", tmp_path / "site.zip")
    assert "6 networks" in restore_result.stdout, restore_result.stderr
    downloads_path = tmp_path / "restored.zip"
    script = f"from tests.releases import downloads; downloads.save_downloads('{downloads_path}')"
    assert new_portal.run_command("manage", "shell", "--no-imports", "-c", script).returncode == 0
    expected = downloads.fetch_downloads(downloads.list_download_paths())
    assert downloads.load_saved_downloads(downloads_path) == expected


def test_restore_enables_append_only_triggers_and_advances_sequences(release):
    with pytest.raises(DatabaseError):
        RawChunk.objects.update(data=b"")
    with transaction.atomic():
        assert Network.objects.create(name="next").pk == Network.objects.count()
        transaction.set_rollback(True)


def test_migration_leaves_every_model_current(release):
    for network in Network.objects.all():
        with locks.lock_network(network):
            assert groups.sync_groups(network) == []
    current_groups = Group.objects.filter(model__config_hash=F("config_hash"))
    assert current_groups.count() == Group.objects.count() > 0


def test_stored_models_reproduce_flags_without_refit(release):
    models = set(FittedModel.objects.all())
    AssessmentChunk.objects.all().delete()
    for network in Network.objects.all():
        with locks.lock_network(network):
            runs.enqueue_run(network)
    site.check_all_networks()
    assert set(FittedModel.objects.all()) == models
    expected = downloads.load_saved_downloads(release / "downloads.zip")
    actual = downloads.fetch_downloads(
        api_path for api_path in expected if "format=csv" in api_path
    )
    expected_flags = pd.concat(parse_csv(expected[api_path]).flag for api_path in actual)
    actual_flags = pd.concat(parse_csv(actual[api_path]).flag for api_path in actual)
    assert (expected_flags == actual_flags).mean() > 0.99  # a later release may change a few flags
