"""The simulated networks that `qcportal demo` loads."""

from collections.abc import Callable

import numpy as np
from django.db import transaction

from analytics.core.arrays import TIME_DTYPE
from analytics.core.assessment import FaultKind
from analytics.core.series import Series
from analytics.simulation.datasets import buoys, currents, rainfall, rivers, thermistor_chain
from analytics.simulation.datasets.common import SimulatedNetwork
from stations.formats.records import Record, TimeBasis
from stations.models import Network, Visit, VisitKind
from stations.services import configuration, locks, permissions
from stations.services.approval import approvals
from stations.services.ingestion import importer
from stations.services.review import decision_log, qualifiers
from stations.services.visits.records import add_visits
from stations.storage.column_ops import to_datetime
from stations.storage.time_ranges import TimeRange

RIVER_NETWORK_NAME = "Demo (simulated)"
QUALIFIED_ROWS = slice(-200, -100)  # of the first gauge

# Each simulator takes the end time. The networks are checked one at a time in this order, so the
# first has episodes soon after the start.
SIMULATORS: dict[str, Callable[[np.datetime64], list[Series]]] = {
    RIVER_NETWORK_NAME: lambda end: rivers.simulate_rivers(end).series,
    "Demo rain (simulated)": lambda end: rainfall.simulate_rainfall(end, days=1500).series,
    "Demo buoys (simulated)": lambda end: buoys.simulate_buoys(end).series,
    "Demo waves (simulated)": lambda end: buoys.simulate_waves(end).series,
    "Demo radar (simulated)": lambda end: currents.simulate_currents(end=end).series,
    "Demo thermistor chain (simulated)": lambda end: (
        thermistor_chain.simulate_chain(end=end).series
    ),
}


def load_demo_networks() -> bool:
    """Store the missing demo networks and queue their checks. Return whether any was missing."""
    end = np.datetime64("now", "h")
    missing_names = [name for name in SIMULATORS if not Network.objects.filter(name=name).exists()]
    for name in missing_names:
        with transaction.atomic():
            network = store_simulated_network(name, SIMULATORS[name](end))
            if name == RIVER_NETWORK_NAME:
                add_demo_review_data(network, rivers.simulate_rivers(end))
    return bool(missing_names)


@transaction.atomic
def store_simulated_network(name: str, all_series: list[Series]) -> Network:
    """Import `all_series` into the network `name`, marked as simulated, and queue its check."""
    records = [
        Record(
            series.key,
            series.times,
            series.values,
            series.is_malformed,
            _infer_time_basis(series),
            unit="",
        )
        for series in all_series
    ]
    sites = {series.key.station: series.site for series in all_series}
    network = configuration.get_or_create_network(name, simulated=True)
    importer.import_records(None, network, records, sites=sites)
    return network


def add_demo_review_data(network: Network, simulation: SimulatedNetwork) -> None:
    """Add field visits, a qualifier and an approved month to the stored river `network`.

    Each drift or offset fault gets a staff-gauge reading of the true level at its end. The first
    full month is approved for the gauges that have no fault in it.
    """
    gauges = {gauge.key: gauge for gauge in configuration.list_network_series(network)}
    visits = []
    for fault in simulation.faults:
        if fault.kind in (FaultKind.DRIFT, FaultKind.OFFSET) and fault.key in gauges:
            true_series = simulation.true_series[fault.key].select_time_range(fault.end, None)
            visits.append(
                Visit(
                    station=gauges[fault.key].station,
                    series=gauges[fault.key],
                    kind=VisitKind.READING,
                    time=to_datetime(fault.end),
                    value=round(float(true_series.values[0]), 2),
                    note="Staff gauge (simulated)",
                )
            )
    add_visits(None, network, visits)

    first_key, first_gauge = next(iter(gauges.items()))
    times = simulation.true_series[first_key].times
    qualified_times = times[QUALIFIED_ROWS]

    month_start = times[0].astype("M8[M]") + np.timedelta64(1, "M")
    month_end = month_start + np.timedelta64(1, "M")
    month = TimeRange(
        to_datetime(month_start.astype(TIME_DTYPE)), to_datetime(month_end.astype(TIME_DTYPE))
    )
    faulty_keys = {
        fault.key
        for fault in simulation.faults
        if fault.start < month_end and fault.end >= month_start
    }
    approved_periods = [
        (gauge, month, None) for key, gauge in gauges.items() if key not in faulty_keys
    ]

    with locks.lock_network(network):
        qualifiers.get_or_create_qualifier(network, "weed", "Weed growth at the control")
        start, end = to_datetime(qualified_times[0]), to_datetime(qualified_times[-1])
        decision = qualifiers.build_qualifier_decision(
            first_gauge, start, end, "weed", len(qualified_times)
        )
        decision_log.write_decisions(permissions.get_author(None), [decision], "Simulated")
        approvals.import_approvals(None, approved_periods, "Simulated")


def _infer_time_basis(series: Series) -> TimeBasis:
    """Return DATE for a series without a channel whose times are all midnight, otherwise UTC."""
    is_daily = (series.times == series.times.astype("datetime64[D]")).all()
    return TimeBasis.DATE if is_daily and not series.key.channel else TimeBasis.UTC
