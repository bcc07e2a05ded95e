"""The entry points for one group of series: fit a model, and assess values with it."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from analytics.core.assessment import Assessment
from analytics.core.progress import ProgressCallback, ignore_progress
from analytics.core.series import Key, Series
from analytics.core.settings import Settings
from analytics.family import AssessContext, FamilyName, FitContext, Mode, get_family_name
from analytics.family_registry import FAMILIES
from analytics.internal_waves import detector
from analytics.internal_waves.events import WaveLabel
from analytics.model import NetworkModel

_DEFAULT_SETTINGS = Settings()
# One BLAS thread fixes the order of summation, so results do not depend on the number of cores.
_use_single_blas_thread = threadpool_limits.wrap(limits=1, user_api="blas")


@_use_single_blas_thread
def fit_model(
    history: Sequence[Series],
    settings: Settings = _DEFAULT_SETTINGS,
    progress: ProgressCallback = ignore_progress,
    include_live: bool = False,
    previous: NetworkModel | None = None,
    wave_labels: Mapping[str, Sequence[WaveLabel]] | None = None,
    base_model: NetworkModel | None = None,
    targets: Collection[Key] | None = None,
) -> NetworkModel:
    """Fit a model to `history` for delayed mode and, with `include_live`, for live mode too.

    Neural networks resume training from their weights in `previous`. `wave_labels` are reviewed
    internal waves, by station. `base_model` is a model of other stations, whose classifiers and
    shared weights are reused for the variables that it has. Series that are not in `targets` serve
    only as predictors.
    """
    history = sorted(history, key=lambda series: series.key)
    series_by_family = _group_by_family(history)
    models, diagnostics = {}, []
    for name, family in FAMILIES.items():
        context = FitContext(
            settings=settings,
            progress=progress,
            modes=(Mode.DELAYED, Mode.LIVE) if include_live else (Mode.DELAYED,),
            targets=targets,
            previous_model=previous.get_family_model(name) if previous else None,
            base_model=base_model.get_family_model(name) if base_model else None,
        )
        result = family.fit(series_by_family[name], context)
        models[name] = result.model
        diagnostics += result.diagnostics
    wave_classifiers, wave_diagnostics = detector.fit_wave_classifiers(
        series_by_family[FamilyName.CONTINUOUS], wave_labels, progress
    )
    return NetworkModel(
        continuous=models[FamilyName.CONTINUOUS],
        rainfall=models[FamilyName.RAINFALL],
        grids=models[FamilyName.CURRENTS],
        wave_classifiers=wave_classifiers,
        suspect_threshold=settings.suspect_from,
        supports_live=include_live,
        diagnostics=diagnostics + wave_diagnostics,
    )


@_use_single_blas_thread
def assess_window(
    model: NetworkModel,
    window: Sequence[Series],
    targets: Collection[Key] | None = None,
    progress: ProgressCallback = ignore_progress,
    live_start: np.datetime64 | None = None,
) -> dict[Key, Assessment]:
    """Assess the `targets` (default: all series) in `window`.

    Rows before `live_start` are assessed in delayed mode. From `live_start` on, no row's result
    depends on later values.
    """
    target_keys = {series.key for series in window} if targets is None else set(targets)
    if live_start is None:
        return _assess_families(model, window, target_keys, progress, live_start=None)
    if not model.supports_live:
        raise ValueError("this model was not fitted for live mode")
    delayed_window = [series.select_time_range(None, live_start) for series in window]
    assessments = _assess_families(model, delayed_window, target_keys, progress, live_start=None)
    for key, live in assess_live_window(model, window, live_start, target_keys, progress).items():
        assessments[key] = assessments[key].concatenate(live) if key in assessments else live
    return assessments


@_use_single_blas_thread
def assess_live_window(
    model: NetworkModel,
    window: Sequence[Series],
    start: np.datetime64,
    targets: Collection[Key],
    progress: ProgressCallback = ignore_progress,
) -> dict[Key, Assessment]:
    """Assess only the rows of `targets` from `start` on, in live mode."""
    warm_up_start = start - model.warm_up
    window = [series.select_time_range(warm_up_start, None) for series in window]
    return _assess_families(model, window, set(targets), progress, live_start=start)


def _assess_families(
    model: NetworkModel,
    window: Sequence[Series],
    targets: set[Key],
    progress: ProgressCallback,
    live_start: np.datetime64 | None,
) -> dict[Key, Assessment]:
    """Assess `window` in one mode: live if there is a `live_start`, otherwise delayed."""
    series_by_family = _group_by_family(window, fitted_gauge_keys=model.gauge_keys)
    wave_affected_times = detector.find_wave_affected_times(
        model.wave_classifiers, series_by_family[FamilyName.CONTINUOUS], live_start is not None
    )
    context = AssessContext(
        targets, model.suspect_threshold, progress, live_start, wave_affected_times
    )
    assessments: dict[Key, Assessment] = {}
    for name, family in FAMILIES.items():
        if family_window := series_by_family[name]:
            assessments |= family.assess(model.get_family_model(name), family_window, context)
    for series in series_by_family[FamilyName.CONTINUOUS]:
        if series.key in assessments:
            assessments[series.key] = detector.assign_chain_incidents(
                series.key, assessments[series.key]
            )
    return assessments


def _group_by_family(
    network: Sequence[Series], fitted_gauge_keys: Collection[Key] | None = None
) -> dict[FamilyName, list[Series]]:
    """Group series by family, keeping their order.

    A rain gauge that is not in `fitted_gauge_keys` goes to the continuous family, which applies
    the rule checks to any series that it has no model for.
    """
    series_by_family: dict[FamilyName, list[Series]] = {name: [] for name in FAMILIES}
    for series in network:
        name = get_family_name(series.key)
        is_fitted = fitted_gauge_keys is None or series.key in fitted_gauge_keys
        if name is FamilyName.RAINFALL and not is_fitted:
            name = FamilyName.CONTINUOUS
        series_by_family[name].append(series)
    return series_by_family
