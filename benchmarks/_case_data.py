"""A case's series and labelled faults, for the benchmarks of individual estimators."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from analytics.core.arrays import Floats, Mask
from analytics.core.series import Key, Series
from analytics.forecasting.base import EstimatorInput
from analytics.numerics import rolling
from stations.formats.readers import parse_file
from stations.formats.station_list import read_stations


@dataclass(frozen=True)
class BenchmarkCase:
    series: dict[Key, Series]
    faults: pd.DataFrame

    @classmethod
    def from_directory(cls, directory: Path) -> BenchmarkCase:
        sites = read_stations(directory / "stations.csv").sites
        records = parse_file(directory / "observations.csv.gz").records
        truth = pd.read_csv(
            directory / "truth.csv.gz", dtype={"station": str}, parse_dates=["time"]
        )
        faults = truth[~truth["kind"].isin(["gap", "extreme"])]
        return cls(
            {
                record.key: replace(record.to_series(), site=sites[record.key.station])
                for record in records
            },
            faults.assign(time=faults["time"].dt.tz_localize(None)),
        )

    def restore_measured_values(self, record: EstimatorInput) -> EstimatorInput:
        """Return `record` with the measured values, faults included, all marked valid."""
        series = self.series[record.key]
        values = pd.Series(series.values, series.times).reindex(record.times).to_numpy()
        return replace(record, values=values, is_valid=np.isfinite(values))

    def get_fault_masks(self, record: EstimatorInput) -> tuple[Mask, Mask]:
        """Return masks of the faulty rows, and of those with an error large enough to score."""
        station, variable, _ = record.key
        series_faults = self.faults[
            (self.faults["station"] == station) & (self.faults["variable"] == variable)
        ]
        times = pd.Index(record.times)
        return times.isin(series_faults["time"]), times.isin(
            series_faults["time"][series_faults["counts"] == 1]
        )

    def mask_faults(self, record: EstimatorInput) -> EstimatorInput:
        """Return `record` with the labelled faults marked invalid, in its predictors too."""
        predictors = tuple(map(self.mask_faults, record.predictors))
        return replace(
            record,
            is_valid=record.is_valid & ~self.get_fault_masks(record)[0],
            predictors=predictors,
        )


def interpolate_midpoints(record: EstimatorInput) -> Floats:
    """Return the mean of each row's two adjacent values; NaN unless all three are valid."""
    values = np.where(record.is_valid, record.values, np.nan)
    midpoints = (rolling.shift_values(values, 1) + rolling.shift_values(values, -1)) / 2
    return np.where(np.isnan(values), np.nan, midpoints)


def compute_absolute_errors(record: EstimatorInput, centre: Floats) -> Floats:
    """Return the absolute errors of `centre` on the rows that have a midpoint estimate."""
    return np.abs(record.values - centre)[np.isfinite(interpolate_midpoints(record))]
