"""Load through REST from simulated loggers and reviewers. Requires Django's setup."""

import json
import random
import socket
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.variables import get_variable
from qcportal.accounts import get_or_create_user
from qcportal.embedded.app_processes import WebServer, build_background_services
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.models import Network, Role, Series, Summary
from stations.services import configuration, tokens
from stations.services.publication import published_series
from stations.storage.selection import SeriesSelection

SAMPLING_INTERVAL = timedelta(minutes=15)
CONNECTION_COUNT = 4  # concurrent connections that post values
REVIEW_SECONDS = 5  # mean time that a reviewer spends on an episode


class ApiClient:
    def __init__(self, port: int, network: Network, name: str, role: Role) -> None:
        user = get_or_create_user(name, grant_admin=False)
        network.memberships.create(user=user, role=role)
        self.root = f"http://127.0.0.1:{port}/api/v1/"
        self.headers = {"Authorization": f"Token {tokens.issue_token(user)}"}

    def __call__(self, path: str, body: object = None, **query: object) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = self.headers | {"Content-Type": "application/json"}
        with urlopen(Request(f"{self.root}{path}?{urlencode(query)}", data, headers)) as response:
            return json.load(response)


class SimulatedLoggers:
    """Posts new values that repeat each series' last measured value."""

    def __init__(self, network: Network, client: ApiClient) -> None:
        self.client, self.series = client, configuration.list_network_series(network)
        newest = max(series.end for series in self.series if series.end)
        records = published_series.iterate_published_series(
            self.series, SeriesSelection(newest - timedelta(days=30))
        )
        self.end_times = {series.pk: newest for series in self.series}
        self.values = {
            series: _get_last_measurement(series, record.value)
            for series, record in zip(self.series, records, strict=True)
        }

    def build_next_row(self, series: Series) -> dict[str, object]:
        self.end_times[series.pk] += SAMPLING_INTERVAL
        return {"time": self.end_times[series.pk].isoformat(), "value": self.values[series]}

    def post_individually(self, network_series: list[Series]) -> None:
        def post_value(network_series: Series) -> None:
            self.client(
                f"series/{network_series.pk}/values/", [self.build_next_row(network_series)]
            )

        with ThreadPoolExecutor(CONNECTION_COUNT) as pool:
            list(pool.map(post_value, network_series))

    def post_batch(self, network_series: list[Series]) -> None:
        self.client(
            "series/values/",
            [{"series": series.pk, **self.build_next_row(series)} for series in network_series],
        )

    def measure_latency(
        self, send: Callable[[list[Series]], None], network_series: list[Series]
    ) -> tuple[float, float]:
        """Return the seconds until `send` has stored all values, and until all are assessed."""
        start = time.perf_counter()
        send(network_series)
        store_seconds = time.perf_counter() - start
        pending_ids = [series.pk for series in network_series]
        while pending_ids:
            assert time.perf_counter() < start + 300, f"series {pending_ids} are not assessed"
            time.sleep(0.02 + len(network_series) / 5000)
            last_assessed_times = Summary.objects.filter(series__in=pending_ids).values_list(
                "series", "last_value"
            )
            pending_ids = [
                pk for pk, last_time in last_assessed_times if last_time != self.end_times[pk]
            ]
        return store_seconds, time.perf_counter() - start


def measure_live_metrics(network: Network, reviewer_count: int) -> Iterator[tuple[str, str]]:
    """Yield a label and a measurement for each way of posting values to `network`."""
    web = WebServer()
    with socket.create_server(("127.0.0.1", 0)) as web.listener, ExitStack() as stack:
        for service in (web, *build_background_services()):
            stack.enter_context(service)
        port = web.listener.getsockname()[1]
        loggers = SimulatedLoggers(network, ApiClient(port, network, "loggers", Role.ADMINISTRATOR))
        shuffled_series = random.Random(0).sample(loggers.series, len(loggers.series))
        loggers.measure_latency(loggers.post_batch, shuffled_series)  # warms up the workers
        time.sleep(5)

        latencies = [
            loggers.measure_latency(loggers.post_individually, [series])[1]
            for series in shuffled_series[:7]
        ]
        yield (
            "A single value, from its POST to its QC result: median and worst of seven",
            f"{statistics.median(latencies):.2f} s, {max(latencies):.2f} s",
        )
        reviewer_clients = [
            ApiClient(port, network, f"reviewer{index}", Role.REVIEWER)
            for index in range(reviewer_count)
        ]
        with _simulate_reviewers(reviewer_clients) as outcome_counts:
            for method, send in (
                ("in one POST", loggers.post_batch),
                ("a POST each", loggers.post_individually),
            ):
                store_seconds, assess_seconds = loggers.measure_latency(send, shuffled_series)
                yield (
                    f"{len(shuffled_series):,} new values, {method}, beside the reviewers",
                    f"stored in {store_seconds:.1f} s, assessed in {assess_seconds:.1f} s",
                )
        summary = ", ".join(f"{count:,} {outcome}" for outcome, count in outcome_counts.items())
        yield f"The {reviewer_count} reviewers meanwhile", summary


def _get_last_measurement(series: Series, values: Floats) -> float:
    """Return the last value that is neither NaN nor a missing-value code."""
    is_missing = np.isnan(values) | find_missing_codes(
        values, values, get_variable(series.variable)
    )
    return float(values[~is_missing][-1])


@contextmanager
def _simulate_reviewers(clients: list[ApiClient]) -> Iterator[Counter[str]]:
    """Run a reviewer for each client, which loads an episode's values, waits and decides on it."""
    stop, outcome_counts = threading.Event(), Counter({"decisions": 0, "errors": 0})

    def run_reviewer(client_index: int, client: ApiClient) -> None:
        rng = random.Random(client_index)
        while not stop.is_set():
            try:
                queue = client("episodes/", status="open", limit=50)["results"]
                episode = next(
                    episode for episode in queue if episode["id"] % len(clients) == client_index
                )
                client(
                    f"series/{episode['series']}/values/",
                    format="json",
                    start=episode["start"],
                    end=episode["end"],
                )
                if not stop.wait(rng.uniform(0, 2 * REVIEW_SECONDS)):
                    action = "accept" if episode["suggestions"] else "keep"
                    client(f"episodes/{episode['id']}/{action}/", {"version": episode["version"]})
                    outcome_counts["decisions"] += 1
            except HTTPError as error:
                outcome_counts["version conflicts" if error.code == 409 else "errors"] += 1
            except StopIteration:
                stop.wait(REVIEW_SECONDS)

    with ThreadPoolExecutor(len(clients)) as pool:
        futures = [pool.submit(run_reviewer, *future) for future in enumerate(clients)]
        try:
            time.sleep(REVIEW_SECONDS)
            yield outcome_counts
        finally:
            stop.set()
        for indexed_client in futures:
            indexed_client.result()
