"""A time series, its key and its site: the input of fitting and assessment."""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask, Times
from analytics.core.schema import Stored
from analytics.core.series_settings import SeriesSettings
from analytics.core.settings import Limits
from analytics.core.variables import Tolerance, Variable, get_variable


class Key(NamedTuple):
    station: Annotated[str, Stored("station")]
    variable: Annotated[str, Stored("variable")]
    channel: Annotated[str, Stored("channel")] = ""  # a depth of a chain or a cell of a grid


@dataclass(frozen=True)
class Site:
    name: Annotated[str, Stored("name")] = ""
    latitude: Annotated[float | None, Stored("latitude")] = None
    longitude: Annotated[float | None, Stored("longitude")] = None
    elevation: Annotated[float | None, Stored("elevation")] = None

    @property
    def has_coordinates(self) -> bool:
        return self.latitude is not None and self.longitude is not None


@dataclass(frozen=True, eq=False)
class Series:
    """One variable at one station, in its canonical unit, with strictly increasing times."""

    key: Key
    times: Times
    values: Floats  # NaN where missing or unreadable
    is_malformed: Mask  # unreadable text, or repeats that disagree
    site: Site = field(default_factory=Site)
    limits: Limits = field(default_factory=Limits)
    # Reviewers' decisions, which a fit uses as labels:
    is_confirmed: Mask | None = None  # the values that they confirmed as valid
    replaced_values: Floats | None = None  # the raw values that they replaced; NaN elsewhere
    settings: SeriesSettings = field(default_factory=SeriesSettings)
    stated_unit: str = ""  # of `values`, if the variable's name does not determine their unit

    @classmethod
    def from_unsorted(
        cls, key: Key, times: Times, values: Floats, malformed: Mask | None = None
    ) -> Self:
        """Sort the rows. Merge repeated times into their mean, malformed if the values differ."""
        order = np.argsort(times, kind="stable")
        times, values = times.astype(TIME_DTYPE)[order], values.astype(np.float64)[order]
        malformed = np.zeros(len(times), bool) if malformed is None else malformed[order]
        if (times[1:] > times[:-1]).all():
            return cls(key, times, values, malformed)
        times, first_rows = np.unique(times, return_index=True)
        minimum, maximum = (
            np.fmin.reduceat(values, first_rows),
            np.fmax.reduceat(values, first_rows),
        )
        count = np.add.reduceat(~np.isnan(values), first_rows)
        mean = np.add.reduceat(np.nan_to_num(values), first_rows) / np.maximum(count, 1)
        is_conflicting = minimum < maximum
        malformed = np.logical_or.reduceat(malformed, first_rows) | is_conflicting
        return cls(key, times, np.where(is_conflicting, mean, minimum), malformed)

    @property
    def name(self) -> str:
        return self.site.name or self.key.station

    @property
    def variable(self) -> Variable:
        return get_variable(self.key.variable, self.stated_unit)

    @property
    def tolerance(self) -> Tolerance:
        """The smallest error worth a review: the configured one, otherwise the variable's."""
        configured = self.settings.tolerance
        return self.variable.tolerance if configured is None else configured

    def select_time_range(self, start: np.datetime64 | None, end: np.datetime64 | None) -> Self:
        """Return the rows in [`start`, `end`). None means unbounded."""
        return self.select_rows(find_rows_between(self.times, start, end))

    def select_rows(self, rows: slice | Ints | Mask) -> Self:
        """Return a series with only these rows."""
        return replace(
            self,
            times=self.times[rows],
            values=self.values[rows],
            is_malformed=self.is_malformed[rows],
            is_confirmed=None if self.is_confirmed is None else self.is_confirmed[rows],
            replaced_values=None if self.replaced_values is None else self.replaced_values[rows],
        )


def find_rows_between(
    times: Times, start: np.datetime64 | None, end: np.datetime64 | None
) -> slice:
    """Return the rows of the sorted `times` in [`start`, `end`). None means unbounded."""
    first = 0 if start is None else int(np.searchsorted(times, start))
    return slice(first, len(times) if end is None else int(np.searchsorted(times, end)))
