"""Rainfall: kriging throughput, a network of the paper's size, and the paper's tables."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from analytics.core.progress import ignore_progress
from analytics.core.series import Series
from analytics.core.settings import Settings
from analytics.evaluation import rainfall
from analytics.evaluation.report import ReportTable
from analytics.numerics.distance import compute_distances_km
from analytics.numerics.seasons import compute_month_indices
from analytics.pipeline import assess_window, fit_model
from analytics.rainfall import double_mass
from analytics.rainfall.interpolation import bands, methods, topology
from analytics.rainfall.interpolation.variogram import SpatialVariogram
from analytics.simulation.datasets.rainfall import simulate_rainfall
from benchmarks._case_data import BenchmarkCase

PYKRIGE_CALL_COUNT = 3000  # on randomly selected estimates
GAUGE_COUNT, YEAR_COUNT = 812, 8


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    ireland = list(
        BenchmarkCase.from_directory(data_directory / "cases" / "rain-ireland").series.values()
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # isolates the peak memory
        large_network_table = pool.submit(_measure_large_network).result()
    return [
        _compare_kriging_speed(ireland),
        large_network_table,
        *rainfall.build_rainfall_tables(ireland, Settings(), ignore_progress),
    ]


def _compare_kriging_speed(gauges: list[Series]) -> ReportTable:
    """Estimate each gauge and day from its season's neighbours, with one variogram for both
    methods.
    """
    settings, sites = Settings().rain, [series.site for series in gauges]
    days, totals = double_mass.compute_daily_totals(gauges, settings.day_starts)
    allowed = ~np.eye(len(sites), dtype=bool)
    neighbour_links = topology.build_topology(
        days, totals, compute_distances_km(sites, sites), allowed, settings
    ).neighbour_links
    seasons = np.array(settings.season_by_month)[compute_month_indices(days)]
    bands.interpolate_totals(
        methods.compute_idw_weights, 0, np.array([1]), sites, totals
    )  # triggers numba's compilation

    start, estimates = time.perf_counter(), np.empty(totals.shape)
    variogram = SpatialVariogram.fit(sites, totals)
    method = partial(methods.compute_kriging_weights, variogram=variogram)
    for season in settings.seasons:
        is_in_season = seasons == season
        season_totals = totals[:, is_in_season]
        for gauge, links in enumerate(neighbour_links):
            estimates[gauge, is_in_season] = bands.interpolate_totals(
                method, gauge, links[season].sources, sites, season_totals
            )
    estimate_indices = np.argwhere(np.isfinite(estimates + totals))
    rate = len(estimate_indices) / (time.perf_counter() - start)

    start, differences = time.perf_counter(), []
    for gauge, day in np.random.default_rng(0).choice(
        estimate_indices, PYKRIGE_CALL_COUNT, replace=False
    ):
        sources = neighbour_links[gauge][seasons[day]].sources
        sources = sources[np.isfinite(totals[sources, day])]
        if len(sources) > 1:  # PyKrige needs two
            kriging = variogram.build_kriging_interpolator(
                [sites[index] for index in sources], totals[sources, day]
            )
            pykrige_estimate = kriging.execute(
                "points", sites[gauge].longitude, sites[gauge].latitude
            )[0][0]
            differences.append(abs(max(pykrige_estimate, 0) - estimates[gauge, day]))
    pykrige_rate = len(differences) / (time.perf_counter() - start)
    return ReportTable(
        "Leave-one-out kriging of rain-ireland",
        ["method", "estimates", "per second", "times PyKrige's", "largest difference, mm"],
        [
            [
                "one PyKrige call per estimate",
                f"{len(differences):,}",
                f"{pykrige_rate:,.0f}",
                "1",
                "",
            ],
            [
                "reused weights",
                f"{len(estimate_indices):,}",
                f"{rate:,.0f}",
                f"{rate / pykrige_rate:,.0f}",
                f"{max(differences):.1e}",
            ],
        ],
    )


def _measure_large_network() -> ReportTable:
    network = simulate_rainfall(
        np.datetime64("2008-01-01"), round(YEAR_COUNT * 365.25), GAUGE_COUNT
    ).series
    start, cpu = time.perf_counter(), time.process_time()
    model = fit_model(network)
    fit_end = time.perf_counter()
    assess_window(model, network)
    seconds = fit_end - start, time.perf_counter() - fit_end, time.process_time() - cpu
    peak_memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    value_count = sum(len(series.times) for series in network)
    return ReportTable(
        f"A simulated network of {GAUGE_COUNT} gauges for {YEAR_COUNT} years",
        ["values", "fit, s", "check, s", "CPU, s", "peak memory, GB"],
        [
            [
                f"{value_count:,}",
                *(f"{duration:.0f}" for duration in seconds),
                f"{peak_memory_gb:.2f}",
            ]
        ],
    )
