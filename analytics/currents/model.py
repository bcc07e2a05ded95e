"""The fitted model of a radar grid. It has no per-cell parameters, so new cells need no refit."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.schema import Stored
from analytics.core.settings import Currents
from analytics.currents import detection, kriging, rules
from analytics.currents.bands import BandWidthModel
from analytics.currents.features import FEATURE_NAMES
from analytics.currents.grid_state import GridEstimators
from analytics.currents.lattice import Lattice
from analytics.currents.rules import GridScales
from analytics.detection.classifier import FaultClassifier

# Steps on each side of a vector that can affect its flag, bands or suggestion.
CONTEXT_STEPS = rules.CONTEXT_STEPS + detection.CONTEXT_STEPS + kriging.HALF_WINDOW_STEPS


@dataclass(frozen=True, eq=False)
class CurrentsDetector:
    """The fitted estimators, classifiers and band widths of one mode (delayed or live)."""

    estimators: Annotated[GridEstimators, Stored("estimators")]
    classifiers: Annotated[list[FaultClassifier], Stored("classifiers")]  # by round
    band_models: Annotated[dict[str, BandWidthModel], Stored("band_widths")]  # by band name
    interval_model: Annotated[BandWidthModel, Stored("interval_width")]  # of the suggestions

    def __post_init__(self) -> None:
        for classifier in self.classifiers:
            classifier.validate_features(FEATURE_NAMES)


@dataclass(frozen=True, eq=False)
class GridModel:
    """Everything that is needed to assess one grid."""

    # The `Currents` settings as a dict, which the model file can store.
    limits: Annotated[dict[str, float], Stored("limits")]
    lattice: Annotated[Lattice, Stored("lattice")]
    scales: Annotated[GridScales, Stored("median_differences")]
    step_seconds: Annotated[float, Stored("step_seconds")]
    # The detectors are None if there were too few training vectors.
    delayed_detector: Annotated[CurrentsDetector | None, Stored("delayed_detector")]
    live_detector: Annotated[CurrentsDetector | None, Stored("live_detector")]

    @property
    def settings(self) -> Currents:
        return Currents.model_validate(self.limits)

    @property
    def context_margin(self) -> np.timedelta64:
        """The data needed on each side of a period."""
        return np.timedelta64(round((CONTEXT_STEPS + 1) * self.step_seconds * 1e6), "us")
