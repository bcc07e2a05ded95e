"""The migration of configuration hashes. The literal hashes were computed by release 0.1.0."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from analytics.core.settings import Settings
from stations.models import InboxFile, Series, Upload
from stations.services import configuration
from stations.services.ingestion import inbox, inbox_files
from stations.services.scheduling import groups
from tests.stations.helpers import import_series

RELEASED_MIGRATION = "0003_kept_history"
SETTINGS = {
    "relatives": 4,
    "excluded": [["A", "B"]],
    "rain": {"day_starts": 7, "radius_km": 50},
    "buoys": {"nets": {"wind_speed": {"width": 16}}},
    "waves": [{"station": "A", "variable": "x", "inputs": [{"station": "B", "variable": "x"}]}],
}
GROUP_HASH = "90dee16bb7aedfb874569efd90fa509aa3ad0574a5e82e870f595bff1e0b8530"
DIRECTORY_HASHES = {
    "River": "e29c180ebc5bd74b",
    "River/logger": "d445eeeb72b9f502",
    "River/other": "d7636099b6ea08e4",
    "Lake": "7190b7015502b5e9",
}


@pytest.fixture
def network(transactional_db):
    network = configuration.get_or_create_network("River")
    network.settings = SETTINGS
    network.save()
    for station in "AB":
        import_series(network, [1], station=station)
    model = network.fitted_models.create(version=1, config_hash=GROUP_HASH, counts={})
    series_ids = list(Series.objects.order_by("pk").values_list("pk", flat=True))
    network.groups.create(
        target_series_ids=series_ids, halo_series_ids=[], config_hash=GROUP_HASH, model=model
    )
    return network


def run_migration():
    """Revert to the schema of 0.1.0 and migrate forwards, which converts the stored hashes."""
    call_command("migrate", "stations", RELEASED_MIGRATION, verbosity=0)
    call_command("migrate", verbosity=0)


@pytest.mark.parametrize("changes", [{}, {"relatives": 5}])
def test_migration_triggers_refit_only_if_settings_changed(network, changes):
    network.settings = SETTINGS | changes
    network.save()
    run_migration()
    assert len(groups.sync_groups(network)) == len(changes)
    group = network.groups.get()
    assert (group.model.config_hash != group.config_hash) == bool(changes)


def test_new_setting_at_default_triggers_no_refit(network, monkeypatch):
    class ExtendedSettings(Settings):
        new_setting: int = 1

    run_migration()
    monkeypatch.setattr("stations.models.network.Settings", ExtendedSettings)
    assert groups.sync_groups(network) == []
    network.settings = SETTINGS | {"new_setting": 2}
    assert len(groups.sync_groups(network)) == 1


@pytest.mark.parametrize(("unit", "new_upload_count"), [("cm", 0), ("mm", 1)])
def test_migration_reimports_inbox_file_only_if_mapping_changed(
    network, settings, tmp_path, unit, new_upload_count
):
    settings.INBOX_DIRECTORY = tmp_path
    columns = {"W": {"role": "value", "variable": "stage", "unit": unit, "station": ""}}
    network.sources.create(name="logger", options={"timezone": "UTC", "columns": columns})
    for directory in DIRECTORY_HASHES:
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.csv").write_text("station,time,W\nA,2024-01-02T00:00Z,1\n")
    for file in inbox_files.iterate_files(tmp_path):
        signature = f"{file.signature} {DIRECTORY_HASHES[file.path.rpartition('/')[0]]}"
        InboxFile.objects.create(path=file.path, signature=signature, scanned_at=timezone.now())
    upload_count = Upload.objects.count()
    run_migration()
    inbox.scan_inbox(timezone.now() + timedelta(minutes=2))
    assert Upload.objects.count() - upload_count == new_upload_count
    assert not inbox.list_quarantined_files(None)
