"""Import and download throughput of the portal, on simulated values."""

import socket
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pyarrow as pa

from analytics.evaluation.report import ReportTable
from benchmarks.harness import measure_process, run_in_temporary_site
from stations.formats.writers import WRITERS

STATION_COUNT, VALUES_PER_STATION = 10, 1_000_000


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    rows = run_in_temporary_site(_measure_throughput)
    return [ReportTable("The portal, in and out (simulated)", ["Job", "Seconds", "Peak GB"], rows)]


def _write_values(path: Path, station_count: int) -> Path:
    times = np.datetime64("2020-01-01", "us") + np.arange(VALUES_PER_STATION) * np.timedelta64(
        1, "m"
    )

    def build_table(station: int) -> pa.Table:
        noise = np.random.default_rng(station).normal(0, 0.01, VALUES_PER_STATION)
        columns = {
            "station": pa.repeat(f"S{station}", VALUES_PER_STATION),
            "variable": pa.repeat("water_level", VALUES_PER_STATION),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "value": (3 + np.sin(np.arange(VALUES_PER_STATION) / 5000) + noise).round(2),
        }
        return pa.table(columns)

    with path.open("wb") as file:
        file.writelines(WRITERS["csv"](map(build_table, range(station_count))))
    return path


def _time_download(url: str, token: str) -> float:
    start = time.perf_counter()
    with urlopen(Request(url, headers={"Authorization": f"Token {token}"})) as response:
        response.read()
    return time.perf_counter() - start


def _measure_throughput() -> list[list[str]]:
    from qcportal.accounts import get_or_create_user
    from qcportal.embedded.app_processes import WebServer
    from qcportal.paths import get_home_directory
    from stations import tasks
    from stations.services import configuration, tokens
    from stations.services.ingestion import importer
    from stations.services.scheduling import runs

    file = _write_values(get_home_directory() / "many.csv", STATION_COUNT)
    usage = measure_process("-m", "qcportal", "import", file, "--network", "Many")
    label = f"`qcportal import` of {STATION_COUNT * VALUES_PER_STATION:,} values of CSV"
    rows = [[label, f"{usage.wall_seconds:.1f}", f"{usage.peak_memory_gb:.2f}"]]

    network = configuration.get_or_create_network("One")
    importer.import_files(None, network, [_write_values(get_home_directory() / "one.csv", 1)])
    while runs.find_pending_run(network):
        tasks.process_batch_jobs()
    assert network.runs.get().state == "done"
    [series], token = (
        configuration.list_network_series(network),
        tokens.issue_token(get_or_create_user("b", grant_admin=True)),
    )
    web = WebServer()
    with socket.create_server(("127.0.0.1", 0)) as web.listener, web:
        port = web.listener.getsockname()[1]
        for format_name in ("parquet", "csv"):
            url = f"http://127.0.0.1:{port}/api/v1/series/{series.pk}/values/?format={format_name}"
            seconds = np.median([_time_download(url, token) for _ in range(5)])
            label = f"Download of {VALUES_PER_STATION:,} checked values as {format_name}, median"
            rows.append([label, f"{seconds:.2f}", ""])
    return rows
