"""Wavix: joint imputation of 1,600 mutually dependent missing values, and errors on later data."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training import baseline
from analytics.core.arrays import Floats
from analytics.core.series import Series, find_rows_between
from analytics.core.settings import Settings
from analytics.evaluation.report import ReportTable
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.forecasting.wavix import estimator
from benchmarks._case_data import BenchmarkCase, compute_absolute_errors, interpolate_midpoints
from benchmarks.harness import format_metric

STATION_COUNT, MISSING_VALUE_COUNT = 7, 1600
TEST_START = np.datetime64("2019-10-01", "us")  # the last three months
HOUR = np.timedelta64(1, "h")


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    """Use the hourly wave heights of the seven most complete stations, each predicted by the
    others.
    """
    case = BenchmarkCase.from_directory(data_directory / "cases" / "waves-carolina")
    heights = [
        _build_hourly_input(series, case)
        for key, series in case.series.items()
        if key.variable == "wave_height"
    ]
    heights = sorted(heights, key=lambda record: -record.is_valid.sum())[:STATION_COUNT]
    training_records, test_records = (
        link_predictors(
            [record.select_rows(find_rows_between(record.times, *period)) for record in heights]
        )
        for period in ((None, TEST_START), (TEST_START, None))
    )
    weights = [
        series_weights
        for series_weights in estimator.fit(training_records, [], Settings())
        if series_weights
    ]
    return [
        _compare_imputations(weights, test_records),
        _compare_predictions(weights, test_records),
    ]


def link_predictors(records: Sequence[EstimatorInput]) -> list[EstimatorInput]:
    return [
        replace(record, predictors=tuple(other for other in records if other is not record))
        for record in records
    ]


def impute_sequentially(
    weights: Sequence[Weights], records: Sequence[EstimatorInput]
) -> list[Floats]:
    """Impute one series after another, treating earlier imputations as measurements."""
    records_by_key, imputations = {record.key: record for record in records}, []
    for series_weights, record in zip(weights, records, strict=True):
        predictors = tuple(
            records_by_key.get(predictor.key, predictor) for predictor in record.predictors
        )
        [filled] = estimator.impute_gaps([series_weights], [replace(record, predictors=predictors)])
        values, is_valid = (
            np.where(record.is_valid, record.values, filled),
            record.is_valid | np.isfinite(filled),
        )
        records_by_key[record.key] = replace(record, values=values, is_valid=is_valid)
        imputations.append(filled)
    return imputations


def _build_hourly_input(series: Series, case: BenchmarkCase) -> EstimatorInput:
    """Keep each hour's first value, because the reporting minute varies."""
    rows = np.unique(series.times.astype("M8[h]"), return_index=True)[1]
    hourly = Series.from_unsorted(series.key, series.times[rows], series.values[rows])
    prepared = prepare_series(hourly, baseline.fit_initial_baseline(hourly), is_live=False)
    state = SeriesState.from_prepared(prepared)
    return case.mask_faults(state.build_estimator_input(state.valid_values))


def _inject_outages(records: list[EstimatorInput]) -> list[EstimatorInput]:
    """Mask outages of 6 to 48 hours, each at two to four stations at once."""
    rng, masked_records = (
        np.random.default_rng(0),
        [replace(record, is_valid=record.is_valid.copy()) for record in records],
    )
    remaining_count = MISSING_VALUE_COUNT
    while remaining_count:
        start, hours = TEST_START + rng.integers(24, 88 * 24) * HOUR, rng.integers(6, 49)
        for index in rng.choice(len(masked_records), rng.integers(2, 5), replace=False):
            rows = find_rows_between(masked_records[index].times, start, start + hours * HOUR)
            masked_indices = (
                rows.start + np.flatnonzero(masked_records[index].is_valid[rows])[:remaining_count]
            )
            masked_records[index].is_valid[masked_indices] = False
            remaining_count -= len(masked_indices)
    return link_predictors(masked_records)


def _compare_imputations(weights: list[Weights], records: list[EstimatorInput]) -> ReportTable:
    masked_records = _inject_outages(records)
    start = time.perf_counter()
    fills = {"all at once": estimator.impute_gaps(weights, masked_records)}
    seconds = time.perf_counter() - start
    fills["in turn"] = impute_sequentially(weights, masked_records)
    fills["straight line"] = [
        np.interp(
            np.arange(len(record.times)),
            np.flatnonzero(record.is_valid),
            record.values[record.is_valid],
        )
        for record in masked_records
    ]
    is_masked = np.concatenate(
        [
            original.is_valid & ~masked.is_valid
            for original, masked in zip(records, masked_records, strict=True)
        ]
    )
    truth = np.concatenate([record.values for record in records])
    errors = {name: np.abs(np.concatenate(fill) - truth)[is_masked] for name, fill in fills.items()}
    is_filled = np.isfinite(errors["all at once"])
    rows = [[name, f"{error[is_filled].mean():.1%}", ""] for name, error in errors.items()]
    rows[0][2] = format_metric(seconds, 2)
    title = f"{is_filled.sum():,} missing hourly wave heights at {len(masked_records)} stations"
    return ReportTable(title, ["filled", "mean error, logarithmic", "s"], rows)


def _compare_predictions(weights: list[Weights], records: list[EstimatorInput]) -> ReportTable:
    rows = []
    for record, (centre, _) in zip(records, estimator.predict(weights, records), strict=True):
        ratio = (
            compute_absolute_errors(record, centre).mean()
            / compute_absolute_errors(record, interpolate_midpoints(record)).mean()
        )
        rows.append([record.key.station, format_metric(ratio)])
    return ReportTable(
        "A masked value, in the last three months", ["station", "MAE over the line's"], rows
    )
