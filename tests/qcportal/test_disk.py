"""A full disk, simulated with a home directory on a small tmpfs in a user and mount namespace."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qcportal.embedded.binaries import get_binary_path
from qcportal.embedded.conda import get_cache_directory
from tests.portal import ApiClient, Portal, wait_until

MOUNT_SCRIPT = 'mount -t tmpfs -o size=200m,mode=700 disk "$0" && echo mounted && exec cat'


@pytest.fixture
def portal(tmp_path):
    """A site whose commands run unprivileged in the namespace, reached through /proc from here."""
    get_binary_path("postgres")
    mount_point = tmp_path / "home"
    mount_point.mkdir()
    unshare_command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        MOUNT_SCRIPT,
        mount_point,
    ]
    with subprocess.Popen(
        unshare_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as namespace_process:
        assert namespace_process.stdout.readline(), "this test needs user namespaces"
        with Portal(mount_point, QCPORTAL_CACHE=str(get_cache_directory())) as portal:
            portal.command_prefix = [
                *("nsenter", f"--target={namespace_process.pid}", "--user", "--mount"),
                *("--preserve-credentials", "unshare", "--map-user=1000", "--map-group=1000"),
            ]
            portal.home_directory = Path(f"/proc/{namespace_process.pid}/root{mount_point}")
            yield portal


def write_levels_csv(path, station, row_count):
    times = pd.date_range("2020-01-01", periods=row_count, freq="min", tz="UTC")
    values = np.random.default_rng(0).uniform(1, 2, row_count)
    table = pd.DataFrame({"station": station, "time": times, "water_level (m)": values})
    table.to_csv(path, index=False)
    return path


def test_full_disk_is_reported_stores_no_partial_import_and_recovers(portal, tmp_path):
    with (tmp_path / "log").open("w") as log:
        portal.start_server(stderr=log)
    api = ApiClient(portal.url, portal.create_token("tester", "--admin"))
    portal.run_command("import", write_levels_csv(tmp_path / "small.csv", "A", 3), "--network", "n")
    large_path = write_levels_csv(tmp_path / "large.csv", "B", 30_000)
    filler_path = portal.home_directory / "filler"

    def upload_large_file():
        files = {"files": (large_path.name, large_path.read_bytes())}
        return api.request("POST", "uploads/", data={"network": "n"}, files=files)

    def fill_disk(free_bytes=0):
        with suppress(OSError), filler_path.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        os.truncate(filler_path, filler_path.stat().st_size - free_bytes)

    fill_disk(free_bytes=300_000)  # enough for the import to start
    response = upload_large_file()
    assert response.status_code == 507
    assert "disk is full" in response.json()["detail"]
    result = portal.run_command("import", large_path, "--network", "n")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "disk is full" in result.stderr

    # Hard links stop a restart from freeing space by deleting these files.
    for filename in ("postmaster.pid", ".s.PGSQL.5432.lock"):
        (portal.home_directory / filename).hardlink_to(
            portal.home_directory / "services" / "database" / filename
        )
    fill_disk()
    os.kill(portal.get_service_pid("database"), signal.SIGKILL)  # as after a failed WAL write
    wait_until(lambda: "starts once space is available" in (tmp_path / "log").read_text())
    assert upload_large_file().status_code == 507

    filler_path.unlink()
    wait_until(portal.is_healthy)
    assert [row["code"] for row in api.fetch_all_rows("stations/")] == ["A"]
    assert [row["new"] for row in api.fetch_all_rows("uploads/")] == [3]
    assert upload_large_file().json()["new"] == 30_000
