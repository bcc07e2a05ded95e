"""Starting, sharing and stopping of a `ManagedProcess`."""

import os
import sys

import pytest

from qcportal.embedded.managed_process import ManagedProcess
from qcportal.errors import SiteError
from tests.portal import wait_until


class ScriptProcess(ManagedProcess):
    """A service that runs the Python source `code`."""

    def __init__(self, name, code):
        self.name = name
        self.code = code

    def prepare_launch(self):
        return {"args": [sys.executable, "-c", self.code]}


def test_service_stops_when_last_user_exits():
    first, second = (ScriptProcess("shared", "import time; time.sleep(300)") for _ in range(2))
    first.__enter__()
    with second:
        first.__exit__()
        assert second.is_running()
    assert not second.is_running()


def test_repeated_start_failures_raise_with_log_tail():
    with (
        ScriptProcess("failing", "exit('no space')") as service,
        pytest.raises(SiteError, match="no space"),
    ):
        wait_until(service.ensure_running)


def test_service_ignoring_stop_signal_is_killed():
    code = (
        "import signal, time; signal.signal(15, signal.SIG_IGN); print(flush=True); time.sleep(300)"
    )
    with ScriptProcess("ignores-sigterm", code) as service:
        service.stop_timeout_seconds = 1
        wait_until(service.get_path(".log").read_text)
    assert not service.is_running()


def test_attached_service_shares_parent_session_in_new_process_group():
    """Linux applies niceness only within a session."""
    service = ScriptProcess("attached", "import time; time.sleep(300)")
    service.is_detached = False
    with service:
        pid = int(service.get_path(".pid").read_text())
        assert (os.getsid(pid), os.getpgid(pid)) == (os.getsid(0), pid)
