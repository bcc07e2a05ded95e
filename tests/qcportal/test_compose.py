"""Tests of docker-compose.yml without Docker: its commands run as local processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from qcportal.embedded import postgres
from qcportal.embedded.binaries import ensure_packages_installed, get_binary_path
from tests.portal import ApiClient, Portal, wait_until

ROOT = Path(__file__).parents[2]
SECRETS = {
    "DATABASE_PASSWORD": "any/text@will:do",
    "BROKER_PASSWORD": "b7" * 16,
    "QCPORTAL_SECRET_KEY": "0123456789" * 6,
}
APP_SERVICES = ["web", "worker", "live", "beat"]


def run_compose_config(**variables):
    """Run `docker-compose config` with only `variables` in its environment."""
    prefix = ensure_packages_installed("docker-compose5", ["docker-compose 5.*"])
    executable = prefix / "bin" / "docker-compose"
    command = [executable, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, text=True, capture_output=True)


@pytest.fixture(scope="module")
def services():
    """The resolved service definitions, by name."""
    result = run_compose_config(**SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("secret", SECRETS)
def test_secret_has_no_default(secret):
    result = run_compose_config(**SECRETS | {secret: ""})
    assert result.returncode
    assert secret in result.stderr


def test_only_web_port_is_published_and_on_loopback(services):
    ports = [
        (name, port["host_ip"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert ports == [("web", "127.0.0.1")]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LocalStack(ExitStack):
    """The Compose services, with loopback ports for host names and directories for volumes."""

    def __init__(self, services, directory):
        super().__init__()
        self.services = services
        self.directory = directory
        self.ports = {name: find_free_port() for name in ("database", "broker", "web")}

    def build_environment(self, name):
        """Return the environment of service `name`, with local ports and paths substituted."""
        variables = {
            key: value for key, value in self.services[name]["environment"].items() if value
        }
        for host, port in self.ports.items():
            variables = {
                key: value.replace(f"@{host}/", f"@127.0.0.1:{port}/")
                for key, value in variables.items()
            }
        python_directory = Path(sys.executable).parent
        return variables | {
            "PATH": f"{python_directory}:{get_binary_path('postgres').parent}:{os.defpath}",
            "QCPORTAL_HOME": str(self.directory / name),
            "QCPORTAL_INBOX": str(self.directory / "inbox"),
            "PGPORT": str(self.ports["database"]),
        }

    def start_service(self, name, *extra_arguments, **popen_options):
        command = [*self.services[name]["command"], *map(str, extra_arguments)]
        process = self.enter_context(
            subprocess.Popen(command, env=self.build_environment(name), **popen_options)
        )
        self.callback(process.terminate)
        return process

    def start_database(self):
        """Initialise a cluster as the image's entry point does, and run the service's command."""
        variables = self.build_environment("database")
        data_directory = self.directory / "database"
        data_directory.mkdir(mode=0o700)
        if user_arguments := postgres.get_postgres_user_arguments():
            os.chown(data_directory, user_arguments["user"], user_arguments["group"])
        popen_options = {"cwd": data_directory, **user_arguments}
        user = variables["POSTGRES_USER"]
        initdb = f"initdb -D {postgres.CWD_PATH} -U {user} --auth=scram-sha-256 -E UTF8 --no-sync"
        script = (
            f'{initdb} --pwfile=<(echo "$POSTGRES_PASSWORD") && '
            f"postgres --single -D {postgres.CWD_PATH} postgres <<< 'CREATE DATABASE {user}'"
        )
        subprocess.run(["bash", "-c", script], env=variables, check=True, **popen_options)
        self.start_service(
            "database", "-D", postgres.CWD_PATH, "-h", "127.0.0.1", "-k", "", **popen_options
        )

    def is_healthy(self, name):
        _, command, *arguments = self.services[name]["healthcheck"]["test"]
        if name == "broker":
            arguments = ["-p", str(self.ports["broker"]), *arguments]
        elif name == "web":
            arguments += ["--port", str(self.ports["web"])]
        return subprocess.call([command, *arguments], env=self.build_environment(name)) == 0


def test_compose_commands_start_site_that_imports_checks_and_backs_up(services, tmp_path):
    with LocalStack(services, tmp_path) as stack:
        stack.start_database()
        stack.start_service(
            "broker", "--bind", "127.0.0.1", "--port", stack.ports["broker"], cwd=tmp_path
        )
        wait_until(lambda: stack.is_healthy("database") and stack.is_healthy("broker"))
        assert not stack.is_healthy("beat")
        assert stack.start_service("migrate").wait() == 0
        stack.start_service("web", "--host", "127.0.0.1", "--port", stack.ports["web"])
        for name in ("worker", "live", "beat"):
            stack.start_service(name)

        portal = Portal(tmp_path / "commands", **stack.build_environment("migrate"))
        portal.url = f"http://127.0.0.1:{stack.ports['web']}"
        (tmp_path / "a.csv").write_text("station,time,water_level (m)\nA,2024-01-01T00:00Z,1.5")
        assert portal.run_command("import", tmp_path / "a.csv", "--network", "n").returncode == 0
        api = ApiClient(portal.url, portal.create_token("ada", "--admin"))
        wait_until(portal.is_healthy)
        wait_until(lambda: {run["state"] for run in api.fetch_all_rows("runs/")} == {"done"})
        for name in APP_SERVICES:
            wait_until(lambda name=name: stack.is_healthy(name))
        assert "1 network, 1 series" in portal.run_command("backup", tmp_path).stdout
