"""A crash test: kill a site's services while clients write, then verify the stored data.

A client retries a request until it gets a response, as a data logger does. Every third request is
also repeated after its response, to simulate a lost response.
"""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pandas as pd
import psutil
import requests

from analytics.core.assessment import Flag
from analytics.simulation.datasets.rivers import simulate_rivers
from tests.portal import ApiClient, Portal, wait_until

SERVICE_NAMES = ["worker", "live worker", "web server", "broker", "database"]
UPLOAD_STATIONS = ["R2", "R3"]  # their values arrive in CSV files
POST_STATION = "R4"  # its values arrive as JSON
HISTORY_HOURS = 20 * 24  # imported before the first kill
HOURS_PER_UPLOAD = 3
MAX_REQUEST_INTERVAL_SECONDS = 0.8


@dataclass
class CrashReport:
    """The result of a crash test."""

    kills_by_service: Counter = field(default_factory=Counter)
    kills_during_checks: int = 0
    failed_request_count: int = 0  # requests that found a service unavailable
    value_count: int = 0
    decision_count: int = 0
    max_recovery_seconds: float = 0.0
    are_checks_finished: bool = False  # without any intervention
    inconsistencies: list = field(default_factory=list)


class RetryingClients:
    """Three API clients, one per public method, that record what the site has acknowledged.

    `levels` has one row per hour and one column per station. `raw_values` and `corrected_values`
    map (station, timestamp) to the expected value.
    """

    def __init__(self, api, levels, report):
        self.api = api
        self.levels = levels
        self.report = report
        self.series_ids = {row["station"]: row["id"] for row in api.fetch_all_rows("series/")}
        self.raw_values = _to_value_mapping(levels[:HISTORY_HOURS])
        self.corrected_values = {}
        self.decision_comments = []
        self.stop_event = threading.Event()
        self.request_counter = count()

    def upload_files(self):
        start_hours = range(HISTORY_HOURS, len(self.levels), HOURS_PER_UPLOAD)
        for start in self._iterate_with_delays(start_hours):
            rows = self.levels[UPLOAD_STATIONS][start : start + HOURS_PER_UPLOAD]
            files = {"files": ("new.csv", _format_csv(rows))}
            self._post_with_retries("uploads/", data={"network": "crashes"}, files=files)
            self.raw_values |= _to_value_mapping(rows)

    def post_values(self):
        for hour in self._iterate_with_delays(range(HISTORY_HOURS, len(self.levels))):
            values = _to_value_mapping(self.levels[[POST_STATION]][hour : hour + 1])
            body = [{"time": timestamp, "value": value} for (_, timestamp), value in values.items()]
            self._post_with_retries(f"series/{self.series_ids[POST_STATION]}/values/", json=body)
            self.raw_values |= values

    def post_decisions(self):
        """Post one decision per historical value, so that an offset applied twice is detected."""
        history = _to_value_mapping(self.levels[:HISTORY_HOURS]).items()
        for index, ((station, timestamp), value) in self._iterate_with_delays(enumerate(history)):
            action, parameters, expected_value = [
                ("offset", {"offset": 0.25}, value + 0.25),
                ("set", {"values": [value + 0.125]}, value + 0.125),
                ("reject", {}, None),
            ][index % 3]
            comment = f"decision {index}"
            body = {"action": action, "start": timestamp, "end": timestamp, "comment": comment}
            path = f"series/{self.series_ids[station]}/decide/"
            response = self._post_with_retries(path, json=body | parameters)
            self.decision_comments.append(comment)
            if response.ok and index % 4 == 0:
                undo_comment = f"undo {index}"
                undo_path = f"decisions/{response.json()['id']}/undo/"
                self._post_with_retries(undo_path, json={"comment": undo_comment})
                self.decision_comments.append(undo_comment)
            else:
                self.corrected_values[station, timestamp] = expected_value

    def _iterate_with_delays(self, items):
        """Yield each item after a random delay, until `stop_event` is set."""
        rng = random.Random(0)
        for item in items:
            if self.stop_event.wait(rng.uniform(0, MAX_REQUEST_INTERVAL_SECONDS)):
                return
            yield item

    def _post_with_retries(self, path, **request_options):
        """Return the first response other than 503. A retry may get 409: already applied."""
        attempt_counter = count()
        responses = []

        def try_request():
            is_retry = next(attempt_counter) > 0
            with suppress(requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                response = self.api.request("POST", path, **request_options)
                if response.status_code != 503:
                    assert response.ok or (is_retry and response.status_code == 409), response.text
                    responses.append(response)
                    return True
            self.report.failed_request_count += 1
            return False

        wait_until(try_request)
        if next(self.request_counter) % 3 == 0:
            wait_until(try_request)
        return responses[0]


def run_crash_test(directory, kill_count, seed=0):
    """Return the report of a test with `kill_count` kills. The home and log go in `directory`."""
    report = CrashReport()
    levels = _simulate_levels(days=HISTORY_HOURS // 24 + 5 * kill_count)
    history_path = directory / "history.csv"
    history_path.write_text(_format_csv(levels[:HISTORY_HOURS]))
    portal = Portal(directory / "home", DATABASE_URL="", BROKER_URL="")
    with (directory / "log").open("w") as log_file, portal:
        portal.start_server(stderr=log_file)
        api = ApiClient(portal.url, portal.create_token("tester", "--admin"))
        result = portal.run_command("import", history_path, "--network", "crashes")
        assert result.returncode == 0, result.stderr
        clients = RetryingClients(api, levels, report)
        with ThreadPoolExecutor() as executor:
            tasks = [clients.upload_files, clients.post_values, clients.post_decisions]
            futures = [executor.submit(task) for task in tasks]
            try:
                _kill_services(portal, api, kill_count, random.Random(seed), report)
            finally:
                clients.stop_event.set()
        for future in futures:
            future.result()
        with suppress(AssertionError):  # a timeout leaves `are_checks_finished` False
            wait_until(lambda: not api.has_pending_runs() and _has_no_jobs(portal))
            report.are_checks_finished = True
        report.value_count = len(clients.raw_values)
        report.decision_count = len(clients.decision_comments)
        report.inconsistencies = list(_find_inconsistencies(api, clients))
    return report


def _kill_services(portal, api, kill_count, rng, report):
    """Kill one service at a time, in shuffled rounds, and wait for each recovery.

    The first round kills main processes. Later kills hit a child process half of the time.
    """
    schedule = [
        name for _ in range(kill_count) for name in rng.sample(SERVICE_NAMES, len(SERVICE_NAMES))
    ]
    for index, service in enumerate(schedule[:kill_count]):
        time.sleep(rng.uniform(0, 2))
        report.kills_during_checks += api.has_pending_runs()
        main_process = psutil.Process(portal.get_service_pid(service))
        should_kill_main = index < len(SERVICE_NAMES) or rng.random() < 0.5
        child_position = rng.random()
        children = [] if should_kill_main else main_process.children()
        target = children[int(child_position * len(children))] if children else main_process
        os.kill(target.pid, signal.SIGKILL)
        report.kills_by_service[service] += 1
        kill_time = time.monotonic()
        wait_until(lambda target=target: not target.is_running())
        wait_until(portal.is_healthy)
        report.max_recovery_seconds = max(report.max_recovery_seconds, time.monotonic() - kill_time)


def _has_no_jobs(portal):
    """Query the job table, because a job that backs off after five kills shows as a failed run."""
    script = "from stations.models import Job; print(Job.objects.count())"
    return portal.run_command("manage", "shell", "--no-imports", "-c", script).stdout == "0\n"


def _find_inconsistencies(api, clients):
    """Yield a message for each difference between the acknowledged and the stored data."""
    for run in api.fetch_all_rows("runs/?state=failed"):
        if not run["error"].startswith("The worker stopped"):  # a later run repeats that work
            yield f"run {run['id']} failed: {run['error']}"
    rows = api.fetch_all_rows("series/values/")
    stored_rows = {(row["station"], row["time"]): row for row in rows if row["raw"] is not None}
    for key in sorted(stored_rows.keys() | clients.raw_values.keys()):
        raw_value = clients.raw_values.get(key)
        row = stored_rows.get(key, {})
        expected = raw_value, clients.corrected_values.get(key, raw_value)
        if (row.get("raw"), row.get("value")) != expected:
            yield f"{key}: acknowledged {expected}, found {row}"
        elif row["flag"] == Flag.NOT_EVALUATED:
            yield f"{key} was never checked"
    uploads = api.fetch_all_rows("uploads/")
    stored_count = sum(upload["new"] + upload["conflicting"] for upload in uploads)
    if stored_count != len(clients.raw_values):
        yield f"{stored_count} values were stored, of {len(clients.raw_values)}"
    surplus_counts = Counter(decision["comment"] for decision in api.fetch_all_rows("decisions/"))
    surplus_counts.subtract(clients.decision_comments)
    for comment, surplus in surplus_counts.items():
        if surplus:
            yield f"{comment} is stored {1 + surplus} times"


def _simulate_levels(days):
    """Return hourly levels by station, as multiples of 1/128 so that offsets add exactly."""
    network = simulate_rivers(np.datetime64("2024-05-01T00", "us"), days=days).series
    levels = {
        series.key.station: pd.Series(series.values, series.times)
        for series in network
        if series.key.station in (*UPLOAD_STATIONS, POST_STATION)
    }
    table = (pd.DataFrame(levels).interpolate().dropna() * 128).round() / 128
    return table.set_axis(table.index.strftime("%Y-%m-%dT%H:%M:%SZ"))


def _to_value_mapping(levels):
    """Return the values of the table `levels` by (station, timestamp)."""
    return levels.T.stack().to_dict()


def _format_csv(levels):
    values = _to_value_mapping(levels)
    lines = (f"{station},{timestamp},{value}" for (station, timestamp), value in values.items())
    return "\n".join(["station,time,water_level (m)", *lines])
