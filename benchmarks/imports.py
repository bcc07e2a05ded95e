"""CPU time of importing a real reviewed record and simulated live values."""

import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analytics.evaluation.report import ReportTable
from benchmarks.harness import run_in_temporary_site

SERIES_COUNT, STEPS_PER_YEAR = 1000, 35_040
START, SAMPLING_INTERVAL = np.datetime64("2023-01-01", "us"), np.timedelta64(15, "m")


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    rows = run_in_temporary_site(_measure_imports, data_directory)
    column_names = ["Job", "CPU seconds", "In PostgreSQL"]
    return [ReportTable("Imports, without their checks", column_names, rows)]


def _measure_imports(data_directory: Path) -> list[list[str]]:
    from django.conf import settings
    from django.core import signals
    from django.db import close_old_connections

    settings.API_REQUESTS_PER_MINUTE = 10**6
    signals.request_finished.disconnect(close_old_connections)  # keeps one backend to time
    timer = _ImportTimer()
    timer.measure_history_import(data_directory / "records/stage-logan/observations.csv.gz")
    timer.measure_live_imports()
    return timer.rows


class _ImportTimer:
    """Sends requests in this process, and records their CPU time here and in PostgreSQL."""

    def __init__(self) -> None:
        from django.db import connection
        from django.test import Client

        from qcportal.accounts import get_or_create_user
        from stations.services import tokens

        key = tokens.issue_token(get_or_create_user("b", grant_admin=True))
        self.api = Client(headers={"Authorization": f"Token {key}", "Host": "localhost"})
        self.backend_schedstat_path = Path(
            f"/proc/{connection.cursor().connection.info.backend_pid}/schedstat"
        )
        self.rows: list[list[str]] = []

    def measure_job(self, label: str, operation: Callable[[], Any]) -> Any:
        def read_cpu_clocks() -> np.ndarray:
            return np.array(
                [time.process_time(), int(self.backend_schedstat_path.read_text().split()[0]) / 1e9]
            )

        before, result = read_cpu_clocks(), operation()
        process_seconds, database_seconds = read_cpu_clocks() - before
        self.rows.append(
            [label, f"{process_seconds + database_seconds:.3f}", f"{database_seconds:.3f}"]
        )
        return result

    def send_request(self, method: str, path: str, *data: Any) -> Any:
        response = getattr(self.api, method)(f"/api/v1/{path}", *data)
        assert response.status_code in (200, 201), response.text
        return response

    def upload_file(self, network: str, content: bytes, **extra_fields: Any) -> dict[str, Any]:
        from stations.services import configuration

        fields = {
            "network": configuration.get_or_create_network(network).name,
            "files": io.BytesIO(content),
        }
        return self.send_request("post", "uploads/", fields | extra_fields).json()

    def measure_history_import(self, file: Path) -> None:
        """Time the import; assert that the download equals the file and survives a round trip."""
        read_options: Any = {"dtype": {"qualifier": str}}
        expected, content = pd.read_csv(file, **read_options), file.read_bytes()
        label = f"stage-logan as reviewed history, {len(expected):,} rows"
        self.measure_job(label, lambda: self.upload_file("Logan", content, reviewed=True))
        repeat_report = self.measure_job(
            "The same again", lambda: self.upload_file("Logan", content, reviewed=True)
        )
        assert repeat_report["repeated"] == len(expected), repeat_report
        assert "history: 0 values" in repeat_report["notes"][0], repeat_report
        download = self.send_request("get", "series/values/?network=Logan&format=csv").getvalue()
        actual = pd.read_csv(io.BytesIO(download), **read_options)
        source_columns = {"raw": "value", "value": "corrected", "qualifier": "qualifier"}
        for column, source_column in source_columns.items():
            assert actual[column].equals(expected[source_column]), column
        assert actual[["station", "time"]].equals(expected[["station", "time"]])
        self.upload_file("Copy", download, reviewed=True)
        assert (
            self.send_request("get", "series/values/?network=Copy&format=csv").getvalue()
            == download
        )

    def post_value(self, pk: int, step: int) -> None:
        row = {"time": f"{START + step * SAMPLING_INTERVAL}Z", "value": 1.5}
        self.send_request("post", f"series/{pk}/values/", [row], "application/json")

    def measure_live_imports(self) -> None:
        from stations.models import Series

        def build_csv(step: int) -> bytes:
            rows = (
                f"S{index},water_level,{START + step * SAMPLING_INTERVAL}Z,1.5\n"
                for index in range(SERIES_COUNT)
            )
            return f"station,variable,time,value\n{''.join(rows)}".encode()

        self.upload_file("Live", build_csv(0))
        ids = list(
            Series.objects.filter(station__network__name="Live").values_list("pk", flat=True)
        )
        self.measure_job(
            f"{SERIES_COUNT:,} POSTs of one value", lambda: [self.post_value(pk, 1) for pk in ids]
        )
        self.measure_job(
            f"16 files, each with a value for each of {SERIES_COUNT:,} series",
            lambda: [self.upload_file("Live", build_csv(step)) for step in range(2, 18)],
        )
        self.measure_year_of_appends(Series.objects.get(pk=ids[0]), 18)

    def measure_year_of_appends(self, series: Any, first_step: int) -> None:
        """Time operations on a series with a year of one-value uploads, written in bulk."""
        from django.db import connection

        from stations.models import RawChunk, Upload
        from stations.storage import column_ops, raw_values

        counts = {"new": 1, "repeated": 0, "conflicting": 0, "rejected": 0}
        value_columns = {"values": np.ones(1), "malformed": np.zeros(1, bool)}
        for times in np.array_split(
            START + np.arange(first_step, STEPS_PER_YEAR) * SAMPLING_INTERVAL, 35
        ):
            uploads = [Upload(network=series.station.network, **counts) for _ in times]
            RawChunk.objects.bulk_create(
                raw_values.build_raw_chunks(
                    upload,
                    series,
                    column_ops.make_index_columns(times[index : index + 1]) | value_columns,
                )[0]
                for index, upload in enumerate(Upload.objects.bulk_create(uploads))
            )
            series.uncompacted_count, series.end = (
                2 * raw_values.MIN_IMPORTS_PER_COMPACTION,
                column_ops.to_datetime(times[-1]),
            )
            raw_values.compact_chunks(series)
        series.count = STEPS_PER_YEAR
        series.save()
        connection.cursor().execute("ANALYZE")
        [rows] = self.measure_job(
            f"After {STEPS_PER_YEAR:,} appends: reading them",
            lambda: raw_values.read_raw_rows([series]),
        )
        assert column_ops.count_rows(rows) == STEPS_PER_YEAR
        self.measure_job(
            "... 100 more",
            lambda: [self.post_value(series.pk, STEPS_PER_YEAR + index) for index in range(100)],
        )
        self.measure_job(
            "... 100 repeats",
            lambda: [self.post_value(series.pk, 9 * index) for index in range(100)],
        )
        self.measure_job(
            "... listing 100 uploads", lambda: self.send_request("get", "uploads/?limit=100")
        )
