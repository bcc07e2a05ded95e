"""Interpolation from each season's linked gauges, and the prediction bands of the estimators.

A day's level is the number of bands (IDW, kriging, SVM) that its total lies outside.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.assessment import Band
from analytics.core.series import Site
from analytics.numerics.seasons import compute_month_indices
from analytics.rainfall.daily_state import DailyTotalsState
from analytics.rainfall.interpolation import methods
from analytics.rainfall.interpolation.weights import NeighbourWeights
from analytics.rainfall.model import InterpolationModels, RainfallModel

# Takes the target's site and the neighbours' sites.
type InterpolationMethod = Callable[[Site, Sequence[Site]], NeighbourWeights]

BAND_PADDING_MM = 0.5  # keeps dew and drizzle inside every band


def interpolate_totals(
    method: InterpolationMethod, gauge: int, neighbours: Ints, sites: Sequence[Site], totals: Floats
) -> Floats:
    """Estimate the totals of `gauge` from the rows `neighbours` of `totals` (gauges, days).

    Neighbours without coordinates are skipped. The result is NaN if none remains, or if `gauge`
    has no coordinates.
    """
    located = [neighbour for neighbour in neighbours if sites[neighbour].has_coordinates]
    if not located or not sites[gauge].has_coordinates:
        return np.full(totals.shape[1], np.nan)
    weighting = method(sites[gauge], [sites[neighbour] for neighbour in located])
    return weighting.predict(totals[located].T).clip(0)


@dataclass(frozen=True, eq=False)
class SeasonalInterpolator:
    """Estimates each gauge's daily totals from the valid totals of its linked gauges."""

    models: InterpolationModels
    sites: Sequence[Site]
    state: DailyTotalsState
    day_masks_by_season: dict[str, Mask]
    totals_by_season: dict[str, Floats]  # each (gauges, days of the season)

    @classmethod
    def from_state(
        cls, models: InterpolationModels, sites: Sequence[Site], state: DailyTotalsState
    ) -> SeasonalInterpolator:
        """Split the valid totals of `state` by season."""
        day_seasons = np.array(models.season_by_month)[compute_month_indices(state.days)]
        day_masks = {season: day_seasons == season for season in models.season_by_month}
        totals = {season: state.valid_totals[:, mask] for season, mask in day_masks.items()}
        return cls(models, sites, state, day_masks, totals)

    def interpolate_from_links(self, method: InterpolationMethod, gauge: int) -> Floats:
        """Estimate the totals of `gauge` in mm, with each season's linked gauges as neighbours."""
        estimates = np.empty(len(self.state.days))
        for season, is_in_season in self.day_masks_by_season.items():
            neighbours = self.models.neighbour_links[gauge][season].sources
            estimates[is_in_season] = interpolate_totals(
                method, gauge, neighbours, self.sites, self.totals_by_season[season]
            )
        return estimates

    def compute_estimates(self, gauge: int) -> dict[str, Floats]:
        """Return the estimated totals of `gauge` in mm, by band name."""
        kriging = partial(methods.compute_kriging_weights, variogram=self.models.variogram)
        estimates = {
            "idw": self.interpolate_from_links(methods.compute_idw_weights, gauge),
            "kriging": self.interpolate_from_links(kriging, gauge),
        }
        if svr_model := self.models.svr_models.get(gauge):
            estimates["svm"] = svr_model.predict(self.state.sqrt_totals)
        return estimates


def predict_rainfall_bands(
    model: RainfallModel, gauge: int, estimates: dict[str, Floats], days: Times
) -> dict[str, Band]:
    """Return the band around each of `estimates` (mm, by band name) that has a calibration."""
    months = compute_month_indices(days)
    bands = {}
    for name, centre in estimates.items():
        if calibration := model.band_calibrations.get(name):
            band = calibration.margins.predict_band(centre, calibration.scales[gauge, months])
            lower = (band.lower - BAND_PADDING_MM).clip(0)
            upper = band.upper + BAND_PADDING_MM
            bands[name] = Band(centre, lower.round(2), upper.round(2))
    return bands
