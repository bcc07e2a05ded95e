"""The results of quality control: flags, levels, fault kinds, bands, episodes and links."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.series import Key
from analytics.core.settings import ALL_YEAR_SEASON

# The band of a family's main estimate (the network regression, or the space-time kriging of a
# radar grid). It does not count towards the level.
NETWORK_BAND = "network"


class Flag(IntEnum):
    """QARTOD's flags."""

    PASS = 1
    NOT_EVALUATED = 2
    SUSPECT = 3
    FAIL = 4
    MISSING = 9


class Level(IntEnum):
    """The suspicion levels of the hydrology paper."""

    VALID = 0
    ONE_BAND = 1
    TWO_BANDS = 2
    ALL_BANDS = 3
    RATE = 4
    EXTREME = 5
    MISSING = 6

    @property
    def label(self) -> str:
        """The stored name of this level's column in a summary."""
        return _LEVEL_LABELS[self]


_LEVEL_LABELS = {
    Level.VALID: "SOUND",
    Level.ONE_BAND: "ONE_BAND",
    Level.TWO_BANDS: "TWO_BANDS",
    Level.ALL_BANDS: "ALL_BANDS",
    Level.RATE: "RATE",
    Level.EXTREME: "EXTREME",
    Level.MISSING: "MISSING",
}


class FaultKind(IntEnum):
    """The kind of fault. The numbers are stored, so new kinds go at the end."""

    NONE = 0
    GAP = 1
    MALFORMED = 2
    LIMIT = 3
    RATE = 4
    SPIKE = 5
    STUCK = 6
    OFFSET = 7
    DRIFT = 8
    NOISE = 9
    STEP = 10
    HUMP = 11
    FALSE_RAIN = 12
    MISSED_RAIN = 13
    BLOCKED = 14
    UNIT = 15
    ACCUMULATED = 16
    SHIFTED = 17
    BIAS = 18
    PATCH = 19
    GEOMETRY = 20
    LEARNED = 21  # flagged only because it resembles faults that reviewers corrected

    @property
    def label(self) -> str:
        """The stored and public name of this kind."""
        return _KIND_LABELS[self]


_KIND_LABELS = {
    FaultKind.NONE: "",
    FaultKind.GAP: "gap",
    FaultKind.MALFORMED: "malformed",
    FaultKind.LIMIT: "limit",
    FaultKind.RATE: "rate",
    FaultKind.SPIKE: "spike",
    FaultKind.STUCK: "stuck",
    FaultKind.OFFSET: "offset",
    FaultKind.DRIFT: "drift",
    FaultKind.NOISE: "noise",
    FaultKind.STEP: "step",
    FaultKind.HUMP: "hump",
    FaultKind.FALSE_RAIN: "false rain",
    FaultKind.MISSED_RAIN: "missed rain",
    FaultKind.BLOCKED: "blocked",
    FaultKind.UNIT: "unit",
    FaultKind.ACCUMULATED: "accumulated",
    FaultKind.SHIFTED: "shifted",
    FaultKind.BIAS: "bias",
    FaultKind.PATCH: "patch",
    FaultKind.GEOMETRY: "geometry",
    FaultKind.LEARNED: "learned",
}


class Band(NamedTuple):
    """An estimator's prediction and its interval, by row; NaN where it has none."""

    centre: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Episode:
    """One fault or gap. `start` and `end` are the times of its first and last row."""

    start: np.datetime64
    end: np.datetime64
    count: int
    kind: FaultKind
    level: Level
    flag: Flag
    probability: float
    error: float  # typical measured minus suggested, in the variable's unit; 0 if unknown
    severity: float  # comparable across series, but not between faults and gaps
    reason: str
    incident: str = ""  # episodes of a station that share this label have one cause
    shift: float = 0  # of the level of all later values, in the variable's unit; only for a step


@dataclass(frozen=True, eq=False)
class Assessment:
    """A series' results, with a row per value and per missing step. NaN means not applicable."""

    times: Times
    value: Floats
    level: Ints
    flag: Ints
    kind: Ints
    probability: Floats
    suggested: Floats  # for flagged and missing rows only, as is its 95% interval
    lower: Floats
    upper: Floats
    bands: dict[str, Band] = field(default_factory=dict)  # by estimator, "network" among them
    episodes: list[Episode] = field(default_factory=list)

    def select_rows(self, rows: slice | Mask | Ints) -> Assessment:
        """Return the selected rows, without episodes."""
        columns = {name: getattr(self, name)[rows] for name in _ROW_COLUMNS}
        bands = {
            name: Band._make(column[rows] for column in band) for name, band in self.bands.items()
        }
        return Assessment(**columns, bands=bands)

    def concatenate(self, later: Assessment) -> Assessment:
        """Append the rows and episodes of `later`. A band that one side lacks is NaN there."""
        columns = {name: np.r_[getattr(self, name), getattr(later, name)] for name in _ROW_COLUMNS}
        bands = {
            name: Band._make(np.hstack([self._get_band_or_nan(name), later._get_band_or_nan(name)]))
            for name in self.bands | later.bands
        }
        return Assessment(**columns, bands=bands, episodes=self.episodes + later.episodes)

    def _get_band_or_nan(self, name: str) -> Band | Floats:
        return self.bands.get(name, np.full((3, len(self.times)), np.nan))


# The fields of `Assessment` that have a value for each row:
_ROW_COLUMNS = [
    column.name for column in fields(Assessment) if column.name not in ("bands", "episodes")
]


@dataclass(frozen=True)
class Link:
    """An edge of the station-weight graph: `source` helps to estimate `target`."""

    target: Key
    source: Key
    weight: float  # a target's weights add up to 1
    correlation: float
    lag_seconds: float  # positive if the source leads the target
    season: str = ALL_YEAR_SEASON
    distance_km: float | None = None
    height_m: float | None = None  # of the source above the target
