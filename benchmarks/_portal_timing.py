"""Timing of a running `qcportal serve` through its external interfaces."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil
import requests

from benchmarks import dashboard
from benchmarks.harness import ResourceUsage, measure_process
from tests.chromium import launch_chromium
from tests.portal import Portal, wait_until

Timing = tuple[str, str, ResourceUsage]  # interface, operation and resource usage

FORMATS = ("csv", "parquet", "json", "nc", "xlsx", "xml", "zrx")
WEB_PROGRAM, WORKER_PROGRAM = "gunicorn", "celery"  # substrings of the processes' command lines
KEY_PRESS_COUNT = 3


class BenchmarkPortal(Portal):
    def __init__(self, home: Path) -> None:
        super().__init__(home, QCPORTAL_MAP_TILES="")
        self.session = requests.Session()

    def measure_restart(self) -> ResourceUsage:
        self.start_server()
        self._log_in()
        self.stop_server()
        return self._measure_steps("", self.start_server, lambda: wait_until(self._is_healthy))

    def measure_demo_startup(self) -> ResourceUsage:
        """Time the demo's start in an empty home, including the creation of an API token."""

        def wait_for_episodes() -> None:
            # Filter by kind, because a visit's episode exists before the first check ends.
            wait_until(lambda: self._get_json("episodes/?kind=spike&limit=1")["count"])

        return self._measure_steps(
            "", lambda: self.start_server("demo"), self._log_in, wait_for_episodes
        )

    def measure_features(self, directory: Path, next_time: np.datetime64) -> Iterator[Timing]:
        """Time each feature on the files in `directory`. A new value is posted at `next_time`."""
        self.network, values_path = directory.name, directory / "values.csv"
        files = [values_path, "--stations", directory / "stations.csv", "--network", self.network]
        yield "command line", "import", measure_process("-m", "qcportal", "import", *files)
        yield (
            "worker",
            "fit and check",
            self._measure_steps(WORKER_PROGRAM, lambda: self._wait_for_runs("check")),
        )
        self._wait_for_runs()
        yield from self._measure_downloads()
        yield from self._measure_decisions(next_time)
        upload = {
            "data": {"network": self.network},
            "files": {"files": ("v.csv", values_path.read_bytes())},
        }
        yield self._measure_request("upload the file again", "uploads/", "post", **upload)
        self._wait_for_runs()
        yield from self._measure_approvals(next_time - np.timedelta64(3, "D"))
        self._wait_for_runs()
        yield from self._measure_dashboard()
        self._wait_for_runs()
        yield (
            "command line",
            "backup",
            measure_process("-m", "qcportal", "backup", directory / "backup"),
        )

    def _measure_downloads(self) -> Iterator[Timing]:
        network_filter, series_id = f"network={self.network}", self._get_first_id("series/")
        yield self._measure_request("list the episodes", f"episodes/?{network_filter}")
        yield self._measure_request(
            "the stations as GeoJSON", f"stations/?{network_filter}&format=geojson"
        )
        yield self._measure_request(
            "a series' daily means", f"series/{series_id}/values/?aggregate=day"
        )
        for format_name in FORMATS:
            yield self._measure_request(
                f"a series as {format_name}", f"series/{series_id}/values/?format={format_name}"
            )
        yield self._measure_request(
            "all series as parquet", f"series/values/?{network_filter}&format=parquet"
        )

    def _measure_decisions(self, next_time: np.datetime64) -> Iterator[Timing]:
        episode_id, values_url = (
            self._get_first_id("episodes/"),
            f"series/{self._get_first_id('series/')}/values/",
        )
        yield self._measure_request("keep an episode", f"episodes/{episode_id}/keep/", "post")
        yield (
            "worker",
            "check again after that",
            self._measure_steps(WORKER_PROGRAM, self._wait_for_runs),
        )
        yield self._measure_request(
            "undo", f"decisions/{self._get_first_id('decisions/')}/undo/", "post"
        )
        self._wait_for_runs()
        last_row = self._get_json(f"{values_url}?start={next_time - np.timedelta64(1, 'h')}")[
            "results"
        ][-1]
        new_rows = [{"time": f"{next_time}Z", "value": last_row["value"]}]
        yield self._measure_request("add a value", values_url, "post", json=new_rows)

        def is_assessed() -> bool:
            return self._get_json(f"{values_url}?start={next_time}")["results"][0]["flag"] != 2

        yield (
            "worker",
            "assess that value",
            self._measure_steps(WORKER_PROGRAM, lambda: wait_until(is_assessed)),
        )

    def _measure_approvals(self, end: np.datetime64) -> Iterator[Timing]:
        last_day = end.astype("M8[D]")
        days = {"start": str(last_day - 365), "end": str(last_day)}
        selection = {"network": self.network} | days
        calendar_url = f"stations/{self._get_first_id('stations/')}/calendar/?{urlencode(days)}"
        yield self._measure_request("a station's calendar", calendar_url)
        yield self._measure_request(
            "preview an approval of a year", "approvals/preview/", "post", json=selection
        )
        version = {
            "version": self._send_request("approvals/preview/", "post", json=selection).json()[
                "version"
            ]
        }
        yield self._measure_request("approve", "approvals/", "post", json=selection | version)
        yield self._measure_request(
            "reopen", "approvals/reopen/", "post", json=selection | {"reason": "Timed"}
        )

    def _measure_dashboard(self) -> Iterator[Timing]:
        with launch_chromium() as browser:
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(f"{self.url}/login/?next=/api/v1/")
            page.fill("[name=username]", self.user)
            page.fill("[name=password]", self.password)
            page.click("button.primary")
            dashboard.open_dashboard_page(page, f"{self.url}/?network={self.network}")
            keys = {"n": "the next episode", "+": "zoom in", "k": "keep, and the next episode"}
            for key, operation in keys.items():
                latencies = [
                    dashboard.measure_key_latency(page, key) / 1000 for _ in range(KEY_PRESS_COUNT)
                ]
                yield (
                    "dashboard",
                    operation,
                    ResourceUsage(
                        float(np.median(latencies)), self._get_max_memory_gb(WEB_PROGRAM), np.nan
                    ),
                )

    def _log_in(self) -> None:
        self.session.headers["Authorization"] = f"Token {self.create_token('timer', '--admin')}"

    def _is_healthy(self) -> bool:
        return self.session.get(f"{self.url}/healthz").ok

    def _send_request(self, path: str, method: str = "get", **body: Any) -> requests.Response:
        response = self.session.request(method, f"{self.url}/api/v1/{path}", **body)
        assert response.ok, f"{path}: {response.text}"
        return response

    def _get_json(self, path: str) -> Any:
        return self._send_request(path).json()

    def _get_first_id(self, path: str) -> int:
        return self._get_json(f"{path}?network={self.network}&limit=1")["results"][0]["id"]

    def _measure_request(
        self, operation: str, path: str, method: str = "get", **body: Any
    ) -> Timing:
        """Time a request. A GET is repeated, and the median of three is returned."""
        repetitions = range(3 if method == "get" else 1)
        usages = sorted(
            self._measure_steps(WEB_PROGRAM, lambda: self._send_request(path, method, **body))
            for _ in repetitions
        )
        return "REST", operation, usages[len(usages) // 2]

    def _wait_for_runs(self, task: str = "") -> None:
        """Wait until the network's runs are done; with `task`, only the runs of that task."""

        def are_runs_done() -> bool:
            runs = self._get_json(f"runs/?network={self.network}&limit=20")["results"]
            assert not any(run["error"] for run in runs), runs
            return all(run["state"] == "done" for run in runs if task in ("", run["task"]))

        wait_until(are_runs_done)

    def _measure_steps(self, program: str, *steps: Callable[[], object]) -> ResourceUsage:
        """Time `steps`, sampling the memory of `program`'s largest process every 0.25 s."""

        def run_steps() -> float:
            start = time.perf_counter()
            for step in steps:
                step()
            return time.perf_counter() - start

        with ThreadPoolExecutor(1) as pool:
            future, peak_memory_gb = pool.submit(run_steps), 0.0
            while not wait([future], 0.25).done:
                peak_memory_gb = max(peak_memory_gb, self._get_max_memory_gb(program))
        return ResourceUsage(
            future.result(), max(peak_memory_gb, self._get_max_memory_gb(program)), np.nan
        )

    def _get_max_memory_gb(self, program: str) -> float:
        sizes = [0]
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if program in " ".join(process.cmdline()):
                    sizes.append(process.memory_info().rss)
        return max(sizes) / 1024**3
