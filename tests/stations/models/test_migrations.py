from datetime import UTC, datetime

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from stations.models import CheckRequest, Group, InboxFile, RequestKind, StagedUpload

RELEASED_MIGRATION = ("stations", "0003_kept_history")
TIME = datetime(2024, 1, 1, tzinfo=UTC)


def test_renamed_tables_and_columns_keep_their_rows(transactional_db):
    call_command("migrate", *RELEASED_MIGRATION, verbosity=0)
    try:
        apps = MigrationExecutor(connection).loader.project_state(RELEASED_MIGRATION).apps
        network = apps.get_model("stations", "Network").objects.create(name="Old")
        old_upload = network.drafts.create(ordered=True)
        old_upload.files.create(name="levels.csv", content=b"rows")
        network.arrivals.create(path="Old/levels.csv", looked=TIME, draft=old_upload)
        network.groups.create(own=[1, 2], borrowed=[3], horizon=TIME)
        apps.get_model("stations", "Request").objects.create(network=network, need="fit")
    finally:
        call_command("migrate", verbosity=0)

    staged_upload = InboxFile.objects.get(scanned_at=TIME).staged_upload
    assert staged_upload.is_queued
    assert staged_upload.files.get().content == b"rows"
    group = Group.objects.get(live_start=TIME)
    assert (group.target_series_ids, group.halo_series_ids) == ([1, 2], [3])
    assert CheckRequest.objects.get().kind == RequestKind.FIT
    assert StagedUpload.objects.create(network_id=network.pk).pk > old_upload.pk
