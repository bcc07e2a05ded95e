"""The astronomical tide, as a sum of harmonics."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.continuous.regression.robust import DifferenceSample, RobustRidgeProblem
from analytics.core.arrays import Floats, Times
from analytics.core.schema import Stored
from analytics.numerics import rolling

# Degrees per hour of the mean lunar time, the moon, the sun and the lunar perigee.
_DOODSON_SPEEDS = (14.4920521, 0.5490165, 0.0410686, 0.0046418)

# Doodson numbers, by decreasing typical amplitude: of two constituents that a short record cannot
# separate, the first is kept.
_CONSTITUENTS = {
    "M2": (2, 0, 0, 0),
    "K1": (1, 1, 0, 0),
    "S2": (2, 2, -2, 0),
    "O1": (1, -1, 0, 0),
    "N2": (2, -1, 0, 1),
    "M4": (4, 0, 0, 0),
    "P1": (1, 1, -2, 0),
    "K2": (2, 2, 0, 0),
    "Q1": (1, -2, 0, 1),
    "M6": (6, 0, 0, 0),
    "MS4": (4, 2, -2, 0),
    "MN4": (4, -1, 0, 1),
    "MK3": (3, 1, 0, 0),
    "MO3": (3, -1, 0, 0),
    "L2": (2, 1, 0, -1),
    "MU2": (2, -2, 2, 0),
    "NU2": (2, -1, 2, -1),
    "2N2": (2, -2, 0, 2),
    "J1": (1, 2, 0, -1),
    "NO1": (1, 0, 0, 1),
    "OO1": (1, 3, 0, 0),
    "LDA2": (2, 1, -2, 1),
    "RHO1": (1, -2, 2, -1),
    "2Q1": (1, -3, 0, 2),
    "SIG1": (1, -3, 2, 0),
    "T2": (2, 2, -3, 0),
    "S1": (1, 1, -1, 0),
    "M3": (3, 0, 0, 0),
    "SK3": (3, 3, -2, 0),
    "SO3": (3, 1, -2, 0),
    "MK4": (4, 2, 0, 0),
    "S4": (4, 4, -4, 0),
    "SN4": (4, 1, -2, 1),
    "2MK5": (5, 1, 0, 0),
    "2MO5": (5, -1, 0, 0),
    "2MS6": (6, 2, -2, 0),
    "2MN6": (6, -1, 0, 1),
    "2MK6": (6, 2, 0, 0),
    "2SM6": (6, 4, -4, 0),
    "M8": (8, 0, 0, 0),
    "3MS8": (8, 2, -2, 0),
    "3MK7": (7, 1, 0, 0),
    "EPS2": (2, -3, 2, 1),
    "ETA2": (2, 3, 0, -1),
    "MSN2": (2, 3, -2, -1),
    "2SM2": (2, 4, -4, 0),
    "MKS2": (2, 0, 2, 0),
    "TAU1": (1, -1, 2, 0),
    "SO1": (1, 3, -2, 0),
    "PHI1": (1, 1, 2, 0),
    "PI1": (1, 1, -3, 0),
    "THE1": (1, 2, -2, 1),
    "CHI1": (1, 0, 2, -1),
    "H1": (2, 0, -1, 0),
    "H2": (2, 0, 1, 0),
    "MSF": (0, 2, -2, 0),
}
# fmt: on
_CONSTITUENT_SPEEDS = np.radians(np.array(list(_CONSTITUENTS.values())) @ _DOODSON_SPEEDS)
_M2_AND_O1 = [0, 3]  # indices of the two main lunar constituents
_N2 = list(_CONSTITUENTS).index("N2")
_BLOCK_ROWS = 1024  # rows whose harmonics are held in memory at once


@dataclass(frozen=True, eq=False)
class TideModel:
    # Radians per hour; empty for a series that is not tidal:
    speeds: Annotated[Floats, Stored("speeds")]
    amplitudes: Annotated[Floats, Stored("amplitudes")]  # of the cosines, then of the sines

    def __bool__(self) -> bool:
        return bool(len(self.speeds))

    @property
    def has_accurate_phase(self) -> bool:
        """Whether the record resolved N2, without which the tide may be over ten minutes off."""
        return bool(np.isclose(self.speeds, _CONSTITUENT_SPEEDS[_N2]).any())

    @classmethod
    def create_empty(cls) -> TideModel:
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def fit(cls, times: Times, values: Floats, step_hours: float, resolution: float) -> TideModel:
        """Fit harmonics to `values`; return an empty model if they show no tide."""
        if not _is_tidal(times, values, step_hours):
            return cls.create_empty()
        span_hours = float(np.ptp(_to_epoch_hours(times[np.isfinite(values)])))
        # Keep speeds below the Nyquist limit that the record separates (Rayleigh criterion).
        resolved: list[float] = []
        for speed in _CONSTITUENT_SPEEDS[_CONSTITUENT_SPEEDS * step_hours < 0.9 * np.pi]:
            if all(
                abs(speed - resolved_speed) * span_hours > 0.9 * 2 * np.pi
                for resolved_speed in [0, *resolved]
            ):
                resolved.append(speed)
        speeds = np.array(resolved)
        sample = DifferenceSample.from_mask(np.isfinite(values))
        design = _compute_harmonics(times[sample.ends], speeds) - _compute_harmonics(
            times[sample.starts], speeds
        )
        problem = RobustRidgeProblem.from_changes(design, values, sample, resolution, ridge=0.05)
        return cls(speeds, problem.solve_columns(np.ones(design.shape[1], bool))[0])

    def predict(self, times: Times) -> Floats:
        """Return the tide at `times`, with a mean of zero."""
        heights = np.zeros(len(times))
        if not self:
            return heights
        for start in range(0, len(times), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            heights[rows] = np.einsum(
                "ij,j", _compute_harmonics(times[rows], self.speeds), self.amplitudes
            )
        return heights


def _to_epoch_hours(times: Times) -> Floats:
    return (times - np.datetime64("2000-01-01")) / np.timedelta64(1, "h")


def _compute_harmonics(times: Times, speeds: Floats) -> Floats:
    """Return a cosine and a sine column for each of `speeds`, in radians per hour."""
    # Single precision is many times faster, and exact enough once whole turns are removed.
    cycles = np.outer(_to_epoch_hours(times), speeds / (2 * np.pi))
    angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.hstack([np.cos(angles), np.sin(angles)])


def _is_tidal(times: Times, values: Floats, step_hours: float) -> bool:
    """Test whether M2 and O1 explain enough of the variance of the hourly changes."""
    changes = values - rolling.shift_values(values, max(1, round(1 / step_hours)))
    is_finite = np.isfinite(changes)
    if step_hours > 3 or is_finite.sum() * step_hours < 48:
        return False
    limit = np.quantile(np.abs(changes[is_finite]), 0.95)
    changes = changes[is_finite].clip(-limit, limit)
    lunar_projections = (
        _compute_harmonics(times[is_finite], _CONSTITUENT_SPEEDS[_M2_AND_O1]).T
        @ changes
        / len(changes)
    )
    # In under 15 days the solar cycles alias onto the lunar ones, so require a larger fraction.
    min_fraction = 0.05 if is_finite.sum() * step_hours > 24 * 15 else 0.3
    return bool(2 * (lunar_projections**2).sum() > min_fraction * np.mean(changes**2))
