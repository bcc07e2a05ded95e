"""Execution and health check of a single service, for supervision by Docker or systemd."""

import os
import time
from typing import NoReturn

from qcportal.celery import app
from qcportal.embedded.app_processes import LiveWorker, Scheduler, WebServer, Worker
from qcportal.embedded.managed_process import ManagedProcess
from qcportal.embedded.supervisor import create_listening_socket, fetch_health_status
from qcportal.paths import get_heartbeat_path

SERVICE_CLASSES: dict[str, type[ManagedProcess]] = {
    "web": WebServer,
    "worker": Worker,
    "live": LiveWorker,
    "beat": Scheduler,
}
MAX_HEARTBEAT_AGE_SECONDS = 120
PING_TIMEOUT_SECONDS = 10


def exec_service(
    service: ManagedProcess, host: str, port: int, process_count: int | None
) -> NoReturn:
    """Replace this process with `service`, using the same command line as `qcportal serve`."""
    if isinstance(service, WebServer):
        service.listener = create_listening_socket(host, port)
        service.listener.set_inheritable(True)
    if process_count and isinstance(service, WebServer | Worker):
        service.concurrency = process_count
    launch = service.prepare_launch()
    os.nice(service.niceness)
    os.execve(launch["args"][0], launch["args"], launch["env"])


def is_healthy(service: ManagedProcess, host: str, port: int) -> bool:
    """Return whether `service` responds on this machine. `host` and `port` are the web server's."""
    if isinstance(service, WebServer):
        # Any status counts, because the web server stores values even while the workers are down.
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        return fetch_health_status(authority) is not None
    if isinstance(service, Worker):
        replies = app.control.ping(
            pattern=service.get_node_name("*"),
            matcher="glob",
            limit=1,
            timeout=PING_TIMEOUT_SECONDS,
        )
        return bool(replies)
    heartbeat_path = get_heartbeat_path()
    return (
        heartbeat_path.exists()
        and heartbeat_path.stat().st_mtime > time.time() - MAX_HEARTBEAT_AGE_SECONDS
    )
