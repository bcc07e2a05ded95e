"""Buoy transformer: speed at the paper's sizes, ablation, and the two cleaning presets."""

import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from analytics.continuous.training import tuning
from analytics.core.arrays import Floats, Mask
from analytics.core.settings import Settings, TransformerConfig
from analytics.evaluation.report import ReportTable
from analytics.forecasting.base import EstimatorInput, Weights
from analytics.forecasting.transformer import estimator, preprocessing
from analytics.simulation.faults.continuous import generate_gap_mask
from benchmarks._case_data import BenchmarkCase, compute_absolute_errors, interpolate_midpoints
from benchmarks.harness import format_metric

TRAINING_ROWS, TEST_ROWS = 10_258, 4_576  # record counts of the paper
OUTLIER_SIGMAS, ROWS_PER_DAY = 3, 144
ARCHITECTURES = {
    "BiLSTM": TransformerConfig(encoders=0),
    "Transformer-LSTM": TransformerConfig(bidirectional=False),
    "Transformer-BiLSTM": TransformerConfig(),
}
LINEAR_BASELINE = "straight line"


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    case = BenchmarkCase.from_directory(data_directory / "cases" / "buoy-hatteras")
    records = tuning.build_weather_inputs(list(case.series.values()), Settings())
    return [
        _measure_speed(records, case),
        _run_ablation(records, case),
        _compare_cleaning_presets(records, case),
    ]


def _measure_speed(records: list[EstimatorInput], case: BenchmarkCase) -> ReportTable:
    rows = []
    estimator.fit([records[0].select_rows(slice(500))], [], Settings())  # imports the optimiser
    for record in records:
        start = time.perf_counter()
        [weights] = estimator.fit([record.select_rows(slice(TRAINING_ROWS))], [], Settings())
        assert weights
        test_record = case.mask_faults(record).select_rows(
            slice(TRAINING_ROWS, TRAINING_ROWS + TEST_ROWS)
        )
        training_end = time.perf_counter()
        [(centre, _)] = estimator.predict([weights], [test_record])
        seconds = (
            format_metric(training_end - start, 1),
            format_metric(time.perf_counter() - training_end, 2),
        )
        model_errors, baseline_errors = (
            compute_absolute_errors(test_record, centre),
            compute_absolute_errors(test_record, interpolate_midpoints(test_record)),
        )
        ratios = (
            np.sqrt(model_errors @ model_errors / (baseline_errors @ baseline_errors)),
            model_errors.mean() / baseline_errors.mean(),
            _compute_gap_error_ratio(weights, test_record),
        )
        rows.append(
            [" ".join(record.key[:2]), *seconds, *(format_metric(float(ratio)) for ratio in ratios)]
        )
    column_names = [
        "series",
        "training, s",
        "checking, s",
        "RMSE over the line's",
        "MAE over the line's",
        "the same in gaps",
    ]
    return ReportTable(
        f"Trained on {TRAINING_ROWS:,} records, checking the next {TEST_ROWS:,}", column_names, rows
    )


def _compute_gap_error_ratio(weights: Weights, record: EstimatorInput) -> float:
    """Return the imputation MAE over that of linear interpolation, in gaps cut from this series."""
    is_input = record.is_valid & ~generate_gap_mask(len(record.times), np.random.default_rng(0), 50)
    [filled] = estimator.impute_gaps([weights], [replace(record, is_valid=is_input)])
    interpolated = np.interp(
        np.arange(len(is_input)), np.flatnonzero(is_input), record.values[is_input]
    )
    errors = np.abs(record.values - [filled, interpolated])[
        :, record.is_valid & np.isfinite(filled)
    ]
    return errors[0].mean() / errors[1].mean()


