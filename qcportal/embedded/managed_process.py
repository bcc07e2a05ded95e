"""A background service that runs for as long as any command of the same site uses it."""

import fcntl
import logging
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psutil
from celery.platforms import set_pdeathsig  # type: ignore[attr-defined]

from qcportal.embedded import paths
from qcportal.embedded.file_locks import is_file_locked, lock_file
from qcportal.errors import SiteError

MAX_FAILED_STARTS = 3  # consecutive
MIN_UPTIME_SECONDS = 60  # an earlier exit with an error status counts as a failed start
MAX_QUOTED_LOG_LINES = 10
READY_POLL_SECONDS = 0.05
STOP_POLL_SECONDS = 0.02
STDERR_DESCRIPTOR = 2

logger = logging.getLogger(__name__)


class ManagedProcess(ABC):
    """A context manager: the first command to enter starts the service, the last to exit stops it.

    The shared state is in three file locks, so it stays correct after SIGKILL of any process:

    - `NAME.users`: a shared lock held by every command that has entered.
    - `NAME.pid`: inherited by every process of the service; it contains the main process's ID.
    - `NAME.turn`: a mutex held while one command starts or stops the service.
    """

    name: str
    # A detached service may outlive its parent, so it logs to a file, not the parent's stderr.
    is_detached = True
    stop_signal = signal.SIGTERM
    stop_timeout_seconds = 10.0  # between `stop_signal` and SIGKILL
    niceness = 0
    _child: subprocess.Popen[bytes] | None = None
    _failed_start_count = 0

    @abstractmethod
    def prepare_launch(self) -> dict[str, Any]:
        """Prepare the service's files for a start, and return the keyword arguments for `Popen`."""

    def is_ready(self) -> bool:
        """Return whether the services that depend on this one can start."""
        return True

    def get_path(self, suffix: str = "") -> Path:
        """Return the service's working directory, or the file with `suffix` next to it."""
        return paths.get_services_directory() / f"{self.name}{suffix}"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.callback(self._stop_if_unused)
            stack.enter_context(lock_file(self.get_path(".users"), fcntl.LOCK_SH))
            self.ensure_running()
            while not self.is_ready():
                self.require_running()
                time.sleep(READY_POLL_SECONDS)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._exit_stack.close()

    def ensure_running(self) -> None:
        """Start the service unless it is running.

        This does not wait for readiness, so that a slow start does not block the supervision of
        other services.
        """
        with lock_file(self.get_path(".turn")):
            if not self.is_running():
                if self._child:
                    self._record_exit(self._child.poll() or 0)
                self.stop_process()
                self._spawn_process(**self.prepare_launch())

    def is_running(self) -> bool:
        """Return whether the service's main process is alive, whichever command started it."""
        if self._child:
            self._child.poll()  # reaps the child if it has exited
        pid = self._read_pid()
        try:
            return pid is not None and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def require_running(self) -> None:
        """Raise `SiteError`, quoting the end of the log, unless the service is running."""
        if not self.is_running():
            raise self._build_start_error()

    def stop_process(self) -> None:
        """Stop the service, including any orphans left by a killed main process."""
        if (pid := self._read_pid()) is None:
            return
        if self.is_running():
            with suppress(ProcessLookupError):
                os.kill(pid, self.stop_signal)
            _wait_until(lambda: not self.is_running(), self.stop_timeout_seconds)
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        if not _wait_until(lambda: self._read_pid() is None, self.stop_timeout_seconds):
            raise SiteError(f"Processes of the {self.name} (started as {pid}) do not exit.")

    def _record_exit(self, exit_status: int) -> None:
        """Log the exit, or raise after `MAX_FAILED_STARTS`. Exits by signal do not count."""
        is_early = time.monotonic() < self._start_time + MIN_UPTIME_SECONDS
        if exit_status > 0 and is_early:
            self._failed_start_count += 1
        else:
            self._failed_start_count = 0
        if self._failed_start_count == MAX_FAILED_STARTS:
            # Reset the state, because the caller may retry.
            self._failed_start_count = 0
            self._child = None
            raise self._build_start_error()
        logger.warning("The %s stopped; starting it again.", self.name)

    def _build_start_error(self) -> SiteError:
        log_path = self.get_path(".log")
        lines = log_path.read_text(errors="replace").splitlines() if log_path.exists() else []
        last_lines = lines[-MAX_QUOTED_LOG_LINES:]
        return SiteError("\n".join([f"The {self.name} does not start.", *last_lines]))

    def _spawn_process(self, pass_fds: Sequence[int] = (), **popen_arguments: Any) -> None:
        self.get_path().mkdir(exist_ok=True)
        self._start_time = time.monotonic()
        with lock_file(self.get_path(".pid")) as pid_file, ExitStack() as stack:
            pid_file.truncate(0)

            def initialise_child() -> None:
                # The child writes its own ID, because the parent may be killed at any time.
                os.write(pid_file.fileno(), b"%d" % os.getpid())
                os.nice(self.niceness)
                if not self.is_detached:
                    set_pdeathsig("SIGKILL")

            output = (
                stack.enter_context(self.get_path(".log").open("a"))
                if self.is_detached
                else STDERR_DESCRIPTOR
            )
            self._child = subprocess.Popen(
                **popen_arguments,
                cwd=self.get_path(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[pid_file.fileno(), *pass_fds],
                # A separate process group makes Ctrl-C reach only the parent, which stops the
                # services in order. Linux applies niceness only within a session, so services
                # that are not detached stay in the parent's session.
                start_new_session=self.is_detached,
                process_group=None if self.is_detached else 0,
                preexec_fn=initialise_child,
            )

    def _stop_if_unused(self) -> None:
        with lock_file(self.get_path(".turn")):
            if not is_file_locked(self.get_path(".users")):
                self.stop_process()

    def _read_pid(self) -> int | None:
        """Return the main process's ID, or None if no process of the service is alive."""
        path = self.get_path(".pid")
        if not is_file_locked(path):
            return None
        text = path.read_text()
        return int(text) if text else None


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    """Poll `condition`, and return whether it became true before the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(STOP_POLL_SECONDS)
    return True
