"""The Python services of a site: the Celery workers, the scheduler and the web server."""

import os
import signal
import socket
import sys
from typing import Any

from qcportal.embedded.managed_process import ManagedProcess
from qcportal.paths import get_home_directory

MAX_DEFAULT_CONCURRENCY = 4
DEFAULT_CONCURRENCY = min(len(os.sched_getaffinity(0)), MAX_DEFAULT_CONCURRENCY)
CELERY_ARGUMENTS = ["celery", "--quiet", "--app=qcportal.celery"]


def _build_python_launch(*arguments: str) -> dict[str, Any]:
    """Return the `Popen` keyword arguments that run `python -m` with `arguments`."""
    # This warning of Celery's concerns the pickle serialiser, which is disabled.
    warning_filter = "ignore:You're running the worker with superuser"
    return {
        "args": [sys.executable, "-W", warning_filter, "-m", *arguments],
        "env": {**os.environ, "QCPORTAL_HOME": str(get_home_directory())},
    }


class Worker(ManagedProcess):
    """The Celery worker for long tasks: imports, model fits and checks."""

    name = "worker"
    queues = "celery,checks"
    is_detached = False
    stop_signal = signal.SIGKILL  # a fit takes minutes, and the next worker resumes the run
    niceness = 10  # the re-check after one review decision must not slow the next decision
    concurrency = max(DEFAULT_CONCURRENCY, 2)  # so that one long fit cannot block all checks

    def prepare_launch(self) -> dict[str, Any]:
        """Return the `Popen` keyword arguments for `celery worker`."""
        return _build_python_launch(
            *CELERY_ARGUMENTS,
            "worker",
            f"--hostname={self.get_node_name(os.getpid())}",
            f"--queues={self.queues}",
            f"--concurrency={self.concurrency}",
            "--without-gossip",
            "--without-heartbeat",
            "--without-mingle",
        )

    def get_node_name(self, pid: object) -> str:
        """Return the Celery node name for `pid`, which may be a glob pattern."""
        return f"{self.name.replace(' ', '-')}-{pid}@{socket.gethostname()}"


class LiveWorker(Worker):
    """The Celery worker that plans runs and assesses new values, separately from long tasks."""

    name = "live worker"
    queues = "live"
    niceness = 0
    concurrency = 2  # so that a single new value never waits for an inbox scan or a lock


class Scheduler(ManagedProcess):
    """Celery beat, which publishes the periodic tasks."""

    name = "scheduler"
    is_detached = False
    stop_signal = signal.SIGKILL

    def prepare_launch(self) -> dict[str, Any]:
        # This scheduler keeps its state in memory, so SIGKILL cannot leave a corrupt file.
        return _build_python_launch(*CELERY_ARGUMENTS, "beat", "--scheduler=celery.beat.Scheduler")


class WebServer(ManagedProcess):
    """Gunicorn, serving on `listener`, which the caller sets before the start."""

    name = "web server"
    is_detached = False
    concurrency = DEFAULT_CONCURRENCY
    listener: socket.socket  # bound by the parent, so that the port stays reserved across restarts

    def prepare_launch(self) -> dict[str, Any]:
        """Return the `Popen` keyword arguments for gunicorn, which inherits `listener`."""
        popen_arguments = _build_python_launch(
            "gunicorn",
            "qcportal.wsgi",
            f"--bind=fd://{self.listener.fileno()}",
            "--preload",
            f"--workers={self.concurrency}",
            "--threads=4",  # with threads, gunicorn's timeout does not abort long requests
            "--worker-tmp-dir=/dev/shm",  # a stalled or full disk must not stop its heartbeat
            "--graceful-timeout=3",
            "--log-level=warning",
            "--no-control-socket",
        )
        return {**popen_arguments, "pass_fds": [self.listener.fileno()]}


def build_background_services() -> list[ManagedProcess]:
    """Return the services that process queued tasks, not yet started."""
    return [LiveWorker(), Worker(), Scheduler()]
