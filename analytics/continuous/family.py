"""The `Family` of continuous series: the order of the stages in a fit and in an assessment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from analytics.continuous.adaptation.stage import adapt_detections
from analytics.continuous.adaptation.training import build_reviewed_window, fit_adaptation
from analytics.continuous.context_margin import DETECTION_ROUNDS
from analytics.continuous.fault_detection import (
    DetectionConfig,
    detect_faults,
    suppress_unreported_flags,
)
from analytics.continuous.imputation.ensemble import combine_imputations
from analytics.continuous.model import ContinuousDetector, ContinuousModel
from analytics.continuous.network_state import (
    NetworkState,
    build_estimator_inputs,
    build_network_state,
    map_states,
    refine_estimates,
    update_estimates,
)
from analytics.continuous.postprocessing.stages import flag_level_shifts
from analytics.continuous.prepared_series import PreparedSeries, prepare_series
from analytics.continuous.results import ResultContext, build_assessment
from analytics.continuous.series_state import SeriesState
from analytics.continuous.training.baseline import build_empty_baseline, fit_initial_baseline
from analytics.continuous.training.diagnostics import build_continuous_diagnostics
from analytics.continuous.training.ensemble_weights import fit_ensemble_weights_by_series
from analytics.continuous.training.trainer import fit_delayed_detector, fit_live_detector
from analytics.core.assessment import Assessment
from analytics.core.progress import ignore_progress, iterate_with_progress
from analytics.core.series import Key, Series
from analytics.family import AssessContext, FitContext, FitResult, Mode
from analytics.forecasting import bands
from analytics.forecasting.wavix.input_selection import describe_unused_inputs
from analytics.numerics.parallel import map_in_threads
from analytics.numerics.sampling import subsample_history

_SECOND = np.timedelta64(1, "s")
_MAX_STEP_QUANTILE = 0.99  # of a series' intervals; longer ones do not affect the context margin


class ContinuousFamily:
    def fit(
        self, history: Sequence[Series], context: FitContext[ContinuousModel]
    ) -> FitResult[ContinuousModel]:
        """Fit the baselines, detectors, bands and imputation weights, and adapt to the reviews."""
        settings, previous, base = context.settings, context.previous_model, context.base_model
        progress = context.progress if history else ignore_progress
        include_live = Mode.LIVE in context.modes
        full_history, history = history, subsample_history(history)
        targets = {
            series.key: series
            for series in history
            if context.targets is None or series.key in context.targets
        }

        progress("Learning each series", 0, 1)
        keys = [series.key for series in history]
        baselines = dict(zip(keys, map_in_threads(fit_initial_baseline, history), strict=True))
        network = build_network_state(
            SeriesState.from_prepared(prepare_series(series, baselines[series.key], is_live=False))
            for series in history
            if baselines[series.key].change_scale
        )
        progress("Learning each series", 1, 1)

        delayed_detector, network = fit_delayed_detector(
            network, settings, progress, base.delayed_detector if base else None
        )
        estimator_inputs = list(build_estimator_inputs(network).values())
        predictor_keys = {
            key: [predictor.key for predictor in estimator.regression.predictors]
            for key, estimator in delayed_detector.estimators.items()
        }
        band_weights, skip_reasons = bands.fit_bands(
            estimator_inputs,
            settings,
            progress,
            previous.band_weights if previous else None,
            predictor_keys,
            include_live,
            _index_pretrained_weights(base) if base else None,
            targets,
        )
        live_detector = None
        if include_live:
            live_detector = fit_live_detector(
                network, delayed_detector, settings, progress, base.live_detector if base else None
            )
        max_steps = [
            np.quantile(np.diff(estimator_input.times), _MAX_STEP_QUANTILE)
            for estimator_input in estimator_inputs
        ]
        model = ContinuousModel(
            baselines=baselines | {key: state.prepared.baseline for key, state in network.items()},
            delayed_detector=delayed_detector,
            live_detector=live_detector,
            band_weights=band_weights,
            ensemble_weights=fit_ensemble_weights_by_series(
                network, delayed_detector.estimators, band_weights
            ),
            max_step_seconds=max(max_steps, default=_SECOND) / _SECOND,
        )
        model = _adapt_to_reviews(model, full_history, context)
        diagnostics = model.review_messages + build_continuous_diagnostics(
            targets.values(), delayed_detector, skip_reasons
        )
        return FitResult(model, diagnostics + describe_unused_inputs(settings, baselines))

    def assess(
        self, model: ContinuousModel, window: Sequence[Series], context: AssessContext
    ) -> dict[Key, Assessment]:
        """Assess the targets. A series without an estimator in `model` gets only rule checks."""
        detector = model.live_detector if context.mode is Mode.LIVE else model.delayed_detector
        if detector is None:
            raise ValueError("this model was not fitted for live mode")

        def prepare_with_baseline(series: Series) -> PreparedSeries:
            baseline = model.baselines.get(series.key) or build_empty_baseline(series)
            wave_affected_times = context.wave_affected_times.get(series.key)
            return prepare_series(series, baseline, detector.is_live, wave_affected_times)

        prepared_window = map_in_threads(prepare_with_baseline, window)
        network = _run_detection_rounds(prepared_window, detector, context)
        if detector.adaptation and detector.adaptation.changes_flags:
            network = adapt_detections(network, detector.adaptation, model.band_weights)
            network = refine_estimates(network, detector.estimators)
        estimator_inputs = build_estimator_inputs(network)
        if context.mode is Mode.DELAYED:
            imputations = bands.impute_with_estimators(model.band_weights, estimator_inputs)
            estimator_inputs = combine_imputations(
                estimator_inputs, imputations, model.ensemble_weights
            )

        result_context = ResultContext(
            model=model,
            detector=detector,
            network=network,
            estimator_inputs=estimator_inputs,
            live_start=context.live_start,
        )
        targets = [prepared for prepared in prepared_window if prepared.key in context.targets]
        assessments = map_in_threads(
            lambda prepared: build_assessment(prepared, result_context),
            targets,
            partial(context.progress, "Suggesting and drawing bands"),
        )
        return dict(zip((prepared.key for prepared in targets), assessments, strict=True))


def _run_detection_rounds(
    prepared_window: Sequence[PreparedSeries], detector: ContinuousDetector, context: AssessContext
) -> NetworkState:
    """Alternate estimation and detection, so that a masked fault no longer affects other series."""
    network = build_network_state(
        SeriesState.from_prepared(prepared)
        for prepared in prepared_window
        if prepared.key in detector.estimators and len(prepared.values)
    )
    config = DetectionConfig(
        classifiers={name: [classifier] for name, classifier in detector.classifiers.items()},
        threshold=context.threshold,
        log_odds_offsets=detector.log_odds_offsets,
    )
    stage = "Detecting faults live" if detector.is_live else "Detecting faults"
    for _ in iterate_with_progress(range(DETECTION_ROUNDS), stage, context.progress):
        network = update_estimates(network, detector.estimators)
        network = detect_faults(network, detector.estimators, config)
    network = map_states(flag_level_shifts, refine_estimates(network, detector.estimators))
    return suppress_unreported_flags(network)


def _adapt_to_reviews(
    model: ContinuousModel, history: Sequence[Series], context: FitContext[ContinuousModel]
) -> ContinuousModel:
    """Run each detector on the reviewed raw values, and fit its adaptation to their labels."""
    window, labels = build_reviewed_window(history, model)
    if not labels:
        return model

    def adapt_detector(detector: ContinuousDetector) -> ContinuousDetector:
        prepared_window = [
            prepare_series(series, model.baselines[series.key], detector.is_live)
            for series in window
        ]
        assess_context = AssessContext(labels.keys(), context.settings.suspect_from)
        network = _run_detection_rounds(prepared_window, detector, assess_context)
        return replace(detector, adaptation=fit_adaptation(network, labels, model.band_weights))

    stage = "Learning from the reviews"
    context.progress(stage, 0, 1)
    model = replace(
        model,
        delayed_detector=adapt_detector(model.delayed_detector),
        live_detector=adapt_detector(model.live_detector) if model.live_detector else None,
    )
    context.progress(stage, 1, 1)
    return model


def _index_pretrained_weights(base_model: ContinuousModel) -> bands.PretrainedWeights:
    """Index the band weights of `base_model` by variable, sampling step and estimator label."""
    return {
        (key.variable, base_model.baselines[key].properties.step, label): weights
        for key, weights_by_label in base_model.band_weights.items()
        for label, weights in weights_by_label.items()
    }
