"""End-to-end tests of `qcportal serve`."""

import os
import signal
import socket
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from tests.portal import Portal, wait_until

SERVICE_NAMES = ("database", "broker", "worker", "live worker", "scheduler", "web server")


def list_service_processes(portal):
    main_processes = [psutil.Process(portal.get_service_pid(service)) for service in SERVICE_NAMES]
    return main_processes + [
        child for parent in main_processes for child in parent.children(recursive=True)
    ]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def fetch_health(portal):
    return requests.get(f"{portal.url}/healthz")


def is_token_accepted(portal, token):
    headers = {"Authorization": f"Token {token}"}
    return requests.get(f"{portal.url}/api/v1/networks/", headers=headers).ok


def can_log_in(portal):
    with requests.Session() as session:
        session.get(f"{portal.url}/login/")
        form = {"username": portal.user, "password": portal.password}
        form["csrfmiddlewaretoken"] = session.cookies["csrftoken"]
        session.post(f"{portal.url}/login/", form, allow_redirects=False)
        return session.get(f"{portal.url}/admin/", allow_redirects=False).status_code == 200


@pytest.fixture(scope="module")
def token(portal):
    return portal.create_token()


def test_server_is_healthy_when_url_is_printed(portal):
    assert fetch_health(portal).json() == {"database": True, "broker": True, "worker": True}


def test_printed_credentials_open_admin(portal):
    assert can_log_in(portal)


def test_server_listens_on_single_loopback_port(portal):
    service_pids = {process.pid for process in list_service_processes(portal)}
    connections = psutil.net_connections("inet")
    listening_addresses = {
        connection.laddr
        for connection in connections
        if connection.pid in service_pids and connection.status == psutil.CONN_LISTEN
    }
    assert listening_addresses == {("127.0.0.1", urlsplit(portal.url).port)}


def test_unknown_host_header_is_rejected(portal):
    assert requests.get(f"{portal.url}/login/", headers={"Host": "x.invalid"}).status_code == 400


def test_secret_key_and_sockets_are_owner_only(portal):
    for name in ("secret_key", "services"):
        assert (portal.home_directory / name).stat().st_mode & 0o077 == 0


def test_second_server_on_same_home_fails_and_first_stays_healthy(portal):
    result = portal.run_command("serve", "--port", 0)
    assert result.returncode == 1
    assert "already serving" in result.stderr
    assert fetch_health(portal).ok


def test_manage_command_uses_running_database(portal):
    assert "[X] 0001_initial" in portal.run_command("manage", "showmigrations", "stations").stdout


def test_port_in_use_fails_with_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = Portal(tmp_path).run_command("serve", "--port", port)
    assert result.returncode == 1
    assert f"port {port}: Address already in use" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("service", ["worker", "live worker"])
def test_health_reports_unresponsive_worker(portal, service):
    worker_pid = portal.get_service_pid(service)
    os.kill(worker_pid, signal.SIGSTOP)
    try:
        response = fetch_health(portal)
    finally:
        os.kill(worker_pid, signal.SIGCONT)
    assert response.status_code == 503
    assert response.json() == {"database": True, "broker": True, "worker": False}


def test_killed_services_are_restarted(portal, token):
    old_pids = {service: portal.get_service_pid(service) for service in SERVICE_NAMES}
    for pid in old_pids.values():
        os.kill(pid, signal.SIGKILL)
    wait_until(
        lambda: all(
            portal.get_service_pid(name) not in (0, old_pids[name]) for name in SERVICE_NAMES
        )
    )
    wait_until(lambda: fetch_health(portal).ok)
    assert is_token_accepted(portal, token)


def assert_clean_shutdown(portal, stop_signal):
    processes = list_service_processes(portal)
    assert portal.stop_server(stop_signal) == 0
    assert not any(map(is_alive, processes))


def test_sigint_stops_all_processes(portal):
    assert_clean_shutdown(portal, signal.SIGINT)


def test_killed_supervisor_restarts_on_same_port_with_data_and_stops_on_sigterm(portal, token):
    if not portal.process:
        portal.start_server()
    database, broker, *attached_processes = (
        psutil.Process(portal.get_service_pid(name)) for name in SERVICE_NAMES
    )
    portal.stop_server(signal.SIGKILL)
    database.kill()  # so the next start must restart the database and adopt the broker
    wait_until(lambda: not any(map(is_alive, attached_processes)))
    portal.start_server(port=urlsplit(portal.url).port)
    assert "Password" not in portal.output
    assert portal.get_service_pid("broker") == broker.pid
    assert is_token_accepted(portal, token)
    assert can_log_in(portal)
    assert_clean_shutdown(portal, signal.SIGTERM)
