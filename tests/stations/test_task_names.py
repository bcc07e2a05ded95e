"""Celery task names must stay registered, because queued messages outlive an upgrade."""

from django.conf import settings

from qcportal.celery import app
from stations import tasks

RELEASED_NAMES = (
    "work",
    "work_live",
    "import_draft",
    "scan_inbox",
    "import_inbox",
    "resume_runs",
    "refit_old_models",
    "compact_changes",
    "notice_silence",
    "send_digests",
)


def test_released_routed_and_scheduled_task_names_are_registered():
    scheduled_names = {entry["task"] for entry in settings.CELERY_BEAT_SCHEDULE.values()}
    released_names = {"stations.tasks." + name for name in RELEASED_NAMES}
    registered_names = {
        name for name, task in app.tasks.items() if task.__module__ == tasks.__name__
    }
    assert {*released_names, *scheduled_names, *app.conf.task_routes} <= registered_names
