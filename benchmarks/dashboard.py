"""Dashboard latencies in Chromium, against a real web server and worker.

The queue is river-rhine's. The long series and the large map are simulated and have synthetic
assessments, because only their rendering is timed.
"""

import socket
from pathlib import Path
from typing import Any

import numpy as np

from analytics.evaluation.report import ReportTable
from benchmarks.harness import run_in_temporary_site

VALUE_COUNT, STATION_COUNT, REPETITIONS = 5_000_000, 5_000, 20
PAUSE_MS = 700  # between key presses

# Measures from a key press to the first frame after Plotly's redraw in which keys are enabled.
KEY_LATENCY_SCRIPT = """() => { window.waited = new Promise((resolve) => {
  addEventListener("keydown", async ({ timeStamp }) => {
    const chart = document.querySelector("#chart .js-plotly-plot");
    await new Promise((drawn) => chart.once("plotly_afterplot", drawn));
    do await new Promise((then) => requestAnimationFrame(() => setTimeout(then)));
    while (dashboard.isBusy());
    resolve(performance.now() - timeStamp);
  }, { once: true, capture: true });
}) }"""
MAP_LATENCY_SCRIPT = f"""async () => {{
  do await new Promise((then) => requestAnimationFrame(() => setTimeout(then)));
  while (document.querySelector("#map")?.dataset.stations !== "{STATION_COUNT}");
  await new Promise((then) => requestAnimationFrame(() => setTimeout(then)));
  return performance.now();
}}"""


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    return [run_in_temporary_site(_measure_latencies, data_directory)]


def _measure_latencies(data_directory: Path) -> ReportTable:
    from benchmarks import _dashboard_data
    from qcportal.embedded.app_processes import WebServer, Worker
    from tests.chromium import launch_chromium

    web = WebServer()
    with (
        socket.create_server(("127.0.0.1", 0)) as web.listener,
        web,
        launch_chromium() as browser,
    ):
        url = f"http://127.0.0.1:{web.listener.getsockname()[1]}"
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.context.add_cookies([_dashboard_data.create_session_cookie(url)])
        _dashboard_data.create_long_series(VALUE_COUNT)
        _dashboard_data.create_many_stations(STATION_COUNT)
        latencies = measure_zoom_latency(page, url) | measure_map_latency(page, url)
        with Worker():
            _dashboard_data.import_and_check_case(data_directory / "cases" / "river-rhine")
            latencies = measure_episode_latency(page, url) | latencies
    rows = [
        [operation, f"{np.median(ms):.0f}", f"{max(ms):.0f}", str(len(ms))]
        for operation, ms in latencies.items()
    ]
    return ReportTable(
        "The dashboard at 1366x768", ["Wait for", "median ms", "longest ms", "times"], rows
    )


def measure_episode_latency(page: Any, url: str) -> dict[str, list[float]]:
    open_dashboard_page(page, f"{url}/?network=Rhine")
    return {
        "the next episode, after N": [measure_key_latency(page, "n") for _ in range(REPETITIONS)],
        "the next episode, after A, during re-checks": [
            measure_key_latency(page, "a") for _ in range(REPETITIONS)
        ],
    }


def measure_zoom_latency(page: Any, url: str) -> dict[str, list[float]]:
    """Time zooming in from the whole series to about 600 values, and out again."""
    open_dashboard_page(page, f"{url}/?network=Long")
    measure_key_latency(page, "9")
    return {
        f"a zoom on {VALUE_COUNT:,} values": [
            measure_key_latency(page, key) for key in "+" * 13 + "-" * 13
        ]
    }


def measure_map_latency(page: Any, url: str) -> dict[str, list[float]]:
    """Time five page loads, the first with an empty browser cache."""
    latencies = []
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    for _ in range(5):
        page.goto("about:blank")
        page.goto(f"{url}/?network=Many", wait_until="commit")
        latencies.append(page.evaluate(MAP_LATENCY_SCRIPT))
    return {f"the page with a map of {STATION_COUNT:,} stations": latencies}


def open_dashboard_page(page: Any, url: str) -> None:
    page.goto(url)
    page.wait_for_selector("main[aria-busy=false] #chart .scatterlayer .trace", state="attached")
    page.wait_for_timeout(3 * PAUSE_MS)


def measure_key_latency(page: Any, key: str) -> float:
    page.wait_for_timeout(PAUSE_MS)
    page.wait_for_selector("main[aria-busy=false]")
    page.evaluate(KEY_LATENCY_SCRIPT)
    page.keyboard.press(key)
    return page.evaluate("waited")
