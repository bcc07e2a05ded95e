"""The fitted model of a network's continuous series."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.continuous import context_margin
from analytics.continuous.adaptation.model import Adaptation
from analytics.continuous.features import list_feature_names
from analytics.continuous.imputation.intervals import IntervalModel
from analytics.continuous.postprocessing.clipping import ClippingLevel
from analytics.continuous.postprocessing.unit_errors import UnitError
from analytics.continuous.regression.lagged import LaggedRegression
from analytics.continuous.regression.tides import TideModel
from analytics.core.arrays import Floats
from analytics.core.assessment import Link
from analytics.core.predictor import Predictor
from analytics.core.schema import Stored
from analytics.core.series import Key, Site
from analytics.core.series_properties import SeriesProperties
from analytics.core.settings import ALL_YEAR_SEASON
from analytics.detection.classifier import FaultClassifier
from analytics.forecasting.base import Weights
from analytics.forecasting.wavix.input_selection import list_predictor_weights
from analytics.forecasting.weight_keys import validate_calibration_keys, validate_estimator_keys
from analytics.numerics.distance import compute_separations
from analytics.rules.thresholds import RuleThresholds


@dataclass(frozen=True, eq=False)
class SeriesBaseline:
    """The statistics of one series that depend on no other series."""

    site: Annotated[Site, Stored("site")]
    properties: Annotated[SeriesProperties, Stored("properties")]
    thresholds: Annotated[RuleThresholds, Stored("rules")]
    tide_model: Annotated[TideModel, Stored("tide")]
    # A typical large row-to-row change, in transformed units; faults are several times larger. It
    # is 0 for a series that gets only the rule checks.
    change_scale: Annotated[float, Stored("change_scale")]
    # 5%, 50% and 95% of the transformed values minus the tide:
    quantiles: Annotated[Floats, Stored("quantiles")]
    variogram_coefficients: Annotated[Floats, Stored("variogram")]  # of the same values
    clipping_levels: Annotated[list[ClippingLevel], Stored("clipping_levels")]
    unit_errors: Annotated[list[UnitError], Stored("unit_errors")]


@dataclass(frozen=True, eq=False)
class NetworkEstimator:
    regression: Annotated[LaggedRegression, Stored("regression")]
    variogram_coefficients: Annotated[Floats, Stored("variogram")]  # of the residual


@dataclass(frozen=True, eq=False)
class ContinuousDetector:
    """The fitted parts of one mode, delayed or live."""

    is_live: Annotated[bool, Stored("is_live")]
    estimators: Annotated[dict[Key, NetworkEstimator], Stored("estimators")]
    # By variable, as are the interval models:
    classifiers: Annotated[dict[str, FaultClassifier], Stored("classifiers")]
    interval_models: Annotated[dict[str, IntervalModel], Stored("intervals")]
    # Each series' addition to the log odds of a fault:
    log_odds_offsets: Annotated[dict[Key, float], Stored("log_odds_offsets")]
    # Of the network estimator's band:
    calibrations: Annotated[dict[Key, Weights], Stored("calibrations")]
    # None if no value was reviewed:
    adaptation: Annotated[Adaptation | None, Stored("adaptation")] = None

    def __post_init__(self) -> None:
        for classifier in self.classifiers.values():
            classifier.validate_features(list_feature_names(self.is_live))
        for calibration in self.calibrations.values():
            validate_calibration_keys(calibration)


@dataclass(frozen=True, eq=False)
class ContinuousModel:
    baselines: Annotated[dict[Key, SeriesBaseline], Stored("baselines")]
    delayed_detector: Annotated[ContinuousDetector, Stored("delayed_detector")]
    live_detector: Annotated[ContinuousDetector | None, Stored("live_detector")]
    band_weights: Annotated[dict[Key, dict[str, Weights]], Stored("band_weights")]
    # How a band estimator's imputations are combined with the network estimator's:
    ensemble_weights: Annotated[dict[Key, Floats], Stored("blend_weights")]
    max_step_seconds: Annotated[float, Stored("max_step_seconds")]

    def __post_init__(self) -> None:
        for weights_by_estimator in self.band_weights.values():
            for name, weights in weights_by_estimator.items():
                validate_estimator_keys(name, weights)

    @property
    def context_margin(self) -> np.timedelta64:
        margin = context_margin.compute_context_margin(self._max_step)
        adaptation = self.delayed_detector.adaptation
        if adaptation and adaptation.changes_flags:
            margin += context_margin.compute_adaptation_margin(self._max_step)
        return margin

    @property
    def review_messages(self) -> list[str]:
        """What the reviewed history and decisions changed in delayed mode."""
        adaptation = self.delayed_detector.adaptation
        return adaptation.messages if adaptation else []

    @property
    def warm_up(self) -> np.timedelta64:
        return context_margin.compute_warm_up(self._max_step)

    @property
    def _max_step(self) -> np.timedelta64:
        return np.timedelta64(round(self.max_step_seconds * 1e6), "us")

    @property
    def links(self) -> list[Link]:
        return [link for key in self.band_weights for link in self._build_links(key)]

    def list_weighted_predictors(self, key: Key) -> list[tuple[Predictor, float]]:
        """Return the sources of `key` in the station-weight graph, with their weights."""
        if key not in self.band_weights:
            return []
        regression = self.delayed_detector.estimators[key].regression
        # A wave series shows the inputs of its Wavix network instead of its regression's.
        return list_predictor_weights(self.band_weights[key]) or list(
            zip(regression.predictors, regression.weights.tolist(), strict=True)
        )

    def _build_links(self, key: Key) -> list[Link]:
        baseline = self.baselines[key]
        weighted_predictors = self.list_weighted_predictors(key)
        sites = [self.baselines[predictor.key].site for predictor, _ in weighted_predictors]
        separations = compute_separations(baseline.site, sites)
        return [
            Link(
                target=key,
                source=predictor.key,
                weight=float(weight),
                correlation=predictor.correlation,
                lag_seconds=predictor.lag * baseline.properties.step_seconds,
                season=ALL_YEAR_SEASON,
                distance_km=distance_km,
                height_m=height_m,
            )
            for (predictor, weight), (distance_km, height_m) in zip(
                weighted_predictors, separations, strict=True
            )
        ]
