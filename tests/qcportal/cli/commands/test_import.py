"""`qcportal import`, with no server running."""

import os
import signal
import subprocess

import pytest
from typer.testing import CliRunner

from qcportal.cli.app import app
from qcportal.embedded.file_locks import is_file_locked
from stations.models import Network
from tests.portal import Portal, wait_until

HEADER = "station,variable,time,value\n"


@pytest.fixture
def run_cli(committed_db, monkeypatch):
    """A function that runs `qcportal` in this process, on the test site."""
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)  # keeps pytest's signal handlers
    return lambda *arguments: CliRunner().invoke(
        app, [*map(str, arguments)], catch_exceptions=False
    )


def write_levels_csv(directory, *values, zone="Z"):
    rows = [
        f"A,water_level,2024-01-01T{hour:02}:00{zone},{value}\n"
        for hour, value in enumerate(values)
    ]
    (directory / "levels.csv").write_text(HEADER + "".join(rows))
    return directory / "levels.csv"


def test_rejected_file_is_named_and_creates_no_network(run_cli, tmp_path):
    result = run_cli("import", write_levels_csv(tmp_path, 1, 2, zone=""), "--network", "Zoneless")
    assert result.exit_code == 1
    assert "levels.csv" in result.stderr
    assert "--timezone" in result.stderr
    assert not Network.objects.filter(name="Zoneless").exists()


def test_import_counts_new_repeated_conflicting_and_rejected_rows(run_cli, tmp_path):
    first_result = run_cli("import", write_levels_csv(tmp_path, 1, 2), "--network", "Counts")
    assert "2 new, 0 repeated, 0 conflicting, 0 rejected" in first_result.stdout
    assert "queued" in first_result.stdout
    with write_levels_csv(tmp_path, 1, 2.5, 3).open("a") as file:
        file.write("A,water_level,teatime,4\n")
    second_result = run_cli("import", file.name, "--network", "Counts")
    assert "1 new, 1 repeated, 1 conflicting, 1 rejected" in second_result.stdout
    assert "row 5" in second_result.stdout
    assert "2.5 conflicts with the stored 2.0" in second_result.stdout
    assert "--replace" in second_result.stdout


def test_wait_starts_worker_and_restarts_it_after_kill(tmp_path):
    csv_path = write_levels_csv(tmp_path, 1.0, 1.1, 1.2, "ice", 1.1, 1.0)
    pid_path = tmp_path / "home" / "services" / "worker.pid"
    with Portal(tmp_path / "home") as portal:
        process = portal.spawn_command(
            "import", csv_path, "--network", "N", "--wait", stdout=subprocess.PIPE
        )
        os.kill(int(wait_until(lambda: pid_path.exists() and pid_path.read_text())), signal.SIGKILL)
        wait_until(lambda: process.poll() is not None)
        assert "Checked" in process.communicate()[0]
    assert process.returncode == 0
    assert not is_file_locked(pid_path)


def test_wait_exits_with_error_if_check_fails(run_cli, worker, tmp_path):
    Network.objects.create(name="Broken", settings={"misspelt": 1})
    result = run_cli("import", write_levels_csv(tmp_path, 1, 2), "--network", "Broken", "--wait")
    assert result.exit_code == 1
    assert "The values are stored, but their check failed" in result.stderr
