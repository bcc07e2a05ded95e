"""Accuracy of the three temporal bands on the last third of a record, which they were not fitted
on.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from analytics.core.assessment import Band
from analytics.core.progress import ignore_progress
from analytics.core.series import Series
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import Settings
from analytics.core.timeline import Timeline
from analytics.evaluation.report import ReportTable
from analytics.forecasting.bands import fit_bands, predict_bands
from analytics.forecasting.base import EstimatorInput
from analytics.numerics import rolling
from benchmarks._case_data import BenchmarkCase

CASES = ("river-rhine", "tide-salish", "labelled-logan")
BANDS = ("horizontal", "longitudinal", "statistical")
DAY = np.timedelta64(1, "D")
TRAINING_DURATIONS = {"the first two thirds": 36_500 * DAY, "their last two weeks": 14 * DAY}


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    networks = {}
    for name in CASES:
        case = BenchmarkCase.from_directory(data_directory / "cases" / name)
        networks[name] = [_build_record(case, series) for series in case.series.values()]
    rows = [
        [label, name, *_compute_mean_scores(records, duration)]
        for label, duration in TRAINING_DURATIONS.items()
        for name, records in networks.items()
    ]
    error_columns, coverage_columns = (
        (f"{name} error" for name in BANDS[:2]),
        (f"coverage: {name}" for name in BANDS),
    )
    return [
        ReportTable(
            "Bands in a season outside the training data",
            ["Fitted on", "Record", *error_columns, *coverage_columns],
            rows,
        )
    ]


def _build_record(case: BenchmarkCase, series: Series) -> EstimatorInput:
    """Return the estimator input, with faults and gaps interpolated linearly and marked invalid."""
    timeline, properties = Timeline.from_series(series), SeriesProperties.from_series(series)
    values = properties.transform(timeline.values)
    # Variables outside the catalogue get these three bands; a renamed temperature does too.
    key = series.key._replace(variable=f"generic {series.key.variable}")
    unmasked = EstimatorInput(
        series.key,
        timeline.times,
        values,
        np.isfinite(values),
        properties.step,
        properties.transformed_resolution,
    )
    is_valid, rows = case.mask_faults(unmasked).is_valid, np.arange(len(values))
    imputed = np.interp(rows, rows[is_valid], values[is_valid])
    return EstimatorInput(
        key, timeline.times, imputed, is_valid, properties.step, properties.transformed_resolution
    )


def _compute_mean_scores(records: list[EstimatorInput], duration: np.timedelta64) -> list[str]:
    """Return the error ratios and coverages, averaged over the series."""
    split_indices = [len(record.times) * 2 // 3 for record in records]
    training_records = [
        record.select_rows(
            slice(np.searchsorted(record.times, record.times[split_index] - duration), split_index)
        )
        for record, split_index in zip(records, split_indices, strict=True)
    ]
    bands = predict_bands(
        fit_bands(training_records, Settings(), ignore_progress)[0], records, ignore_progress
    )
    scores = defaultdict(list)
    for record, split_index in zip(records, split_indices, strict=True):
        for name, band in bands[record.key].items():
            scores[name].append(_score_band(record, name, band, split_index))
    errors, coverages = np.transpose([np.mean(scores[name], axis=0) for name in BANDS])
    return [
        *(f"{error:.2f}" for error in errors[:2]),
        *(f"{coverage:.1%}" for coverage in coverages),
    ]


def _score_band(
    record: EstimatorInput, name: str, band: Band, split_index: int
) -> tuple[float, float]:
    """Return the band's MAE over that of persistence, and its coverage."""
    valid_values = np.where(record.is_valid, record.values, np.nan)
    persistence = rolling.shift_values(
        valid_values, int(DAY // record.step) if name == "horizontal" else 1
    )
    errors = np.abs(valid_values - np.array([band.centre, persistence]))
    is_scored = np.isfinite(errors).all(axis=0) & (np.arange(len(valid_values)) >= split_index)
    is_covered = (valid_values >= band.lower) & (valid_values <= band.upper)
    return errors[0, is_scored].mean() / errors[1, is_scored].mean(), is_covered[is_scored].mean()
