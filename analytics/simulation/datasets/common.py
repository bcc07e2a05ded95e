"""The result types of the network simulators, and the functions that several of them use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from analytics.core.arrays import Floats, Ints, Times
from analytics.core.assessment import FaultKind
from analytics.core.series import Key, Series, Site

EPOCH = np.datetime64(0, "us")
SPIN_UP_HOURS = 720  # simulated before the record, so that it does not start from a dry catchment

type TimeFunction = Callable[[Floats], Floats]  # of the hours since EPOCH


class SimulatedFault(NamedTuple):
    """The ground truth of one injected fault or gap."""

    key: Key
    kind: FaultKind
    start: np.datetime64
    end: np.datetime64  # the last faulty or missing time


@dataclass(frozen=True)
class SimulatedNetwork:
    """Simulated measurements with their ground truth."""

    series: list[Series]  # with the faults; a gap's rows are absent
    true_series: dict[Key, Series]  # the same measurements without faults
    faults: list[SimulatedFault]


class FaultSpec(NamedTuple):
    """A fault to inject at a fixed position of a station's record."""

    station: str
    kind: FaultKind
    start_fraction: float  # of the record's length
    duration_hours: int
    size: float = 0  # in the variable's unit


def build_forcing_hours(hours: Floats) -> Floats:
    """Return the hourly grid on which the weather for `hours` is simulated, with a spin-up."""
    return np.arange(np.floor(hours[0]) - SPIN_UP_HOURS, hours[-1] + 1)


def generate_red_noise(
    forcing_hours: Floats, correlation_hours: float, rng: Generator
) -> TimeFunction:
    """Return smooth noise of unit variance that decorrelates in about `correlation_hours`."""
    scaled_lags = np.arange(SPIN_UP_HOURS) / (correlation_hours / 2)
    kernel = scaled_lags * np.exp(-scaled_lags)
    noise = np.convolve(rng.normal(size=len(forcing_hours)), kernel / np.linalg.norm(kernel))
    return lambda hours: np.interp(hours, forcing_hours, noise[: len(forcing_hours)])


def build_series(key: Key, site: Site, times: Times, values: Floats) -> Series:
    """Return a series without malformed rows."""
    return Series(key, times, values, np.zeros(len(times), bool), site)


def replace_values(series: Series, values: Floats) -> Series:
    """Return `series` with new `values`, and without the rows where they are NaN."""
    is_present = ~np.isnan(values)
    return replace(
        series,
        times=series.times[is_present],
        values=values[is_present],
        is_malformed=series.is_malformed[is_present],
    )


def inject_fault(series: Series, spec: FaultSpec, rows: Ints, rng: Generator) -> Series:
    """Return `series` with the fault `spec` in `rows`, rounded to two decimals."""
    values = series.values.copy()
    match spec.kind:
        case FaultKind.GAP:
            values[rows] = np.nan
        case FaultKind.STUCK:
            values[rows] = values[rows[0] - 1]
        case FaultKind.DRIFT:
            values[rows] += spec.size * np.arange(1, len(rows) + 1) / len(rows)
        case FaultKind.NOISE:
            values[rows] += rng.normal(0, spec.size, len(rows))
        case _:
            values[rows] += spec.size
    return replace_values(series, values.round(2))
