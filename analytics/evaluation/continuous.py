"""Report tables that score the detection, the bands and the suggestions of continuous series."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from analytics.continuous.prepared_series import prepare_series
from analytics.core.arrays import Floats, Mask
from analytics.core.assessment import NETWORK_BAND, Band, FaultKind
from analytics.evaluation.experiment import EvaluationResult
from analytics.evaluation.report import ReportTable
from analytics.forecasting.base import EstimatorInput
from analytics.forecasting.calibration import select_calibration_rows
from analytics.numerics import circular, rolling

type AlarmFunction = Callable[[EvaluationResult], Mask]


def build_continuous_tables(results: Sequence[EvaluationResult]) -> list[ReportTable]:
    """Return the tables that have rows; none if no significant fault was injected."""
    if not any(result.case.is_significant.any() for result in results):
        return []
    band_names = sorted(
        {name for result in results for name in result.assessment.bands} - {NETWORK_BAND}
    )
    tables = [
        _build_detection_table(results, band_names),
        _build_fault_kind_table(results),
        _build_band_table(results, band_names),
        _build_imputation_table(results),
    ]
    return [table for table in tables if table.rows]


def _get_flag_alarms(result: EvaluationResult) -> Mask:
    return result.assessment.kind > FaultKind.GAP


def _compute_rule_and_band_alarms(band_names: Collection[str], result: EvaluationResult) -> Mask:
    """Mark rows that fail a rule or lie outside a named band: the hydrology paper's Table 2."""
    prepared = prepare_series(result.series, result.baseline, is_live=False)
    rules, assessment = prepared.rule_results, result.assessment
    alarms = (rules.is_extreme | rules.is_abrupt)[~prepared.timeline.is_padding]
    for name in assessment.bands.keys() & band_names:
        alarms |= prepared.properties.is_outside_band(assessment.value, assessment.bands[name])
    return alarms


def _build_detection_table(
    results: Sequence[EvaluationResult], band_names: list[str]
) -> ReportTable:
    """Compare the flags with the rules and with each combination of bands, by fault."""
    bands_by_label: dict[str, Collection[str]] = {"rules alone": []}
    bands_by_label |= {f"rules and {name}": [name] for name in [*band_names, NETWORK_BAND]}
    bands_by_label[f"rules and all {len(band_names)} bands"] = band_names
    bands_by_label |= {f"  without {name}": set(band_names) - {name} for name in band_names}
    detectors: dict[str, AlarmFunction] = {
        label: partial(_compute_rule_and_band_alarms, names)
        for label, names in bands_by_label.items()
    }
    detectors["the classifier (flag 3 or 4)"] = _get_flag_alarms
    rows = []
    for label, compute_alarms in detectors.items():
        case_alarms = [(result.case, compute_alarms(result)) for result in results]
        hits = np.concatenate([case.compute_fault_hits(alarms) for case, alarms in case_alarms])
        false_count = sum(
            len(case.compute_false_alarm_lengths(alarms)) for case, alarms in case_alarms
        )
        f1_score = 2 * hits.sum() / max(hits.sum() + len(hits) + false_count, 1)
        rows.append(
            [label, f"{hits.sum():,} of {len(hits):,}", f"{false_count:,}", f"{f1_score:.2f}"]
        )
    return ReportTable("Simulated faults", ["found by", "found", "false alarms", "F1"], rows)


def _build_fault_kind_table(results: Sequence[EvaluationResult]) -> ReportTable:
    hits_by_kind = defaultdict(list)
    for result in results:
        case = result.case
        _, first_rows = np.unique(case.fault_ids[case.is_significant], return_index=True)
        kinds = result.injected_kinds[case.is_significant][first_rows]
        for kind, hit in zip(kinds, case.compute_fault_hits(_get_flag_alarms(result)), strict=True):
            hits_by_kind[FaultKind(kind)].append(hit)
    rows = [
        [kind.label, f"{sum(hits):,} of {len(hits):,}"]
        for kind, hits in sorted(hits_by_kind.items())
    ]
    return ReportTable("The classifier, by kind of fault", ["kind", "found"], rows)


def _build_band_table(results: Sequence[EvaluationResult], band_names: list[str]) -> ReportTable:
    rows = []
    for name in band_names:
        scores = [
            _score_band(result, name) for result in results if name in result.assessment.bands
        ]
        coverage, relative_error = np.nanmean(scores, axis=0)
        rows.append([name, f"{coverage:.1%}", f"{relative_error:.2f}"])
    column_names = ["band", "valid values covered", "error over that of its last input"]
    return ReportTable("Bands, on held-out rows", column_names, rows)


def _score_band(result: EvaluationResult, name: str) -> tuple[float, float]:
    """Return a band's coverage, and its error relative to persistence, on held-out valid rows."""
    assessment, properties = result.assessment, result.properties
    band, step = assessment.bands[name], properties.step
    valid_values = np.where(assessment.kind == FaultKind.NONE, result.case.true_values, np.nan)
    # The horizontal estimator's latest input is the same time on the previous day.
    lag = max(round(np.timedelta64(1, "D") / step), 1) if name == "horizontal" else 1
    forecasts = np.array([band.centre, rolling.shift_values(valid_values, lag)])
    band_errors, persistence_errors = np.abs(properties.compute_difference(valid_values, forecasts))
    rows = np.isfinite(band_errors + persistence_errors)
    rows &= select_calibration_rows(
        EstimatorInput(result.series.key, assessment.times, valid_values, rows, step, 0)
    )
    if not persistence_errors[rows].any():
        return np.nan, np.nan
    coverage = 1 - properties.is_outside_band(valid_values, band)[rows].mean()
    return coverage, band_errors[rows].mean() / persistence_errors[rows].mean()


def _build_imputation_table(results: Sequence[EvaluationResult]) -> ReportTable:
    scores_by_variable = defaultdict(list)
    for result in results:
        scores_by_variable[result.series.key.variable].append(_score_imputations(result))
    rows = []
    for variable, series_scores in scores_by_variable.items():
        scores = np.hstack(series_scores)
        if count := scores.shape[1]:
            error, linear_error, coverage = scores.mean(axis=1)
            ratio = f"{error / linear_error:.2f}" if linear_error else ""
            rows.append([variable, f"{count:,}", f"{error:.3g}", ratio, f"{coverage:.1%}"])
    column_names = [
        "variable",
        "values",
        "mean error",
        "over a straight line's",
        "in the 95% interval",
    ]
    return ReportTable("Simulated gaps", column_names, rows)


def _score_imputations(result: EvaluationResult) -> Floats:
    """Return (3, gap rows): the suggestion's error, linear interpolation's, and 1 if covered."""
    assessment, properties = result.assessment, result.properties
    true_values = result.case.true_values
    valid_rows = np.flatnonzero(assessment.kind == FaultKind.NONE)
    valid_values = assessment.value[valid_rows]
    if properties.is_circular:
        valid_values = circular.unwrap_across_gaps(valid_values)
    linear_fill = np.interp(np.arange(len(true_values)), valid_rows, valid_values)
    estimates = np.array([assessment.suggested, linear_fill])
    interval = Band(assessment.suggested, assessment.lower, assessment.upper)
    is_covered = ~properties.is_outside_band(true_values, interval)
    scores = np.array([*np.abs(properties.compute_difference(estimates, true_values)), is_covered])
    return scores[:, np.isnan(assessment.value) & np.isfinite(scores).all(axis=0)]
