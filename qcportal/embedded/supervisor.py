"""The supervisor behind `qcportal serve`, which starts all services and restarts any that exits."""

import fcntl
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from subprocess import SubprocessError
from typing import NoReturn

import psutil

from qcportal.disk import is_disk_full_error
from qcportal.embedded import paths
from qcportal.embedded.app_processes import WebServer, build_background_services
from qcportal.embedded.bootstrap import open_site
from qcportal.embedded.file_locks import lock_file
from qcportal.embedded.log_forwarding import LogForwarder
from qcportal.embedded.managed_process import ManagedProcess
from qcportal.errors import SiteError
from qcportal.paths import get_home_directory

STARTUP_POLL_SECONDS = 0.1
SUPERVISION_INTERVAL_SECONDS = 0.5
DISK_FULL_RETRY_SECONDS = 3
HEALTH_TIMEOUT_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Supervisor:
    """The running services of a site."""

    authority: str  # host and port, as in a URL
    services: list[ManagedProcess]

    def wait_until_healthy(self) -> None:
        """Block until /healthz returns 200. Raise `SiteError` if a service exits first."""
        while fetch_health_status(self.authority) != 200:
            for service in self.services:
                service.require_running()
            time.sleep(STARTUP_POLL_SECONDS)

    def supervise_services(self) -> NoReturn:
        """Restart services that exit and forward their log files, until a signal arrives."""
        forwarders = [LogForwarder(service) for service in self.services if service.is_detached]
        while True:
            time.sleep(SUPERVISION_INTERVAL_SECONDS)
            for service in self.services:
                _restart_if_stopped(service)
            for forwarder in forwarders:
                forwarder.forward_new_lines()


def fetch_health_status(authority: str) -> int | None:
    """Return the HTTP status of /healthz at `authority`, or None if there is no response."""
    connection = HTTPConnection(authority, timeout=HEALTH_TIMEOUT_SECONDS)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status
    except OSError, HTTPException:
        return None
    finally:
        connection.close()


@contextmanager
def start_supervisor(host: str, port: int, prepare: Callable[[], None]) -> Iterator[Supervisor]:
    """Start all services, and yield their supervisor once they are healthy.

    `prepare` is called after the migrations, before the web server and the workers start.
    """
    lock_path = paths.get_services_directory() / "serve.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(lock_path, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise SiteError(
                f"Another qcportal is already serving {get_home_directory()}. "
                "Stop it, or set QCPORTAL_HOME to another directory."
            ) from None
        web_server = WebServer()
        web_server.stop_process()  # orphans of a killed supervisor may still hold the port
        web_server.listener = listener = stack.enter_context(create_listening_socket(host, port))
        host_names = _list_host_names(host, listener)
        os.environ["QCPORTAL_HOSTS"] = ",".join([*host_names, os.environ.get("QCPORTAL_HOSTS", "")])
        authority = f"{host_names[0]}:{listener.getsockname()[1]}"
        os.environ["QCPORTAL_URL"] = os.getenv("QCPORTAL_URL") or f"http://{authority}"
        services = stack.enter_context(open_site())
        prepare()
        services += [
            stack.enter_context(service) for service in (web_server, *build_background_services())
        ]
        supervisor = Supervisor(authority, services)
        supervisor.wait_until_healthy()
        yield supervisor


def _restart_if_stopped(service: ManagedProcess) -> None:
    """Restart `service` if it has exited. On a full disk, log that and pause instead of raising."""
    try:
        service.ensure_running()
    except (SiteError, OSError, SubprocessError) as error:
        if not is_disk_full_error(error):
            raise
        logger.error(
            "The disk of %s is full. The %s starts once space is available.",
            get_home_directory(),
            service.name,
        )
        time.sleep(DISK_FULL_RETRY_SECONDS)


def create_listening_socket(host: str, port: int) -> socket.socket:
    """Return a TCP socket listening on `host` and `port`; port 0 selects any free port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise SiteError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another with --port or --host."
        ) from None


def _list_host_names(host: str, listener: socket.socket) -> list[str]:
    """Return the host names under which clients may reach `listener`, the one to display first."""
    names = [host]
    if ip_address(listener.getsockname()[0]).is_unspecified:
        interfaces = psutil.net_if_addrs().values()
        local_addresses = [
            address.address
            for interface in interfaces
            for address in interface
            if address.family == listener.family
        ]
        names = [*local_addresses, socket.gethostname(), socket.getfqdn()]
    return [f"[{name}]" if ":" in name else name for name in names]
