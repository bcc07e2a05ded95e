"""Scores of an old and a new model on the same injected faults, gaps and reviewed values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Mask, find_runs
from analytics.core.assessment import Assessment, FaultKind
from analytics.core.channels import is_ancillary
from analytics.core.series import Series
from analytics.core.variables import get_variable
from analytics.evaluation.cases import EvaluationCase, build_reviewed_case
from analytics.model import NetworkModel
from analytics.numerics.circular import wrap_angle_difference
from analytics.pipeline import assess_window

type ModelPair = tuple[NetworkModel, NetworkModel]  # the old model, then the new one

# Two fits of nearly the same data differ by chance, so the new model has these tolerances.
# `python -m benchmarks refit` measures that variation.
ERROR_TOLERANCE_FRACTION = 0.2  # of the old model's error count
ERROR_TOLERANCE_SIGMAS = 2.0  # of the Poisson noise of the counts, in addition
IMPUTATION_TOLERANCE_FRACTION = 0.12  # of the old model's mean imputation error
# With fewer gaps, one dry day that a model imputes exactly would decide the comparison.
_MIN_GAP_COUNT = 15
_FALSE_ALARM_ROWS_PER_ERROR = 50  # a shorter false alarm counts as one error


class ComparisonScore(NamedTuple):
    """Additive statistics of two models. Each array holds the old model's, then the new one's."""

    case_count: int  # injected faults, or reviewed periods
    error_counts: Floats  # missed faults plus false alarms
    gap_count: int
    # Summed over the gaps: (the model's fraction of both models' errors + 0.1) * the gap's rows.
    imputation_errors: Floats

    @classmethod
    def sum_scores(cls, scores: Sequence[ComparisonScore]) -> ComparisonScore:
        """Return the field-wise sum of `scores`; zeros if there are none."""
        return cls(
            case_count=sum(score.case_count for score in scores),
            error_counts=sum((score.error_counts for score in scores), np.zeros(2)),
            gap_count=sum(score.gap_count for score in scores),
            imputation_errors=sum((score.imputation_errors for score in scores), np.zeros(2)),
        )

    @property
    def imputation_error_change(self) -> float:
        """The new model's imputation error relative to the old one's, minus 1. Requires a gap."""
        return self.imputation_errors[1] / self.imputation_errors[0] - 1

    @property
    def loss(self) -> float:
        """How much worse the new model is, as a fraction of the tolerance. Over 1 is a failure."""
        old_errors, new_errors = self.error_counts
        poisson_sigma = np.sqrt(old_errors + new_errors + 1)
        error_tolerance = (
            ERROR_TOLERANCE_FRACTION * old_errors + ERROR_TOLERANCE_SIGMAS * poisson_sigma
        )
        imputation_change = self.imputation_error_change if self.gap_count >= _MIN_GAP_COUNT else 0
        imputation_tolerance = IMPUTATION_TOLERANCE_FRACTION + 1 / (self.gap_count + 1) ** 0.5
        return max(
            (new_errors - old_errors) / error_tolerance, imputation_change / imputation_tolerance
        )


def assess_cases(
    models: ModelPair, cases: list[EvaluationCase]
) -> Iterator[tuple[EvaluationCase, list[Assessment]]]:
    """Assess `cases` as one network, and yield each with both models' results for its rows.

    A case is skipped if it is ancillary, or if a model has no result for one of its rows.
    """
    results_by_model = [assess_window(model, [case.series for case in cases]) for model in models]
    for case in cases:
        key, times = case.series.key, case.series.times
        if is_ancillary(key) or any(key not in results for results in results_by_model):
            continue
        assessments = [
            results[key].select_rows(np.isin(results[key].times, times))
            for results in results_by_model
        ]
        if all(len(assessment.times) == len(times) for assessment in assessments):
            yield case, assessments


def score_injected_faults(
    case: EvaluationCase, assessments: list[Assessment], start: np.datetime64
) -> ComparisonScore:
    """Score both models' `assessments` on the injected faults and gaps from `start` on."""
    is_held_out = case.series.times >= start
    case = case._replace(is_significant=case.is_significant & is_held_out)
    old_flags, new_flags = (_is_flagged(assessment) & is_held_out for assessment in assessments)
    # A row that both models flag is probably a real fault of the record, so it is no false alarm.
    case_with_real_faults = case._replace(fault_ids=case.fault_ids + (old_flags & new_flags))
    error_counts = []
    for is_flagged in (old_flags, new_flags):
        is_detected = case.compute_fault_hits(is_flagged)
        alarm_lengths = case_with_real_faults.compute_false_alarm_lengths(is_flagged)
        false_alarm_count = np.maximum(alarm_lengths / _FALSE_ALARM_ROWS_PER_ERROR, 1).sum()
        error_counts.append(np.sum(~is_detected) + false_alarm_count)
    gap_scores = _score_gaps(case, assessments, is_held_out)
    return ComparisonScore(
        case_count=len(is_detected),
        error_counts=np.array(error_counts),
        gap_count=len(gap_scores),
        imputation_errors=sum(gap_scores, np.zeros(2)),
    )


