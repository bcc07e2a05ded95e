"""Leave-one-gauge-out errors of the rainfall estimators (the hydrology paper's Tables 4 and 5)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from analytics.core.arrays import Floats, Mask, Times
from analytics.core.progress import ProgressCallback, iterate_with_progress
from analytics.core.series import Series
from analytics.core.settings import Settings
from analytics.core.timeline import estimate_sampling_step
from analytics.evaluation.report import ReportTable
from analytics.family import FamilyName, get_family_name
from analytics.numerics.distance import compute_distances_km
from analytics.rainfall.family import detect_rainfall_faults, fit_rainfall_model
from analytics.rainfall.interpolation import methods
from analytics.rainfall.interpolation.bands import (
    InterpolationMethod,
    SeasonalInterpolator,
    interpolate_totals,
)
from analytics.rainfall.preprocessing.gauge_record import assign_rain_days
from analytics.rainfall.preprocessing.tip_logs import aggregate_tips_hourly, is_tip_log

_TOLERANCE_MM = 2


def build_rainfall_tables(
    history: Sequence[Series], settings: Settings, progress: ProgressCallback
) -> list[ReportTable]:
    """Fit the gauges in `history` without every fourth week, and score each method on those weeks.

    Return no tables if no gauge has a neighbour.
    """
    gauges = [
        aggregate_tips_hourly(series) if is_tip_log(series) else series
        for series in sorted(history, key=lambda series: series.key)
        if get_family_name(series.key) is FamilyName.RAINFALL
    ]
    if not gauges:
        return []
    training_history = [_mask_test_days(series, settings) for series in gauges]
    model, _ = fit_rainfall_model(training_history, settings, progress, include_live=False)
    detector = model.delayed_detector
    if detector is None:
        return []
    _, state = detect_rainfall_faults(model, gauges, settings.suspect_from, progress, is_live=False)
    sites = [baseline.site for baseline in model.gauges]
    interpolator = SeasonalInterpolator.from_state(model.interpolation_models, sites, state)
    distances = compute_distances_km(sites, sites)
    is_test_day = _select_test_days(state.days)

    errors_by_method: dict[str, list[Floats]] = defaultdict(list)
    for gauge in iterate_with_progress(detector.regressions, "Cross-validating gauges", progress):
        estimates = _interpolate_gauge(
            interpolator, gauge, distances[gauge], settings.rain.most_links
        )
        distribution = detector.predict_distribution(state, gauge)
        estimates["network estimator"] = distribution.compute_quantile(0.5)
        for name, estimate in estimates.items():
            errors_by_method[name].append(np.abs(estimate - state.valid_totals[gauge])[is_test_day])
    return _tabulate_errors(
        {name: np.concatenate(errors) for name, errors in errors_by_method.items()}
    )


def _select_test_days(days: Times) -> Mask:
    return days.astype(np.int64) // 7 % 4 == 0


def _mask_test_days(series: Series, settings: Settings) -> Series:
    step = estimate_sampling_step(series.times)
    days = assign_rain_days(series.times, step, settings.rain.day_starts)
    return replace(series, values=np.where(_select_test_days(days), np.nan, series.values))


def _interpolate_gauge(
    interpolator: SeasonalInterpolator, gauge: int, distances: Floats, neighbour_count: int
) -> dict[str, Floats]:
    """Estimate the totals of `gauge` with each of the paper's methods.

    A "general" method uses the nearest gauges, and an "improved" one each season's linked gauges.
    """
    models, state = interpolator.models, interpolator.state
    methods_by_name: dict[str, InterpolationMethod] = {
        "IDW": methods.compute_idw_weights,
        "kriging": partial(methods.compute_kriging_weights, variogram=models.variogram),
        "trend surface": methods.compute_trend_surface_weights,
    }
    gauges_by_distance = np.argsort(distances, kind="stable")
    nearest = gauges_by_distance[gauges_by_distance != gauge][:neighbour_count]
    estimates = {}
    for name, method in methods_by_name.items():
        estimates[f"{name} (general)"] = interpolate_totals(
            method, gauge, nearest, interpolator.sites, state.valid_totals
        )
        estimates[f"{name} (improved)"] = interpolator.interpolate_from_links(method, gauge)
    svr_model = models.svr_models.get(gauge)
    estimates["multivariate SVM"] = (
        svr_model.predict(state.sqrt_totals) if svr_model else np.full(len(state.days), np.nan)
    )
    return estimates


def _tabulate_errors(errors_by_method: dict[str, Floats]) -> list[ReportTable]:
    """Summarise the absolute errors of the methods that ran, on the days common to all of them."""
    errors_by_method = {
        name: errors for name, errors in errors_by_method.items() if np.isfinite(errors).any()
    }
    is_common = np.isfinite(list(errors_by_method.values())).all(axis=0)
    if not is_common.any():
        return []
    rows = [_format_row(name, errors[is_common]) for name, errors in errors_by_method.items()]
    general_rows = [row for row in rows if "(general)" in row[0] or "SVM" in row[0]]
    columns = ["method", "maximum error", "RMS error", "mean error", f"within {_TOLERANCE_MM} mm"]
    subtitle = f"daily rain in mm, on {is_common.sum():,} held-out days"
    return [
        ReportTable(
            f"Interpolation and the SVM (the paper's Table 4): {subtitle}", columns, general_rows
        ),
        ReportTable(
            f"General and improved interpolation (the paper's Table 5): {subtitle}", columns, rows
        ),
    ]


def _format_row(method_name: str, errors: Floats) -> list[str]:
    return [
        method_name,
        f"{errors.max():.1f}",
        f"{np.mean(errors**2) ** 0.5:.2f}",
        f"{errors.mean():.3f}",
        f"{np.mean(errors <= _TOLERANCE_MM):.1%}",
    ]
