"""Celery's broker settings."""

import pytest
from kombu.exceptions import OperationalError

from qcportal.celery import app
from stations import task_names


def test_publish_fails_immediately_if_broker_is_down(tmp_path, monkeypatch):
    monkeypatch.setattr("kombu.utils.functional.sleep", lambda seconds: pytest.fail("kombu slept"))
    connection = app.connection_for_write(f"redis+socket://{tmp_path}/none.sock")
    with pytest.raises(OperationalError):
        app.send_task(task_names.PROCESS_JOBS, connection=connection, retry=False)
