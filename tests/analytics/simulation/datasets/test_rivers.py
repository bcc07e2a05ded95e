"""Tests of the simulated network of river and tide gauges."""

import numpy as np
import pytest

from analytics.core.assessment import FaultKind
from analytics.core.series import Key
from analytics.simulation.datasets.rivers import simulate_rivers

END = np.datetime64("2024-05-01T00:00")


def get_true_levels(network, station):
    return network.true_series[Key(station, "water_level")].values


def test_simulation_is_determined_by_seed():
    first, same_seed, other_seed = (simulate_rivers(END, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(get_true_levels(first, "R3"), get_true_levels(same_seed, "R3"))
    assert not np.array_equal(get_true_levels(first, "R3"), get_true_levels(other_seed, "R3"))


@pytest.mark.parametrize(("days", "minutes"), [(120, 60), (3, 15), (400, 1440)])
def test_series_have_requested_length_and_step(days, minutes):
    step = np.timedelta64(minutes, "m")
    for series in simulate_rivers(END + np.timedelta64(7, "m"), days, step).true_series.values():
        assert len(series.times) == days * 1440 // minutes
        assert series.times[-1] == END
        assert (np.diff(series.times) == step).all()


def test_measured_series_differs_from_true_series_only_in_listed_faults():
    network = simulate_rivers(END)
    faults = {fault.key: fault for fault in network.faults}
    for series in network.series:
        true_series = network.true_series[series.key]
        measured = np.full(len(true_series.times), np.nan)
        measured[np.isin(true_series.times, series.times)] = series.values
        differing_times = true_series.times[measured != true_series.values]
        if fault := faults.get(series.key):
            assert len(differing_times)
            assert fault.start <= differing_times[0] <= differing_times[-1] <= fault.end
        else:
            assert not len(differing_times)
    expected_kinds = {
        FaultKind.SPIKE,
        FaultKind.STUCK,
        FaultKind.OFFSET,
        FaultKind.DRIFT,
        FaultKind.NOISE,
        FaultKind.GAP,
    }
    assert {fault.kind for fault in network.faults} == expected_kinds


def test_true_series_do_not_depend_on_fault_injection():
    without_faults, with_faults = simulate_rivers(END, include_faults=False), simulate_rivers(END)
    assert without_faults.faults == []
    for series in without_faults.series:
        assert np.array_equal(series.values, with_faults.true_series[series.key].values)


def test_floods_reach_downstream_gauge_after_travel_time():
    network = simulate_rivers(END)
    upstream_changes, downstream_changes = (
        np.diff(get_true_levels(network, "R3")),
        np.diff(get_true_levels(network, "R5")),
    )
    assert (
        np.argmax(
            [upstream_changes[:-24] @ downstream_changes[lag : lag - 24] for lag in range(24)]
        )
        == 7
    )
    assert np.ptp(get_true_levels(network, "R5")) > 1


def test_dominant_tidal_period_is_semidiurnal():
    tide = get_true_levels(simulate_rivers(END), "T2")
    peak_frequency = np.argmax(np.abs(np.fft.rfft(tide - tide.mean())))
    assert len(tide) / peak_frequency == pytest.approx(12.42, abs=0.05)
