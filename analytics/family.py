"""The interface between the pipeline and the three families of series.

A family is a kind of series with its own estimators and classifiers. No estimator reads a series
of another family. The implementations import this module, so they are listed separately, in
`analytics.family_registry`. The web process imports it too, so it must not load numba or torch.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import numpy as np

from analytics.core.arrays import Times
from analytics.core.assessment import Assessment
from analytics.core.channels import is_cell
from analytics.core.progress import ProgressCallback, ignore_progress
from analytics.core.series import Key, Series
from analytics.core.settings import Settings
from analytics.core.variables import get_variable


class FamilyName(StrEnum):
    CONTINUOUS = "continuous"
    RAINFALL = "rainfall"
    CURRENTS = "currents"


def get_family_name(key: Key) -> FamilyName:
    """Return the family of the series `key`. No other code makes this decision."""
    if is_cell(key):
        return FamilyName.CURRENTS
    if get_variable(key.variable).profile == "rainfall":
        return FamilyName.RAINFALL
    return FamilyName.CONTINUOUS


class Mode(StrEnum):
    """Which values the result of a row may depend on."""

    DELAYED = "delayed"  # earlier and later values
    LIVE = "live"  # earlier values only


@dataclass(frozen=True)
class FitContext[M]:
    """The inputs of a fit, other than the series. `M` is the family's model type."""

    settings: Settings
    progress: ProgressCallback = ignore_progress
    modes: Sequence[Mode] = (Mode.DELAYED,)  # always includes DELAYED, as its first item
    targets: Collection[Key] | None = None  # None for all; other series are only predictors
    previous_model: M | None = None  # of the same series; training resumes from its weights
    base_model: M | None = None  # of other stations; its classifiers and shared weights are reused


@dataclass(frozen=True)
class FitResult[M]:
    model: M
    diagnostics: list[str]  # messages that say which estimators could not run, and why


@dataclass(frozen=True)
class AssessContext:
    """The inputs of an assessment, other than the model and the series."""

    targets: Collection[Key]  # the series to return results for
    threshold: float  # the fault probability from which a row is flagged
    progress: ProgressCallback = ignore_progress
    live_start: np.datetime64 | None = None  # the first time to assess live; None in delayed mode
    # The times at which an internal wave explains a series' variation:
    wave_affected_times: Mapping[Key, Times] = field(default_factory=dict)

    @property
    def mode(self) -> Mode:
        return Mode.DELAYED if self.live_start is None else Mode.LIVE


class Family[M](Protocol):
    def fit(self, history: Sequence[Series], context: FitContext[M]) -> FitResult[M]:
        """Fit a model to `history`, which is sorted by key and may be empty."""

    def assess(
        self, model: M, window: Sequence[Series], context: AssessContext
    ) -> dict[Key, Assessment]:
        """Assess the targets in `window`. In live mode, return only the rows from `live_start`."""
