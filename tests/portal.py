"""Test drivers for a site: its `qcportal` command and its REST API."""

import os
import re
import signal
import subprocess
import sys
import time

import requests

TIMEOUT_SECONDS = 300  # only ends a hung test; it is no performance requirement


def wait_until(condition):
    """Poll `condition` and return its first truthy result. Fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"the condition is still false after {TIMEOUT_SECONDS} s"
        )
        time.sleep(0.1)
    return result


class ApiClient:
    """A token-authenticated client of a running site's REST API."""

    def __init__(self, url, token):
        self.url = f"{url}/api/v1/"
        self.headers = {"Authorization": f"Token {token}"}

    def request(self, method, path, **options):
        return requests.request(
            method, self.url + path, headers=self.headers, timeout=TIMEOUT_SECONDS, **options
        )

    def get(self, path):
        """Return the response to a GET request, asserting that it succeeded."""
        response = self.request("GET", path)
        assert response.ok, response.text
        return response

    def fetch_all_rows(self, path):
        """Return the results of all pages of the list at `path`."""
        page = self.get(path).json()
        if not page["next"]:
            return page["results"]
        return page["results"] + self.fetch_all_rows(page["next"][len(self.url) :])

    def has_pending_runs(self):
        return any(self.fetch_all_rows(f"runs/?state={state}") for state in ("queued", "running"))


class Portal:
    """Runs `qcportal` commands on the site in `home_directory`, and terminates them on exit."""

    def __init__(self, home_directory, **environment):
        self.home_directory = home_directory
        self.environment = {**os.environ, "QCPORTAL_HOME": str(home_directory), **environment}
        self.command_prefix = []  # a wrapper command, such as nsenter
        self.process = None  # the server
        self.child_processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self.child_processes:
            with process:
                process.terminate()

    def spawn_command(self, *arguments, **popen_options):
        """Start `qcportal` with `arguments`, and return its `Popen`."""
        command = [*self.command_prefix, sys.executable, "-m", "qcportal", *map(str, arguments)]
        self.child_processes.append(
            subprocess.Popen(command, env=self.environment, text=True, **popen_options)
        )
        return self.child_processes[-1]

    def run_command(self, *arguments):
        """Run `qcportal` with `arguments`, and return a `CompletedProcess` with its output."""
        with self.spawn_command(
            *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.terminate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def create_token(self, user="tester", *options):
        result = self.run_command("token", user, *options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def start_server(self, command="serve", port=0, **popen_options):
        """Start the server and wait until it is ready.

        Set `url` and `output`, and on a site's first start also `user` and `password`.
        """
        self.process = self.spawn_command(
            command, "--port", port, stdout=subprocess.PIPE, **popen_options
        )
        self.output = ""
        while "Ctrl-C" not in self.output:
            line = self.process.stdout.readline()
            assert line, f"the server exited after printing: {self.output}"
            self.output += line
        self.url = re.search(r"(http://\S+)/", self.output)[1]
        if credentials := re.search(r"User: +(\S+)\n *Password: +(\S+)", self.output):
            self.user, self.password = credentials.groups()

    def get_service_pid(self, service):
        """Return the ID of the main process of `service`, or 0 while it is starting."""
        return int((self.home_directory / "services" / f"{service}.pid").read_text() or 0)

    def is_healthy(self):
        try:
            return requests.get(f"{self.url}/healthz", timeout=TIMEOUT_SECONDS).ok
        except requests.ConnectionError:
            return False

    def stop_server(self, stop_signal=signal.SIGTERM):
        """Send `stop_signal` to the server, and return its exit status."""
        process, self.process = self.process, None
        process.send_signal(stop_signal)
        process.stdout.close()
        return process.wait(TIMEOUT_SECONDS)
