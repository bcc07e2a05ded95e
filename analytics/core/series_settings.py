"""An administrator's settings for the detection of faults in one continuous series."""

from dataclasses import dataclass
from enum import StrEnum

from analytics.core.variables import Tolerance


class Sensitivity(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"

    def adjust_threshold(self, threshold: float) -> float:
        """Return the fault probability from which to flag, given the network's `threshold`."""
        factor = {Sensitivity.LOW: 9, Sensitivity.NORMAL: 1, Sensitivity.HIGH: 1 / 4}[self]
        return factor * threshold / (1 + (factor - 1) * threshold)  # multiplies the odds


@dataclass(frozen=True)
class SeriesSettings:
    tolerance: Tolerance | None = None  # None: that of the variable
    sensitivity: Sensitivity = Sensitivity.NORMAL
    muted_kinds: frozenset[str] = frozenset()  # labels of `FaultKind`
    is_regulated: bool | None = None  # None: as recognised by the fit
