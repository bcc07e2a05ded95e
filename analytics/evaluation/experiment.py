"""The experiment of `qcportal evaluate`: fit and assess continuous series with injected faults."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics.continuous.model import SeriesBaseline
from analytics.continuous.prepared_series import prepare_series
from analytics.continuous.series_state import SeriesState
from analytics.core.arrays import Ints
from analytics.core.assessment import Assessment, FaultKind
from analytics.core.progress import ProgressCallback
from analytics.core.series import Series
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import Settings
from analytics.evaluation.cases import EvaluationCase, build_case_from_state
from analytics.model import NetworkModel
from analytics.numerics.sampling import create_seeded_rng, subsample_history
from analytics.pipeline import assess_window, fit_model

# Between faults, and between gaps: a quarter of the series' rows, within these limits.
_MIN_SPACING_ROWS, _MAX_SPACING_ROWS = 40, 600


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The result for one series. All arrays have the rows of its assessment."""

    model: NetworkModel
    case: EvaluationCase
    injected_kinds: Ints  # FaultKind
    assessment: Assessment

    @property
    def series(self) -> Series:
        return self.case.series

    @property
    def baseline(self) -> SeriesBaseline:
        return self.model.continuous.baselines[self.series.key]

    @property
    def properties(self) -> SeriesProperties:
        return self.baseline.properties


def run_experiment(
    history: Sequence[Series], settings: Settings, progress: ProgressCallback
) -> list[EvaluationResult]:
    """Inject faults and gaps into `history`, then fit a model to the result and assess it.

    The faults already in `history` are detected and removed first, or they would count as false
    alarms. Series that get only rule checks are left out.
    """
    history = subsample_history(history)
    cleaning_progress = _prefix_progress(progress, "Your record")
    model = fit_model(history, settings, cleaning_progress)
    estimated_keys = model.continuous.delayed_detector.estimators.keys()
    assessments = assess_window(model, history, estimated_keys, cleaning_progress)
    cases = {
        series.key: _build_case(
            series, model.continuous.baselines[series.key], assessments[series.key]
        )
        for series in history
        if series.key in assessments
    }

    evaluation_progress = _prefix_progress(progress, "With simulated faults")
    network = [case.series for case, _ in cases.values()]
    model = fit_model(network, settings, evaluation_progress)
    results = []
    for key, assessment in assess_window(model, network, progress=evaluation_progress).items():
        case, injected_kinds = cases[key]
        results.append(EvaluationResult(model, case, injected_kinds, assessment))
    return results


def _build_case(
    series: Series, baseline: SeriesBaseline, assessment: Assessment
) -> tuple[EvaluationCase, Ints]:
    """Remove the rows that `assessment` flags, and inject faults into the rest."""
    prepared = prepare_series(series, baseline, is_live=False)
    flagged_times = assessment.times[assessment.kind != FaultKind.NONE]
    is_flagged = np.isin(prepared.timeline.times, flagged_times)
    state = SeriesState.from_prepared(prepared).with_mask(is_flagged)
    row_count = np.sum(~prepared.timeline.is_padding)
    spacing_rows = int(np.clip(row_count // 4, _MIN_SPACING_ROWS, _MAX_SPACING_ROWS))
    return build_case_from_state(state, create_seeded_rng("evaluate", series.key), spacing_rows)


def _prefix_progress(progress: ProgressCallback, prefix: str) -> ProgressCallback:
    return lambda stage, done, total: progress(f"{prefix}: {stage.lower()}", done, total)
