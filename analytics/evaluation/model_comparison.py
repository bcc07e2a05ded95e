"""The test of whether a refitted model may replace the old one, on values held out from both."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from analytics.core.channels import is_cell
from analytics.core.durations import DAY
from analytics.core.series import Key, Series
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import get_variable
from analytics.evaluation.cases import (
    EvaluationCase,
    generate_continuous_cases,
    generate_currents_cases,
    generate_rainfall_cases,
)
from analytics.evaluation.metrics import (
    ComparisonScore,
    ModelPair,
    assess_cases,
    score_injected_faults,
    score_reviewed_values,
)
from analytics.family import FamilyName, get_family_name
from analytics.model import NetworkModel
from analytics.rainfall.preprocessing import tip_logs

INSUFFICIENT_DATA_MESSAGE = (
    "The model stays: too few values have come since its fit to test a new one on."
)

MAX_SERIES_LOSS = 3  # for a single series; the limit for a whole family is 1
_MAX_COPY_COUNT = 12


class HoldoutConfig(NamedTuple):
    """The size of one family's holdout test. A period is a day for rainfall, otherwise a row."""

    fault_label: str  # names the injected faults in the message
    generate_cases: Callable[[Sequence[Series], int], Iterator[list[EvaluationCase]]]
    holdout_periods: int
    context_periods: int  # read before the holdout, but not scored
    evaluated_periods: int  # the target total over all series and corrupted copies
    has_daily_periods: bool = False

    def count_rows(self, series: Series, period_count: int) -> int:
        """Return the number of rows that `series` has in `period_count` periods."""
        if not self.has_daily_periods:
            return period_count
        return period_count * max(int(DAY // estimate_sampling_step(series.times[-100:])), 1)


HOLDOUT_CONFIGS = {
    FamilyName.CONTINUOUS: HoldoutConfig(
        "simulated faults",
        generate_continuous_cases,
        holdout_periods=720,
        context_periods=300,
        evaluated_periods=50_000,
    ),
    FamilyName.RAINFALL: HoldoutConfig(
        "simulated faults of rain",
        generate_rainfall_cases,
        holdout_periods=120,
        context_periods=60,
        evaluated_periods=12_000,
        has_daily_periods=True,
    ),
    FamilyName.CURRENTS: HoldoutConfig(
        "simulated faults of currents",
        generate_currents_cases,
        holdout_periods=48,
        context_periods=24,
        evaluated_periods=40_000,
    ),
}


class ModelComparison(NamedTuple):
    """The result of `compare_models`."""

    loss: float  # the largest degradation, as a fraction of its tolerance
    message: str

    @property
    def is_accepted(self) -> bool:
        return self.loss <= 1


def find_holdout_start(
    history: Sequence[Series], training_end: np.datetime64
) -> np.datetime64 | None:
    """Return the time from which a new fit must exclude all values.

    The old model was fitted on the values before `training_end`. Return None if too few have
    arrived since then to compare the models.
    """
    family_starts = []
    for family, family_series in _prepare_series_by_family(history).items():
        config = HOLDOUT_CONFIGS[family]
        series_starts = []
        has_enough_rows = False
        for series in family_series:
            holdout_row_count = config.count_rows(series, config.holdout_periods)
            new_row_count = _count_rows_from(series, training_end)
            has_enough_rows |= new_row_count >= holdout_row_count // 5
            if new_row_count:  # a closed station must not move the holdout into the past
                row_count = min(holdout_row_count, len(series.times) // 4 + 1)
                series_starts.append(series.times[-row_count])
        if has_enough_rows:
            median_start = sorted(series_starts)[len(series_starts) // 2]
            family_starts.append(max(median_start, training_end))
    return min(family_starts, default=None)


def compare_models(
    old: NetworkModel, new: NetworkModel, history: Sequence[Series], start: np.datetime64
) -> ModelComparison:
    """Compare the models on injected faults and gaps, and on reviewed values, from `start` on.

    The new model is accepted only if it is within the tolerance in every family.
    """
    findings = []
    losses = []
    for family, family_series in _prepare_series_by_family(history).items():
        config = HOLDOUT_CONFIGS[family]
        window = [
            _select_holdout_with_context(config, series, start)
            for series in family_series
            if series.times[-1] >= start
        ]
        scores_by_key = _score_corrupted_copies((old, new), config, window, start)
        if not scores_by_key:
            continue
        injected = ComparisonScore.sum_scores(list(scores_by_key.values()))
        reviewed = score_reviewed_values((old, new), window, start)
        worst_key = max(scores_by_key, key=lambda key: scores_by_key[key].loss)
        worst_series_loss = scores_by_key[worst_key].loss / MAX_SERIES_LOSS
        losses += [injected.loss, reviewed.loss, worst_series_loss]
        if injected.case_count:
            findings.append(_describe_error_counts(injected, config.fault_label))
        if injected.gap_count:
            change = injected.imputation_error_change
            findings.append(
                f"filled {injected.gap_count:,} simulated gaps with {change:+.0%} error"
            )
        if reviewed.case_count:
            findings.append(_describe_error_counts(reviewed, "reviewed periods"))
        if worst_series_loss > 1:
            variable_label = get_variable(worst_key.variable).label
            findings.append(f"did far worse on {variable_label} at {worst_key.station}")
    date = np.datetime_as_string(start, "D")
    if not findings:
        message = f"The model stays: the values since {date} allow no test of a new one."
        return ModelComparison(np.inf, message)
    loss = max(losses)
    conclusion = "no worse" if loss <= 1 else "worse, so the old one stays"
    details = "; ".join(findings)
    message = f"The new model is {conclusion}. On values since {date} it {details}."
    return ModelComparison(loss, message)


def _score_corrupted_copies(
    models: ModelPair, config: HoldoutConfig, window: Sequence[Series], start: np.datetime64
) -> dict[Key, ComparisonScore]:
    """Return each series' total score on copies of `window` with injected faults and gaps.

    All cells of a radar grid count as one series for each variable.
    """
    period_count = sum(
        _count_rows_from(series, start) / config.count_rows(series, 1) for series in window
    )
    if not period_count:
        return {}
    copy_count = min(int(config.evaluated_periods / period_count) + 1, _MAX_COPY_COUNT)
    scores_by_key: dict[Key, list[ComparisonScore]] = {}
    for cases in config.generate_cases(window, copy_count):
        for case, assessments in assess_cases(models, cases):
            key = case.series.key
            if is_cell(key):
                key = key._replace(channel="")
            score = score_injected_faults(case, assessments, start)
            scores_by_key.setdefault(key, []).append(score)
    return {key: ComparisonScore.sum_scores(scores) for key, scores in scores_by_key.items()}


def _prepare_series_by_family(history: Sequence[Series]) -> dict[FamilyName, list[Series]]:
    """Group the non-empty series, with each tipping-bucket log aggregated to hourly totals."""
    series_by_family: dict[FamilyName, list[Series]] = {}
    for series in history:
        if not len(series.times):
            continue
        family = get_family_name(series.key)
        if family is FamilyName.RAINFALL and tip_logs.is_tip_log(series):
            series = tip_logs.aggregate_tips_hourly(series)
        series_by_family.setdefault(family, []).append(series)
    return series_by_family


def _count_rows_from(series: Series, start: np.datetime64) -> int:
    return len(series.select_time_range(start, None).times)


def _select_holdout_with_context(
    config: HoldoutConfig, series: Series, start: np.datetime64
) -> Series:
    """Return the latest rows from `start` on, at most a holdout's, plus the context before them."""
    holdout_row_count = min(
        _count_rows_from(series, start), config.count_rows(series, config.holdout_periods)
    )
    context_row_count = config.count_rows(series, config.context_periods)
    return series.select_rows(slice(-holdout_row_count - context_row_count, None))


def _describe_error_counts(score: ComparisonScore, case_label: str) -> str:
    old_errors, new_errors = score.error_counts
    return (
        f"made {new_errors:.0f} errors, against the old one's {old_errors:.0f}, "
        f"on {score.case_count:,} {case_label}"
    )
