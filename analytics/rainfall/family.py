"""The entry points of the rainfall family: fitting a model, and assessing gauges with it."""

from collections.abc import Iterable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from analytics.core.arrays import Floats, Ints, Mask
from analytics.core.assessment import Assessment
from analytics.core.durations import DAY
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.series import Key, Series
from analytics.core.settings import ALL_YEAR_SEASON, Settings
from analytics.family import AssessContext, FitContext, FitResult, Mode
from analytics.numerics.distance import compute_distances_km
from analytics.numerics.parallel import map_in_threads
from analytics.numerics.sampling import create_seeded_rng
from analytics.rainfall import training
from analytics.rainfall.daily_state import DailyTotalsState, build_daily_state
from analytics.rainfall.detection import detect_faults
from analytics.rainfall.diagnostics import build_rainfall_diagnostics
from analytics.rainfall.interpolation import calibration
from analytics.rainfall.interpolation.bands import SeasonalInterpolator
from analytics.rainfall.interpolation.svr import GaugeSvr, fit_gauge_svr
from analytics.rainfall.interpolation.topology import Topology, build_topology
from analytics.rainfall.interpolation.variogram import SpatialVariogram
from analytics.rainfall.model import InterpolationModels, RainfallModel
from analytics.rainfall.postprocessing.dry_spells import compute_wet_day_fractions
from analytics.rainfall.preprocessing import tip_logs
from analytics.rainfall.preprocessing.gauge_record import (
    GaugeBaseline,
    GaugeRecord,
    fit_gauge_baseline,
)
from analytics.rainfall.regression import select_neighbours
from analytics.rainfall.results import RainfallAssessmentBuilder

# Training a detector needs this many totals of at least this size, from all gauges together.
_MIN_WET_DAYS = 10
_MIN_WET_TOTAL_MM = 2
_MAX_HISTORY_YEARS = 20  # sites change, so older data would only add to the fitting time


class RainfallFamily:
    """The `Family` of rain gauges. A network without gauges has the model None."""

    def fit(
        self, history: Sequence[Series], context: FitContext[RainfallModel | None]
    ) -> FitResult[RainfallModel | None]:
        if not history:
            return FitResult(None, [])
        model, diagnostics = fit_rainfall_model(
            history, context.settings, context.progress, Mode.LIVE in context.modes
        )
        return FitResult(model, diagnostics)

    def assess(
        self, model: RainfallModel | None, window: Sequence[Series], context: AssessContext
    ) -> dict[Key, Assessment]:
        return _assess_gauges(model, window, context) if model else {}


def fit_rainfall_model(
    history: Sequence[Series], settings: Settings, progress: ProgressCallback, include_live: bool
) -> tuple[RainfallModel, list[str]]:
    """Return the model of `history`, which is sorted by key, and its diagnostics."""
    tip_log_keys = [series.key for series in history if tip_logs.is_tip_log(series)]
    history = [
        _select_recent_years(series)
        for series in _aggregate_tip_logs(history, tip_log_keys, is_live=False)
    ]
    baselines = map_in_threads(fit_gauge_baseline, history)
    records = _build_records(baselines, history, settings.rain.day_starts, is_live=False)
    state = build_daily_state(records, len(baselines), {}, use_confirmations=True)
    wet_day_fractions = np.array(
        [compute_wet_day_fractions(state.days, totals) for totals in state.valid_totals]
    )
    state = state.with_dry_spells(wet_day_fractions, is_live=False)

    sites = [baseline.site for baseline in baselines]
    distances = compute_distances_km(sites, sites)
    is_allowed = _build_allowed_pairs(baselines, settings)
    neighbours = _select_all_neighbours(state, distances, is_allowed)
    delayed_detector = None
    if neighbours:
        delayed_detector, state = training.fit_delayed_detector(state, neighbours, progress)

    topology = build_topology(state.days, state.valid_totals, distances, is_allowed, settings.rain)
    live_detector = None
    if neighbours and include_live:
        live_detector = training.fit_live_detector(state, neighbours, progress)

    band_calibrations, blend_weights, live_blend_weights = {}, {}, {}
    with threadpool_limits(1):
        interpolation_models = InterpolationModels(
            neighbour_links=topology.neighbour_links,
            season_by_month=settings.rain.season_by_month,
            variogram=SpatialVariogram.fit(sites, state.valid_totals),
            svr_models=_fit_svr_models(state, topology, list(neighbours), progress),
        )
        if delayed_detector:
            interpolator = SeasonalInterpolator.from_state(interpolation_models, sites, state)
            held_out = calibration.HeldOutEstimates.from_interpolator(
                interpolator, neighbours.keys(), progress
            )
            band_calibrations = held_out.calibrate_bands(delayed_detector, settings.band_coverage)
            blend_weights = held_out.fit_blend_weights(delayed_detector)
            if live_detector:
                live_blend_weights = held_out.fit_blend_weights(live_detector)

    step_margins = {}
    if delayed_detector:
        step_margins = calibration.calibrate_step_intervals(records, state, delayed_detector)
    model = RainfallModel(
        gauges=baselines,
        tip_log_keys=tip_log_keys,
        day_start_hour=settings.rain.day_starts,
        wet_day_fractions=wet_day_fractions,
        interpolation_models=interpolation_models,
        delayed_detector=delayed_detector,
        live_detector=live_detector,
        band_calibrations=band_calibrations,
        step_margins=step_margins,
        blend_weights=blend_weights,
        live_blend_weights=live_blend_weights,
    )
    return model, build_rainfall_diagnostics(history, model, topology, settings.rain)


