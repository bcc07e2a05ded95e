"""Notes for the user on the gauges for which the rainfall fit used a fallback."""

from collections.abc import Sequence
from itertools import compress

from analytics.core.formatting import format_list
from analytics.core.series import Series
from analytics.core.settings import RainSettings
from analytics.rainfall.interpolation.topology import MIN_LINKS, MIN_SHARED_DAYS, Topology
from analytics.rainfall.model import RainfallModel
from analytics.rainfall.preprocessing.gauge_record import MAX_DAILY_STEP


def build_rainfall_diagnostics(
    history: Sequence[Series], model: RainfallModel, topology: Topology, settings: RainSettings
) -> list[str]:
    """Return one note per fallback, naming its gauges. `history` is in the model's gauge order."""
    regressions = model.delayed_detector.regressions if model.delayed_detector else {}
    svr_models = model.interpolation_models.svr_models
    gauges = range(len(history))
    is_multi_day = [baseline.properties.step > MAX_DAILY_STEP for baseline in model.gauges]
    if any((series.values > 0).any() for series in history):
        no_neighbour_cause = f"no correlated gauge shares {MIN_SHARED_DAYS} days with it"
    else:
        no_neighbour_cause = "it never rained"
    too_few_links = (
        f"Fewer than {MIN_LINKS} gauges within {settings.radius_km:g} km correlate above "
        f"{settings.correlation:g} in some season, so the next best gauges are linked"
    )
    gauge_masks_by_message = {
        "Only the rules ran (its totals are of more than a day)": [
            gauge not in regressions and is_multi_day[gauge] for gauge in gauges
        ],
        f"Only the rules ran ({no_neighbour_cause})": [
            gauge not in regressions and not is_multi_day[gauge] for gauge in gauges
        ],
        "IDW and kriging did not run (no coordinates)": [
            gauge in regressions and not history[gauge].site.has_coordinates for gauge in gauges
        ],
        "The SVM did not run (too few days shared with linked gauges)": [
            gauge in regressions and gauge not in svr_models for gauge in gauges
        ],
        too_few_links: topology.has_fallback_links.tolist(),
        "A season has too few totals, so it uses the annual links": (
            topology.uses_annual_links.tolist()
        ),
        "There are rows only when it rains, so the hours between them count as dry": [
            series.key in model.tip_log_keys for series in history
        ],
    }
    names = [f"{series.name} rainfall" for series in history]
    notes = [
        f"{message}: {format_list(list(compress(names, gauge_mask)))}."
        for message, gauge_mask in gauge_masks_by_message.items()
        if any(gauge_mask)
    ]
    if regressions and topology.aggregation_period != settings.grain:
        notes.append(
            "The rain record is short, so links are based on totals by "
            f"{topology.aggregation_period}, not by {settings.grain}."
        )
    return notes
