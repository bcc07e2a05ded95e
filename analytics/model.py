"""The fitted model of one group of series: the models of all families."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.continuous.model import ContinuousModel
from analytics.core.assessment import Link
from analytics.core.schema import Stored
from analytics.core.series import Key
from analytics.currents.model import GridModel
from analytics.family import FamilyName
from analytics.internal_waves.classifier import InternalWaveClassifier
from analytics.rainfall.model import RainfallModel
from analytics.serialization import codec


@dataclass(frozen=True, eq=False)
class NetworkModel:
    continuous: Annotated[ContinuousModel, Stored("continuous")]
    rainfall: Annotated[RainfallModel | None, Stored("rain")]
    grids: Annotated[dict[str, GridModel], Stored("grids")]  # by station
    wave_classifiers: Annotated[dict[str, InternalWaveClassifier], Stored("chains")]  # likewise
    suspect_threshold: Annotated[float, Stored("suspect_threshold")]
    supports_live: Annotated[bool, Stored("has_live_mode")]
    diagnostics: Annotated[list[str], Stored("notes")]  # which estimators could not run, and why

    def get_family_model(
        self, name: FamilyName
    ) -> ContinuousModel | RainfallModel | dict[str, GridModel] | None:
        """Return the model that the family `name` fitted."""
        match name:
            case FamilyName.CONTINUOUS:
                return self.continuous
            case FamilyName.RAINFALL:
                return self.rainfall
            case FamilyName.CURRENTS:
                return self.grids

    @property
    def gauge_keys(self) -> set[Key]:
        return {gauge.key for gauge in self.rainfall.gauges} if self.rainfall else set()

    @property
    def keys(self) -> set[Key]:
        """The fitted series, except radar cells: a grid's model applies to any cell."""
        return self.continuous.baselines.keys() | self.gauge_keys

    @property
    def context_margin(self) -> np.timedelta64:
        """The margin around a period that gives the same result as the whole record would."""
        margins = [model.context_margin for model in self._list_series_models()]
        margins += [grid.context_margin for grid in self.grids.values()]
        return max(margins, default=np.timedelta64(0, "us"))

    @property
    def warm_up(self) -> np.timedelta64:
        """The history that live mode reads before the first row that it assesses."""
        durations = [model.warm_up for model in self._list_series_models()]
        durations += [grid.context_margin for grid in self.grids.values()]
        return max(durations, default=np.timedelta64(0, "us"))

    @property
    def links(self) -> list[Link]:
        return self.continuous.links + (self.rainfall.links if self.rainfall else [])

    @property
    def review_messages(self) -> list[str]:
        """What the fit learned from reviews. `diagnostics` includes these messages."""
        return self.continuous.review_messages

    def to_bytes(self) -> bytes:
        """Serialise to the model file format."""
        return codec.serialize_model(self, type(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> NetworkModel:
        """Load a model file. Raise ValueError if `data` is damaged or incompatible."""
        return codec.deserialize_model(data, cls)

    def _list_series_models(self) -> list[ContinuousModel | RainfallModel]:
        """Return the continuous and the rainfall model, each only if it has series."""
        continuous = self.continuous if self.continuous.baselines else None
        return [model for model in (continuous, self.rainfall) if model]
