"""The fitted model of a network's rain gauges.

Throughout this package, a gauge is identified by its index in `RainfallModel.gauges`.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.assessment import Link
from analytics.core.schema import Stored
from analytics.core.series import Key
from analytics.core.settings import ALL_YEAR_SEASON
from analytics.core.timeline import MAX_GAP_STEPS
from analytics.numerics.distance import MIN_DISTANCE_KM, compute_separations
from analytics.rainfall import detection, imputation
from analytics.rainfall.detection import RainfallDetector
from analytics.rainfall.interpolation.error_margins import ErrorMargins
from analytics.rainfall.interpolation.svr import GaugeSvr
from analytics.rainfall.interpolation.topology import NeighbourLinks
from analytics.rainfall.interpolation.variogram import SpatialVariogram
from analytics.rainfall.postprocessing import bias
from analytics.rainfall.preprocessing.gauge_record import GaugeBaseline

_GAP_MARGIN_STEPS = 100  # context beyond the longest gap that gets rows


@dataclass(frozen=True, eq=False)
class InterpolationModels:
    """The fitted parameters of IDW, kriging and support vector regression."""

    # By gauge index and season name.
    neighbour_links: Annotated[list[dict[str, NeighbourLinks]], Stored("neighbour_links")]
    season_by_month: Annotated[list[str], Stored("seasons")]
    variogram: Annotated[SpatialVariogram, Stored("variogram")]
    svr_models: Annotated[dict[int, GaugeSvr], Stored("svr_models")]  # by gauge index


@dataclass(frozen=True, eq=False)
class RainfallBandCalibration:
    """The width of one estimator's band."""

    margins: Annotated[ErrorMargins, Stored("margins")]
    # Shape (gauges, 12 months): the gauge's mean error relative to the network's.
    scales: Annotated[Floats, Stored("scales")]


@dataclass(frozen=True, eq=False)
class RainfallModel:
    """Everything that is needed to assess the rain gauges of a network."""

    gauges: Annotated[list[GaugeBaseline], Stored("gauges")]
    tip_log_keys: Annotated[list[Key], Stored("tip_series")]
    day_start_hour: Annotated[float, Stored("day_start_hour")]  # UTC
    wet_day_fractions: Annotated[Floats, Stored("wet_fractions")]  # (gauges, 12 months)
    interpolation_models: Annotated[InterpolationModels, Stored("interpolators")]
    # The detectors are None if no gauge has a neighbour.
    delayed_detector: Annotated[RainfallDetector | None, Stored("delayed_detector")]
    live_detector: Annotated[RainfallDetector | None, Stored("live_detector")]
    # By band name.
    band_calibrations: Annotated[dict[str, RainfallBandCalibration], Stored("band_widths")]
    # By gauge index: the margins of the suggestions for sub-daily steps.
    step_margins: Annotated[dict[int, ErrorMargins], Stored("step_margins")]
    # By band name: the weights in the suggestions. The network estimator has the remainder.
    blend_weights: Annotated[dict[str, float], Stored("blend_weights")]
    live_blend_weights: Annotated[dict[str, float], Stored("live_blend_weights")]

    def get_detector(self, is_live: bool) -> RainfallDetector | None:
        return self.live_detector if is_live else self.delayed_detector

    @property
    def context_margin(self) -> np.timedelta64:
        """The data needed on each side of a period, including the far end of any gap in it."""
        step = min(max(gauge.properties.step for gauge in self.gauges), np.timedelta64(1, "D"))
        return max(
            np.timedelta64(detection.CONTEXT_DAYS + imputation.CONTEXT_DAYS, "D"),
            (MAX_GAP_STEPS + _GAP_MARGIN_STEPS) * step,
        )

    @property
    def warm_up(self) -> np.timedelta64:
        """The longest window of any live test. Earlier data rarely changes a live result."""
        return np.timedelta64(bias.HALF_WINDOW_DAYS, "D")

    @property
    def links(self) -> list[Link]:
        """The links of every gauge in every season."""
        links_by_gauge = self.interpolation_models.neighbour_links
        return [
            link
            for target, links_by_season in zip(self.gauges, links_by_gauge, strict=True)
            for season, neighbours in links_by_season.items()
            for link in self._build_links(target, season, neighbours)
        ]

    def rank_linked_gauges(self, gauge: int) -> list[int]:
        """Return the sources of the whole year's links of `gauge`, by decreasing weight."""
        neighbours = self.interpolation_models.neighbour_links[gauge][ALL_YEAR_SEASON]
        weights = self._compute_link_weights(self.gauges[gauge], neighbours)
        return [int(neighbours.sources[index]) for index in np.argsort(-weights, kind="stable")]

    def _compute_link_weights(self, target: GaugeBaseline, neighbours: NeighbourLinks) -> Floats:
        """Weight the links as IDW does, or by squared correlation if any distance is missing."""
        sites = [self.gauges[index].site for index in neighbours.sources]
        separations = compute_separations(target.site, sites)
        distances = np.array([distance_km for distance_km, _ in separations], float)
        weights = np.maximum(distances, MIN_DISTANCE_KM) ** -2
        if np.isnan(weights).any():
            weights = neighbours.correlations**2
        return np.asarray(weights / weights.sum())

    def _build_links(
        self, target: GaugeBaseline, season: str, neighbours: NeighbourLinks
    ) -> list[Link]:
        sources = [self.gauges[index] for index in neighbours.sources]
        separations = compute_separations(target.site, [source.site for source in sources])
        weights = self._compute_link_weights(target, neighbours)
        return [
            Link(
                target=target.key,
                source=source.key,
                weight=float(weight),
                correlation=float(correlation),
                lag_seconds=0,
                season=season,
                distance_km=distance_km,
                height_m=height_m,
            )
            for source, weight, correlation, (distance_km, height_m) in zip(
                sources, weights, neighbours.correlations, separations, strict=True
            )
        ]
