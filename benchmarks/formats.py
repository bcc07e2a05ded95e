"""Reading real agency and logger files, compared with their expected values; reader and writer
speed.
"""

import csv
import math
import shlex
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from analytics.core.series import Key, Series
from analytics.evaluation.report import ReportTable
from benchmarks.harness import measure_process
from stations.formats.errors import FormatError
from stations.formats.export.result_tables import build_values_table
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file
from stations.formats.records import TimeBasis
from stations.formats.station_list import read_stations
from stations.formats.writers import WRITERS


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    directory = data_directory / "formats"
    tables = []
    for title, name, compare in (
        ("Files of values", "expected.csv", _compare_values),
        ("Station lists", "expected-stations.csv", _compare_stations),
    ):
        rows = []
        for expected in csv.DictReader((directory / name).read_text("utf-8").splitlines()):
            try:
                differences = compare(directory / expected["file"], expected)
            except FormatError as error:
                differences = [str(error)]
            rows.append(
                [expected["file"], expected.get("needs", ""), "; ".join(differences) or "right"]
            )
        correct_count = sum(row[-1] == "right" for row in rows)
        tables.append(
            ReportTable(
                f"{title}: {correct_count} of {len(rows)} right",
                ["File", "Options", "Result"],
                rows,
            )
        )
    return [*tables, _measure_speed()]


def _measure_speed() -> ReportTable:
    """Time reading and writing simulated levels with two decimals, 100,000 per series."""
    times = np.datetime64("2020", "us") + np.arange(100_000) * np.timedelta64(15, "m")
    values = np.random.default_rng(0).normal(3, 1, len(times)).round(2)

    def generate_tables(series_count: int) -> Iterator[pa.Table]:
        keys = (Key(f"S{index:03}", "water_level") for index in range(series_count))
        return (
            build_values_table(Series.from_unsorted(key, times, values), TimeBasis.UTC)
            for key in keys
        )

    with tempfile.TemporaryDirectory() as directory:
        with (path := Path(directory, "values.csv")).open("wb") as file:
            file.writelines(WRITERS["csv"](generate_tables(100)))
        usage = measure_process("-m", "qcportal", "read", path)
    rows = [
        [
            "qcportal read, 10 million values",
            f"{usage.wall_seconds:.1f}",
            f"{usage.peak_memory_gb:.2f}",
        ]
    ]
    for extension, writer in WRITERS.items():
        start = time.process_time()
        deque(writer(generate_tables(10)), maxlen=0)
        rows.append([f"write 1 million as .{extension}", f"{time.process_time() - start:.2f}", ""])
    return ReportTable("Speed", ["Task", "Seconds", "GB"], rows)


def _compare_values(path: Path, expected: dict[str, str]) -> list[str]:
    arguments = shlex.split(expected["needs"])
    options = ParseOptions.from_json(
        {name[2:]: value for name, value in zip(arguments[::2], arguments[1::2], strict=True)}
    )
    records = [
        record
        for record in parse_file(path, options).records
        if record.key.variable == expected["variable"]
        and expected["station"] in ("", record.key.station)
    ]
    if not records:
        return ["the series is not found"]
    times, values = (
        np.concatenate([getattr(record, name) for record in records])
        for name in ("times", "values")
    )
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    first_index, time_basis = times.argmin(), records[0].time_basis
    timestamp = np.datetime_as_string(
        times[first_index], "D" if time_basis is TimeBasis.DATE else "s"
    )
    actual = {"count": len(values), "first_value": values[first_index], "mean": values.mean()}
    return _list_differences(
        actual | {"first_time": f"{timestamp}Z" if time_basis is TimeBasis.UTC else timestamp},
        expected,
        1e-6,
    )


def _compare_stations(path: Path, expected: dict[str, str]) -> list[str]:
    sites = read_stations(path).sites
    if not (site := sites.get(expected["station"])):
        return ["the station is not found"]
    actual = {"count": len(sites), "latitude": site.latitude, "longitude": site.longitude}
    return _list_differences(actual, expected, 1e-6)


def _list_differences(actual: dict, expected: dict[str, str], tolerance: float) -> list[str]:
    def is_equal(value: float | str | None, text: str) -> bool:
        if isinstance(value, str | None):
            return value == text
        return math.isclose(value, float(text), rel_tol=tolerance)

    return [
        f"{name} is {value}, not {expected[name]}"
        for name, value in actual.items()
        if expected[name] and not is_equal(value, expected[name])
    ]
