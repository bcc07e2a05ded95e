import pytest
from django.db import IntegrityError, connection, transaction

from stations.models import Decision, Episode, Run, Series
from stations.services.ingestion import importer
from stations.services.review import episode_decisions
from tests.stations.helpers import get_time_at_hour, run_fake_check


@pytest.fixture
def decision(network, reviewer, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("station,variable,time,value\nA,water_level,2024-01-01T00:00Z,99\n")
    importer.import_files(None, network, [file])
    return episode_decisions.accept_episode(reviewer, run_fake_check(Series.objects.get())[0])


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("rawchunk", "data"),
        ("upload", "new"),
        ("uploadfile", "name"),
        ("original", "size"),
        ("decision", "comment"),
    ],
)
def test_append_only_tables_reject_updates_and_deletes(decision, table, column):
    for sql in (
        f"UPDATE stations_{table} SET {column} = {column}",
        f"DELETE FROM stations_{table}",
    ):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            connection.cursor().execute(sql)


def test_constraints_reject_invalid_rows(decision, network, reviewer):
    def create_decision(**fields):
        Decision.objects.create(
            series=decision.series, start=get_time_at_hour(1), count=1, user=reviewer, **fields
        )

    writes_by_constraint = {
        "one_queued_run": lambda: Run.objects.create(network=network),
        "failed_run_has_error": lambda: Run.objects.update(state="failed"),
        "series_limits_are_possible": lambda: Series.objects.update(minimum=2, maximum=1),
        "decided_episode_is_not_cleared": lambda: Episode.objects.update(cleared=True),
        "only_an_undo_undoes": lambda: create_decision(action="undo"),
        "decision_snapshot_is_stored": lambda: create_decision(
            action="accept", end=get_time_at_hour(1)
        ),
        "decision_starts_before_its_end": lambda: create_decision(
            action="reject", end=get_time_at_hour(0)
        ),
    }
    for constraint, write in writes_by_constraint.items():
        with pytest.raises(IntegrityError, match=constraint), transaction.atomic():
            write()
