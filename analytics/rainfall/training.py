"""Training of the rainfall detector: regressions, distribution MLP and fault classifier.

Training has several stages. The classifier learns from copies of the record with injected faults.
In delayed mode, each stage first masks the real faults that the previous stage detects.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints
from analytics.core.assessment import FaultKind
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.detection.classifier import FaultClassifier, TrainingExamples
from analytics.numerics import rolling
from analytics.numerics.parallel import map_in_threads
from analytics.numerics.sampling import create_seeded_rng
from analytics.rainfall.daily_state import DailyTotalsState
from analytics.rainfall.detection import RainfallDetector, classify_gauges
from analytics.rainfall.distribution import DistributionMlp
from analytics.rainfall.features import (
    MONOTONE_FEATURE_COUNT,
    STANDARDISED_RESIDUAL_INDEX,
    RainfallFeatureInputs,
    compute_rainfall_features,
    detect_gross_fault_runs,
    list_feature_names,
)
from analytics.rainfall.interpolation.topology import MIN_SHARED_DAYS
from analytics.rainfall.regression import FeatureIndex, GaugeRegression, fit_gauge_regression
from analytics.simulation.faults.rainfall import inject_rainfall_faults


class RainfallTrainingStage(NamedTuple):
    """The hyperparameters of one training stage."""

    mlp_step_count: int
    day_count: int  # target size of all copies with injected faults together
    tree_count: int
    prior_weight: float  # assumed rate of real faults, relative to the rate of injected ones
    prior_exponent: float  # the prior is multiplied by the network's predictability to this power


_STAGES = (
    RainfallTrainingStage(400, 200_000, tree_count=50, prior_weight=0.2, prior_exponent=1.2),
    RainfallTrainingStage(400, 400_000, tree_count=80, prior_weight=0.1, prior_exponent=0.8),
    RainfallTrainingStage(2500, 1_200_000, tree_count=200, prior_weight=0.125, prior_exponent=-1.6),
)
# Long faults have lower weights. Otherwise their many days would dominate the examples, and every
# unusual day would be classified as one of them.
_KIND_WEIGHTS = {
    FaultKind.FALSE_RAIN: 1.5,
    FaultKind.MISSED_RAIN: 1.4,
    FaultKind.UNIT: 1.7,
    FaultKind.BLOCKED: 0.6,
    FaultKind.ACCUMULATED: 0.6,
    FaultKind.SHIFTED: 0.3,
    FaultKind.BIAS: 0.2,
}
_MIN_MASKED_PROBABILITY = 0.6  # of the real faults that are masked between stages
_INJECTED_WEIGHT = 0.5  # sample weight of the days in and next to an injected fault
_INJECTED_MARGIN_DAYS = 8  # valid days next to an injected fault whose features it affects
_FAULT_SPACING_DAYS = 50  # between injected faults
_MAX_FAULT_LENGTH_DAYS = 60  # counted on each side of a day, when subsampling long faults
_CONVECTIVE_UNEXPLAINED_VARIANCE = 0.3  # fraction that is typical of a climate with local showers
_MAX_PREDICTABILITY = 3
_MLP_TRAINING_DAYS = 400_000
_INITIAL_NEIGHBOUR_COUNT = 6  # averaged to impute a total before any regression is fitted


def fit_delayed_detector(
    state: DailyTotalsState, neighbours: Mapping[int, Ints], progress: ProgressCallback
) -> tuple[RainfallDetector, DailyTotalsState]:
    """Return the delayed-mode detector, and the state with the high-probability faults masked.

    `neighbours` maps a gauge index to the indices of its neighbours, most correlated first.
    """
    detector = None
    for stage in iterate_with_progress(_STAGES, "Training the rain detector", progress):
        if detector:
            state = classify_gauges(state, detector, _MIN_MASKED_PROBABILITY, list(neighbours))
        detector = _fit_detector(state, neighbours, stage, detector, is_live=False)
    assert detector
    return detector, state


def fit_live_detector(
    state: DailyTotalsState, neighbours: Mapping[int, Ints], progress: ProgressCallback
) -> RainfallDetector:
    """Return the live-mode detector, given the state that `fit_delayed_detector` returned."""
    detector = None
    for stage in iterate_with_progress(_STAGES, "Training the live rain detector", progress):
        detector = _fit_detector(state, neighbours, stage, detector, is_live=True)
    assert detector
    return detector


def _fit_detector(
    state: DailyTotalsState,
    neighbours: Mapping[int, Ints],
    stage: RainfallTrainingStage,
    previous_detector: RainfallDetector | None,
    is_live: bool,
) -> RainfallDetector:
    """Run one training stage."""
    imputed_sqrt_totals = _impute_sqrt_totals(state, neighbours, previous_detector)

    def fit_regression(gauge: int) -> GaugeRegression:
        return fit_gauge_regression(
            gauge, neighbours[gauge], state.sqrt_totals, imputed_sqrt_totals, is_live
        )

    regressions = dict(zip(neighbours, map_in_threads(fit_regression, neighbours), strict=True))
    mlp = _fit_mlp(state, regressions, stage.mlp_step_count)

    gauges = _sample_gauges(state, list(neighbours), stage.day_count)
    valid_day_count = np.isfinite(state.valid_totals[gauges]).sum()
    max_copy_count = max(10, 5000 // valid_day_count)  # more copies of a very short record
    copy_count = int(np.clip(round(stage.day_count / valid_day_count), 1, max_copy_count))

    def build_gauge_examples(gauge: int) -> TrainingExamples:
        inputs = state.build_feature_inputs(gauge, regressions[gauge], mlp)
        totals = _mask_gross_faults(state.valid_totals[gauge], inputs)
        batches = []
        for copy_index in range(copy_count):
            rng = create_seeded_rng("rain", gauge, copy_index, stage.tree_count)
            batches.append(
                _build_injected_examples(totals, inputs, previous_detector, is_live, rng)
            )
        batches.append(_build_masked_rain_examples(state, gauge, inputs, is_live, copy_count))
        return _concatenate_examples(batches)

    examples = _concatenate_examples(map_in_threads(build_gauge_examples, gauges))
    for kind, weight in _KIND_WEIGHTS.items():
        examples.weights[examples.kinds == kind] *= weight
    # Undetected real faults are labelled valid in every copy, and unregularised trees would
    # memorise them. So a leaf must outweigh several days of the record (fewer if it is short).
    regularisation = copy_count * min(valid_day_count / 12_000, 16)
    feature_count = examples.features.shape[1]
    classifier = FaultClassifier.fit(
        examples,
        list_feature_names(is_live),
        stage.tree_count,
        monotone_constraints=[
            int(index < MONOTONE_FEATURE_COUNT) for index in range(feature_count)
        ],
        min_data_in_leaf=100,
        lambda_l2=regularisation,
        min_sum_hessian_in_leaf=0.4 * regularisation,
    )
    prior_odds = stage.prior_weight / _INJECTED_WEIGHT
    if not is_live:
        prior_odds *= _estimate_predictability(state, regressions) ** stage.prior_exponent
    classifier = replace(classifier, prior_log_odds=np.log(prior_odds))
    return RainfallDetector(is_live, regressions, mlp, classifier)


def _estimate_predictability(
    state: DailyTotalsState, regressions: Mapping[int, GaugeRegression]
) -> float:
    """Return 1 where showers are local, up to 3 where neighbours explain nearly all variance.

    In a highly predictable network, an outlier is rarely real rain. The early stages therefore
    raise the prior, which is necessary where faults are so frequent that they appear normal. The
    last stage lowers it, because borderline days need not be flagged.
    """
    unexplained_fractions = [
        regression.error_variance / (np.nanvar(state.sqrt_totals[gauge]) + 1e-3)
        for gauge, regression in regressions.items()
    ]
    predictability = _CONVECTIVE_UNEXPLAINED_VARIANCE / np.median(unexplained_fractions)
    return float(np.clip(predictability, 1, _MAX_PREDICTABILITY))


def _impute_sqrt_totals(
    state: DailyTotalsState, neighbours: Mapping[int, Ints], detector: RainfallDetector | None
) -> Floats:
    """Fill `state.sqrt_totals` with the detector's estimates, or else the best neighbours' mean."""

    def estimate_sqrt_totals(gauge: int) -> Floats:
        if detector:
            features = detector.regressions[gauge].compute_features(state.sqrt_totals)
            return features[:, FeatureIndex.ESTIMATE].clip(0)
        neighbour_values = state.sqrt_totals[neighbours[gauge][:_INITIAL_NEIGHBOUR_COUNT]]
        counts = np.isfinite(neighbour_values).sum(axis=0)
        return np.asarray(np.nansum(neighbour_values, axis=0) / counts.clip(1))

    imputed = state.sqrt_totals.copy()
    estimates = map_in_threads(estimate_sqrt_totals, neighbours)
    for gauge, estimate in zip(neighbours, estimates, strict=True):
        imputed[gauge] = np.where(np.isnan(imputed[gauge]), estimate, imputed[gauge])
    return imputed


def _fit_mlp(
    state: DailyTotalsState, regressions: Mapping[int, GaugeRegression], step_count: int
) -> DistributionMlp:
    gauges = _sample_gauges(state, list(regressions), _MLP_TRAINING_DAYS)
    features = np.vstack(
        map_in_threads(lambda gauge: state.compute_neighbour_features(regressions[gauge]), gauges)
    )
    targets = state.sqrt_totals[gauges].ravel()
    is_usable = np.isfinite(targets + features[:, FeatureIndex.ESTIMATE])
    rng = create_seeded_rng("rain net")
    return DistributionMlp.fit(features[is_usable], targets[is_usable], step_count, rng)


def _sample_gauges(state: DailyTotalsState, gauges: list[int], day_count: int) -> list[int]:
    """Draw random gauges until they have `day_count` valid days in total."""
    shuffled = create_seeded_rng("rain sample").permutation(gauges)
    valid_counts = np.isfinite(state.valid_totals[shuffled]).sum(axis=1)
    return sorted(shuffled[np.cumsum(valid_counts) - valid_counts < day_count].tolist())


def _mask_gross_faults(totals: Floats, inputs: RainfallFeatureInputs) -> Floats:
    """Mask long, obvious faults, unless too few days would remain.

    Otherwise, in a small network, one blocked gauge would train the classifier to accept
    blocked gauges.
    """
    masked_totals = np.where(detect_gross_fault_runs(totals, inputs), np.nan, totals)
    return totals if np.isfinite(masked_totals).sum() < MIN_SHARED_DAYS else masked_totals


def _build_injected_examples(
    valid_totals: Floats,
    inputs: RainfallFeatureInputs,
    previous_detector: RainfallDetector | None,
    is_live: bool,
    rng: np.random.Generator,
) -> TrainingExamples:
    """Inject faults into a copy of `valid_totals`, and return an importance sample of its days."""
    totals, kinds = inject_rainfall_faults(valid_totals, rng, _FAULT_SPACING_DAYS)
    features = compute_rainfall_features(totals, inputs, is_live)
    is_fault = kinds > 0
    is_near_fault = rolling.dilate_mask(is_fault, _INJECTED_MARGIN_DAYS, _INJECTED_MARGIN_DAYS)

    # Easy valid days are numerous and similar, as are the days of a long fault, so both are
    # subsampled and weighted by the inverse of their sampling probability.
    if previous_detector:
        valid_day_probability = 0.02 + 3 * previous_detector.predict_fault_probability(features)
    else:
        valid_day_probability = 0.1 + (features[:, STANDARDISED_RESIDUAL_INDEX] > 3)
    valid_day_probability = (valid_day_probability * np.where(is_near_fault, 0.3, 1)).clip(max=1)
    fault_lengths = (
        rolling.count_rows_since(kinds == 0, _MAX_FAULT_LENGTH_DAYS)
        + rolling.count_rows_until(kinds == 0, _MAX_FAULT_LENGTH_DAYS)
        - 1
    )
    sampling_probability = np.where(is_fault, 3 / fault_lengths.clip(3), valid_day_probability)

    is_sampled = rng.random(len(kinds)) < sampling_probability
    is_sampled &= np.isfinite(totals + inputs.distribution.centre)
    weights = np.where(is_near_fault, _INJECTED_WEIGHT, 1) / sampling_probability
    return TrainingExamples(features[is_sampled], kinds[is_sampled], weights[is_sampled])


def _build_masked_rain_examples(
    state: DailyTotalsState,
    gauge: int,
    inputs: RainfallFeatureInputs,
    is_live: bool,
    copy_count: int,
) -> TrainingExamples:
    """Label the days masked as false rain valid, weighted by their probability of being valid.

    Otherwise a real cloudburst that one stage masked would have no similar valid example left, and
    the next stage would classify it as a certain fault.
    """
    days = np.flatnonzero(
        state.is_masked[gauge]
        & (state.kinds[gauge] == FaultKind.FALSE_RAIN)
        & np.isfinite(inputs.distribution.centre)
    )
    features = compute_rainfall_features(state.totals[gauge], inputs, is_live)[days]
    weights = copy_count * (1 - state.probability[gauge, days])
    return TrainingExamples(features, np.zeros(len(days), np.int8), weights)


def _concatenate_examples(batches: list[TrainingExamples]) -> TrainingExamples:
    return TrainingExamples._make(np.concatenate(column) for column in zip(*batches, strict=True))