def _run_ablation(records: list[EstimatorInput], case: BenchmarkCase) -> ReportTable:
    """Compare the architectures.

    Errors are computed with the labelled faults masked. Detection runs on the measured values, with
    only stuck runs masked.
    """
    split_indices = [
        len(record.times) * TRAINING_ROWS // (TRAINING_ROWS + TEST_ROWS) for record in records
    ]
    training_records = [
        record.select_rows(slice(index))
        for record, index in zip(records, split_indices, strict=True)
    ]
    weights_by_method = {}
    for method, architecture in ARCHITECTURES.items():
        nets = {record.key.variable: architecture for record in records}
        weights_by_method[method] = estimator.fit(
            training_records, [], Settings.model_validate({"buoys": {"nets": nets}})
        )

    errors, counts = defaultdict(list), defaultdict(list)
    for split_index, full_record in enumerate(records):
        record = full_record.select_rows(slice(split_indices[split_index], None))
        clean, variable = case.mask_faults(record), record.key.variable
        raw, (is_faulty, is_scored) = (
            case.restore_measured_values(record),
            case.get_fault_masks(record),
        )
        raw = replace(
            raw, is_valid=raw.is_valid & ~preprocessing.run_cleaning_checks(raw, "learned").is_stuck
        )
        tested = np.where(raw.is_valid, raw.values, np.nan)
        alarms = {
            "3-sigma": _find_daily_outliers(tested, use_grubbs=False),
            "Grubbs": _find_daily_outliers(tested, use_grubbs=True),
        }
        for method in [LINEAR_BASELINE, *ARCHITECTURES]:
            if weights := method in weights_by_method and weights_by_method[method][split_index]:
                centres = [
                    forecast.centre for forecast in estimator.predict([weights] * 2, [clean, raw])
                ]
            else:
                centres = [interpolate_midpoints(clean), interpolate_midpoints(raw)]
            spread = compute_absolute_errors(
                clean, np.full(len(tested), clean.values[clean.is_valid].mean())
            )
            errors[variable, method].append([compute_absolute_errors(clean, centres[0]), spread])
            residuals = tested - centres[1]
            alarms[method] = np.abs(residuals - np.nanmean(residuals)) > OUTLIER_SIGMAS * np.nanstd(
                residuals
            )
        for method, alarm in alarms.items():
            masks = alarm & is_scored, alarm & (is_scored | ~is_faulty), is_scored & raw.is_valid
            counts[variable, method].append([mask.sum() for mask in masks])

    rows = []
    for variable, method in sorted(counts, key=lambda pair: pair[0]):
        error_cells = ["", "", ""]
        if (variable, method) in errors:
            error, spread = np.hstack(errors[variable, method])
            r2 = 1 - error @ error / (spread @ spread)
            error_cells = [
                format_metric(metric, 4) for metric in (error.mean(), np.mean(error**2) ** 0.5, r2)
            ]
        hit_count, alarm_count, fault_count = np.sum(counts[variable, method], axis=0)
        detection_metrics = (
            hit_count / max(alarm_count, 1),
            hit_count / fault_count,
            2 * hit_count / (alarm_count + fault_count),
        )
        rows.append(
            [
                variable,
                method,
                *error_cells,
                *(format_metric(metric, 2) for metric in detection_metrics),
            ]
        )
    column_names = ["variable", "method", "MAE", "RMSE", "R2", "precision", "recall", "F1"]
    return ReportTable("Ablation, on the last 31% of both buoys", column_names, rows)


def _find_daily_outliers(values: Floats, use_grubbs: bool) -> Mask:
    """Flag each day's outliers: beyond three standard deviations, or by a repeated Grubbs test at
    5%.
    """
    alarms = np.zeros(len(values), bool)
    for start in range(0, len(values), ROWS_PER_DAY):
        rows = start + np.flatnonzero(np.isfinite(values[start : start + ROWS_PER_DAY]))
        while (count := len(rows)) > 2 and np.ptp(values[rows]):
            scores = np.abs(stats.zscore(values[rows], ddof=1))
            if not use_grubbs:
                alarms[rows] = scores > OUTLIER_SIGMAS
                break
            t_critical = stats.t.isf(0.05 / (2 * count), count - 2)
            if scores.max() <= (count - 1) * t_critical / np.sqrt(
                count * (count - 2 + t_critical**2)
            ):
                break
            alarms[rows[scores.argmax()]] = True
            rows = np.delete(rows, scores.argmax())
    return alarms


def _compare_cleaning_presets(records: list[EstimatorInput], case: BenchmarkCase) -> ReportTable:
    fractions = defaultdict(list)
    for record in records:
        raw, (is_faulty, _) = case.restore_measured_values(record), case.get_fault_masks(record)
        failed = [
            np.logical_or(*preprocessing.run_cleaning_checks(raw, preset))
            for preset in ("paper", "learned")
        ]
        fractions[record.key.variable].append(
            [is_dropped[raw.is_valid & ~is_faulty].mean() for is_dropped in failed]
        )
    rows = [
        [variable, *(f"{fraction:.2%}" for fraction in np.mean(preset_fractions, axis=0))]
        for variable, preset_fractions in fractions.items()
    ]
    return ReportTable(
        "Valid values that the cleaning drops", ["variable", "paper", "learned"], rows
    )
