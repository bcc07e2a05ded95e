"""The Celery app. Its tasks are in stations.tasks."""

import os

from celery import Celery
from kombu import Queue

from stations import task_names

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "qcportal.settings")
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")  # Django's checks would import Dash in workers

app = Celery("qcportal")
app.config_from_object("django.conf:settings", namespace="CELERY")
# Short tasks have their own queue, "live", so that a worker can be reserved for them.
app.conf.task_queues = [Queue(name, routing_key=name) for name in ("celery", "checks", "live")]
app.conf.task_routes = {
    task_names.PROCESS_JOBS: {"queue": "checks"},
    task_names.PROCESS_LIVE_JOBS: {"queue": "live"},
    task_names.RESUME_RUNS: {"queue": "live"},
    task_names.SCAN_INBOX: {"queue": "live"},
    task_names.DETECT_STALE_SERIES: {"queue": "live"},
}
app.autodiscover_tasks()
app.set_default()  # so that the web server's other threads also publish through this app