def detect_rainfall_faults(
    model: RainfallModel,
    window: Sequence[Series],
    threshold: float,
    progress: ProgressCallback,
    is_live: bool,
) -> tuple[dict[int, GaugeRecord], DailyTotalsState]:
    """Return the records of the gauges in `window`, by gauge index, and their daily faults."""
    window = _aggregate_tip_logs(window, model.tip_log_keys, is_live)
    records = _build_records(model.gauges, window, model.day_start_hour, is_live)
    detector = model.get_detector(is_live)
    state = build_daily_state(records, len(model.gauges), detector.regressions if detector else {})
    state = state.with_dry_spells(model.wet_day_fractions, is_live)
    if detector and len(state.days):
        state = detect_faults(state, detector, threshold, progress)
    return records, state


def _assess_gauges(
    model: RainfallModel, window: Sequence[Series], context: AssessContext
) -> dict[Key, Assessment]:
    """Assess the targets among the gauges in `model`."""
    is_live = context.mode is Mode.LIVE
    records, state = detect_rainfall_faults(
        model, window, context.threshold, context.progress, is_live
    )
    builder = RainfallAssessmentBuilder.from_state(model, records, state, is_live)
    targets = [gauge for gauge, record in records.items() if record.series.key in context.targets]
    stage = "Computing rain suggestions and bands"
    with threadpool_limits(1):
        assessments = {
            records[gauge].series.key: builder.build_assessment(gauge, context.live_start)
            for gauge in iterate_with_progress(targets, stage, context.progress)
        }
    for series in window:
        if series.key in assessments and series.key in model.tip_log_keys:
            tips = series.select_time_range(context.live_start, None)
            assessments[series.key] = tip_logs.map_assessment_to_tips(assessments[series.key], tips)
    return assessments


def _aggregate_tip_logs(
    window: Iterable[Series], tip_log_keys: list[Key], is_live: bool
) -> list[Series]:
    return [
        tip_logs.aggregate_tips_hourly(series, is_live) if series.key in tip_log_keys else series
        for series in window
    ]


def _select_recent_years(series: Series) -> Series:
    if not len(series.times):
        return series
    end = series.times[len(series.times) * 99 // 100]  # robust to outlying future timestamps
    return series.select_time_range(end - _MAX_HISTORY_YEARS * 365 * DAY, None)


def _build_records(
    baselines: Sequence[GaugeBaseline],
    window: Sequence[Series],
    day_start_hour: float,
    is_live: bool,
) -> dict[int, GaugeRecord]:
    """Return a record, by gauge index, for each of `baselines` that has a series in `window`."""
    series_by_key = {series.key: series for series in window}
    gauges = [gauge for gauge, baseline in enumerate(baselines) if baseline.key in series_by_key]

    def build_record(gauge: int) -> GaugeRecord:
        baseline = baselines[gauge]
        series = series_by_key[baseline.key]
        return GaugeRecord.from_series(series, baseline, day_start_hour, is_live)

    return dict(zip(gauges, map_in_threads(build_record, gauges), strict=True))


def _build_allowed_pairs(baselines: Sequence[GaugeBaseline], settings: Settings) -> Mask:
    """Return whether each source gauge (column) may be a neighbour of each target gauge (row)."""
    stations = np.array([baseline.key.station for baseline in baselines])
    is_allowed = ~np.eye(len(baselines), dtype=bool)
    for target, source in settings.excluded:
        is_allowed[np.ix_(stations == target, stations == source)] = False
    return is_allowed


def _select_all_neighbours(
    state: DailyTotalsState, distances: Floats, is_allowed: Mask
) -> dict[int, Ints]:
    """Return the regression neighbours of each gauge that has any."""
    if np.count_nonzero(state.valid_totals >= _MIN_WET_TOTAL_MM) < _MIN_WET_DAYS:
        return {}

    def select_gauge_neighbours(gauge: int) -> Ints:
        return select_neighbours(gauge, state.sqrt_totals, distances[gauge], is_allowed[gauge])

    selections = map_in_threads(select_gauge_neighbours, range(len(is_allowed)))
    return {gauge: neighbours for gauge, neighbours in enumerate(selections) if len(neighbours)}


def _fit_svr_models(
    state: DailyTotalsState, topology: Topology, gauges: list[int], progress: ProgressCallback
) -> dict[int, GaugeSvr]:
    """Fit an SVR for each of `gauges` that has sufficient data, without the calibration days."""
    is_held_out = calibration.select_calibration_days(state.days)
    svr_models = {}
    for gauge in iterate_with_progress(gauges, "Fitting the rain gauges' SVMs", progress):
        targets = np.where(is_held_out, np.nan, state.sqrt_totals[gauge])
        neighbours = topology.neighbour_links[gauge][ALL_YEAR_SEASON].sources
        rng = create_seeded_rng("svm", gauge)
        if svr_model := fit_gauge_svr(targets, state.sqrt_totals, neighbours, rng):
            svr_models[gauge] = svr_model
    return svr_models