def score_reviewed_values(
    models: ModelPair, window: list[Series], start: np.datetime64
) -> ComparisonScore:
    """Score both models on the reviewers' decisions from `start` on.

    An error is a corrected or rejected period that is not detected, or a flag in a confirmed one.
    """
    cases = [build_reviewed_case(series) for series in window]
    confirmed_masks = {
        series.key: series.is_confirmed
        for series in window
        if series.is_confirmed is not None and series.is_confirmed.any()
    }
    if not confirmed_masks and not any(case.is_significant.any() for case in cases):
        return ComparisonScore.sum_scores([])
    scores = []
    for case, assessments in assess_cases(models, cases):
        is_held_out = case.series.times >= start
        case = case._replace(is_significant=case.is_significant & is_held_out)
        confirmed_periods = _slice_runs(is_held_out & confirmed_masks.get(case.series.key, False))
        error_counts = []
        for is_flagged in map(_is_flagged, assessments):
            is_detected = case.compute_fault_hits(is_flagged)
            false_alarm_count = sum(is_flagged[rows].any() for rows in confirmed_periods)
            error_counts.append(np.sum(~is_detected) + false_alarm_count)
        scores.append(
            ComparisonScore(
                case_count=len(is_detected) + len(confirmed_periods),
                error_counts=np.array(error_counts),
                gap_count=0,
                imputation_errors=np.zeros(2),
            )
        )
    return ComparisonScore.sum_scores(scores)


def _score_gaps(
    case: EvaluationCase, assessments: list[Assessment], is_held_out: Mask
) -> list[Floats]:
    """Return each gap's term of `imputation_errors`, unless both models impute it exactly."""
    errors = np.array([assessment.suggested for assessment in assessments]) - case.true_values
    if get_variable(case.series.key.variable).value_type == "direction":
        errors = wrap_angle_difference(errors)
    is_gap = is_held_out & np.isnan(case.series.values) & np.isfinite(errors).any(axis=0)
    # A missing suggestion counts as twice the other model's error.
    errors = np.where(np.isnan(errors), 2 * errors[::-1], errors)
    errors_by_gap = [np.abs(errors[:, rows]) for rows in _slice_runs(is_gap)]
    return [
        gap_errors.shape[1] * (gap_errors.sum(axis=1) / gap_errors.sum() + 0.1)
        for gap_errors in errors_by_gap
        if gap_errors.any()
    ]


def _slice_runs(mask: Mask) -> list[slice]:
    return [slice(start, stop) for start, stop in zip(*find_runs(mask), strict=True)]


def _is_flagged(assessment: Assessment) -> Mask:
    """Return the rows with any kind of fault other than a gap."""
    return assessment.kind > FaultKind.GAP
