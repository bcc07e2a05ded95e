"""End-to-end tests of fitting and assessing continuous series."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.core.series import Key
from analytics.core.settings import Limits
from analytics.core.variables import get_variable
from analytics.detection.unsettled_shifts import flag_unsettled_rows
from analytics.model import NetworkModel
from analytics.pipeline import assess_live_window, assess_window, fit_model
from analytics.simulation.datasets.rivers import RIVER_FAULTS, simulate_rivers
from tests.analytics.helpers import (
    DAY,
    END,
    HOUR,
    MINUTE,
    assert_assessments_equal,
    build_series,
    fit_and_assess_first,
    list_fault_episodes,
    modify_rows,
)

R3 = Key("R3", "water_level")


@pytest.mark.parametrize(
    "fault_index", range(len(RIVER_FAULTS)), ids=[fault.kind.label for fault in RIVER_FAULTS]
)
def test_each_fault_is_one_episode_with_accurate_suggestions(simulated, results, fault_index):
    fault = simulated.faults[fault_index]
    result, true_values = results[fault.key], simulated.true_series[fault.key].values
    [episode] = [
        episode
        for episode in result.episodes
        if episode.start <= fault.end and episode.end >= fault.start
    ]
    assert episode.kind == fault.kind
    assert episode.reason.startswith(simulated.true_series[fault.key].name)

    rows = (result.times >= fault.start) & (result.times <= fault.end) & (result.kind > 0)
    assert rows.sum() > (fault.end - fault.start) / HOUR / 2
    assert np.abs(result.suggested - true_values)[rows].mean() < 0.08


def test_valid_values_pass_in_floods_and_next_to_faulty_neighbours(simulated, results):
    flagged_count = valid_count = 0
    for key, result in results.items():
        is_valid = result.value == simulated.true_series[key].values
        flagged_count += (result.flag[is_valid] != Flag.PASS).sum()
        valid_count += is_valid.sum()
        assert result.flag[np.nanargmax(np.where(is_valid, result.value, np.nan))] == Flag.PASS
    assert flagged_count / valid_count < 0.002


def test_level_equals_number_of_exceeded_bands(results):
    for result in results.values():
        bands = [result.bands[name] for name in ("horizontal", "longitudinal", "statistical")]
        exceeded_count = sum(
            (result.value < band.lower) | (result.value > band.upper) for band in bands
        )
        rows = result.level <= Level.ALL_BANDS
        expected = np.where(result.flag == Flag.PASS, exceeded_count, np.maximum(exceeded_count, 1))
        np.testing.assert_array_equal(result.level[rows], expected[rows])


def test_measured_values_are_returned_unchanged(simulated, results):
    for series in simulated.series:
        result = results[series.key]
        np.testing.assert_array_equal(
            result.value[np.isin(result.times, series.times)], series.values
        )


def test_window_with_context_margin_matches_full_record(model):
    days = int(2 * model.context_margin / DAY) + 200
    network = [
        series
        for series in simulate_rivers(END, days).series
        if series.key.station in ("R2", "R3", "T3")
    ]
    network = modify_rows(
        network, "R3", slice(days * 12, days * 12 + 30), lambda values: values + 0.4
    )
    network = modify_rows(
        network, "T3", slice(days * 12, days * 12 + 9), lambda values: values * np.nan
    )
    start, end = END - (days // 2 + 30) * DAY, END - (days // 2 - 30) * DAY
    window = [
        series.select_time_range(start - model.context_margin, end + model.context_margin)
        for series in network
    ]
    assert all(
        len(windowed.times) < len(series.times) - 3000
        for windowed, series in zip(window, network, strict=True)
    )

    full_results, window_results = assess_window(model, network), assess_window(model, window)
    for key in full_results:
        period_results = [
            result.select_rows((result.times >= start) & (result.times < end))
            for result in (full_results[key], window_results[key])
        ]
        assert_assessments_equal(*period_results)
    assert any(start <= episode.start < end for episode in list_fault_episodes(window_results[R3]))


def test_target_result_is_independent_of_other_targets_and_order(simulated, model, results):
    target_results = assess_window(model, simulated.series[::-1], targets=[R3])
    assert list(target_results) == [R3]
    assert_assessments_equal(target_results[R3], results[R3])


def test_loaded_model_gives_same_results(simulated, model, results):
    loaded = NetworkModel.from_bytes(model.to_bytes())
    assert loaded.links == model.links
    assert_assessments_equal(assess_window(loaded, simulated.series, [R3])[R3], results[R3])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda data: data[:-500], "damaged"),
        (lambda data: data[:90000] + b"\x00" * 8 + data[90008:], "damaged"),
        (lambda data: data.replace(b"model 2", b"model 3", 1), "newer"),
        (lambda data: b"", "not a qcportal model"),
    ],
)
def test_damaged_or_unknown_model_file_is_rejected(model, corrupt, message):
    with pytest.raises(ValueError, match=message):
        NetworkModel.from_bytes(corrupt(model.to_bytes()))


def test_fit_is_independent_of_series_order(simulated):
    network = [series.select_time_range(END - 20 * DAY, None) for series in simulated.series[:3]]
    assert fit_model(network).to_bytes() == fit_model(network[::-1]).to_bytes()


@pytest.mark.parametrize("jitter_minutes", [0, 4])
def test_live_results_are_independent_of_later_values(simulated, model, jitter_minutes):
    rng = np.random.default_rng(0)
    network = [
        replace(
            series,
            times=series.times + rng.integers(0, jitter_minutes + 1, len(series.times)) * MINUTE,
        )
        for series in simulated.series
    ]
    if jitter_minutes:
        irregular_baselines = {
            key: replace(baseline, properties=replace(baseline.properties, is_regular=False))
            for key, baseline in model.continuous.baselines.items()
        }
        model = replace(model, continuous=replace(model.continuous, baselines=irregular_baselines))
    start = END - 60 * DAY
    full_results = assess_window(model, network, live_start=start)
    # In the middle of a gap, just after a spike, and in the middle of an offset.
    for fault in (simulated.faults[4], simulated.faults[6], simulated.faults[7]):
        end = fault.start + (fault.end - fault.start) // 2 + 62 * MINUTE
        truncated = [series.select_time_range(None, end) for series in network]
        for key, result in assess_window(model, truncated, live_start=start).items():
            assert_assessments_equal(
                result, full_results[key].select_rows(slice(len(result.times)))
            )


def test_live_mode_flags_first_row_of_spike_and_offset(simulated, model):
    results = assess_window(model, simulated.series, live_start=END - 60 * DAY)
    for fault in simulated.faults[-2:]:
        result = results[fault.key]
        first, last = np.searchsorted(result.times, [fault.start, fault.end])
        assert result.flag[first] in (Flag.SUSPECT, Flag.FAIL)
        assert result.flag[first - 1] == result.flag[last + 1] == Flag.PASS


def test_spike_does_not_change_levels_of_following_rows(model, river):
    clean = assess_window(model, river, [R3])[R3]
    network = modify_rows(river, "R3", [1500], lambda value: value + 2)
    spiked = assess_window(model, network, [R3])[R3]
    assert spiked.level[1500] >= Level.RATE
    np.testing.assert_array_equal(spiked.level[1501:1560], clean.level[1501:1560])


def test_long_gap_imputation_beats_linear_interpolation(model, river):
    rows = slice(1000, 1400)
    result = assess_window(
        model, modify_rows(river, "R3", rows, lambda values: values * np.nan), [R3]
    )[R3]
    true_values = next(series for series in river if series.key == R3).values
    linear_fill = np.linspace(true_values[rows.start - 1], true_values[rows.stop], 400)
    assert (
        np.abs(result.suggested[rows] - true_values[rows]).mean()
        < 0.2 * np.abs(linear_fill - true_values[rows]).mean()
    )


@pytest.mark.parametrize(
    ("rows", "change", "kinds", "max_rows"),
    [
        pytest.param(
            slice(1500, 1502),
            lambda values: values - 0.5,
            {"spike"},
            2,
            id="a dip during maintenance",
        ),
        pytest.param(
            slice(1500, None),
            lambda values: values + 0.3,
            {"step", "drift", "offset"},
            150,
            id="a step",
        ),
        pytest.param(
            slice(1500, None),
            lambda values: values - 0.3 - 0.6 * (np.arange(len(values)) < 3),
            {"step", "spike", "drift", "offset"},
            150,
            id="a step after a dip",
        ),
        pytest.param(slice(1500, 1530), lambda _: 7999, {"limit"}, 30, id="an error code"),
        pytest.param(slice(1200, 2000), lambda _: 1.84, {"stuck"}, 800, id="stuck for weeks"),
    ],
)
def test_realistic_fault_is_one_episode_at_its_station_only(
    model, river, rows, change, kinds, max_rows
):
    results = assess_window(model, modify_rows(river, "R3", rows, change))
    [episode] = list_fault_episodes(results[R3])
    assert episode.kind.label in kinds
    assert episode.start <= results[R3].times[rows.start] + HOUR <= episode.end + 2 * HOUR
    assert episode.count <= max_rows + 1
    assert not any(
        list_fault_episodes(result) for key, result in results.items() if key.station != "R3"
    )


@pytest.mark.parametrize(
    ("rows", "factor"), [(slice(1500, 1740), 3.28), (slice(2500, None), 100)], ids=["feet", "cm"]
)
def test_unit_error_is_flagged_throughout(model, river, rows, factor):
    result = assess_window(
        model, modify_rows(river, "R3", rows, lambda values: values * factor), [R3]
    )[R3]
    assert (result.flag[rows] > Flag.NOT_EVALUATED).all()
    assert np.abs(result.suggested - river[2].values)[rows].mean() < 0.1


def test_shift_after_dip_has_size_no_ramp_and_unsettles_later_values(model, river):
    network = modify_rows(
        river,
        "R3",
        slice(650, None),  # away from floods
        lambda values: values - 0.3 - 0.6 * (np.arange(len(values)) < 3),
    )
    result = assess_window(model, network, [R3])[R3]
    [episode] = list_fault_episodes(result)
    assert (episode.kind, episode.shift) == (FaultKind.STEP, pytest.approx(-0.3, abs=0.03))
    assert np.nanmax(np.abs(result.suggested - river[2].values)) < 0.03
    flags = flag_unsettled_rows(result, get_variable(R3.variable)).flag
    assert set(flags[result.times < episode.start]) == {Flag.PASS}
    assert set(flags[result.times > episode.end]) == {Flag.NOT_EVALUATED}


def test_tide_gauge_clock_shift_is_one_episode(model, simulated):
    tide_gauges = [series for key, series in simulated.true_series.items() if key.station[0] == "T"]
    network = modify_rows(
        tide_gauges, "T2", slice(1000, 1500), lambda _: tide_gauges[1].values[999:1499]
    )
    results = assess_window(model, network)
    [episode] = list_fault_episodes(results.pop(tide_gauges[1].key))
    assert (episode.kind, episode.count) == (FaultKind.SHIFTED, pytest.approx(500, abs=25))
    assert not any(map(list_fault_episodes, results.values()))


def test_floods_of_mostly_dry_stream_pass():
    rng = np.random.default_rng(0)
    storm_age = np.arange(60) / 4
    storms = rng.exponential(0.8, 3000) * (rng.random(3000) < 1 / 200)
    stream = build_series(
        np.convolve(storms, (storm_age * np.exp(1 - storm_age)) ** 2)[:3000].round(2)
    )
    assert np.mean(stream.values == 0) > 0.8
    assert not list_fault_episodes(assess_window(fit_model([stream]), [stream])[stream.key])


def test_derived_discharge_is_not_predictor_of_its_level(model, river):
    level_key, discharge_key = Key("R4", "water_level"), Key("R4", "discharge")
    assert not [
        link for link in model.links if {link.source, link.target} == {level_key, discharge_key}
    ]
    rows = slice(1500, 1530)
    network = modify_rows(river, "R4", rows, lambda values: values + 0.4)
    faulty_levels = next(series for series in network if series.key == level_key).values[rows]
    network = modify_rows(
        network, "R4", rows, lambda _: 20 * (faulty_levels - 0.2) ** 1.7, "discharge"
    )
    results = assess_window(model, network)
    assert (results[level_key].flag[rows] > Flag.NOT_EVALUATED).all()
    assert (results[discharge_key].flag[rows] > Flag.NOT_EVALUATED).all()


def test_measured_discharge_is_checked_against_level(river):
    rng = np.random.default_rng(0)
    level = next(series for series in river if series.key == Key("R4", "water_level"))
    flow = 20 * (level.values - 0.2) ** 1.7 * rng.lognormal(0, 0.01, len(level.values))
    flow[1500:1540] *= 1.3
    network = [build_series(flow, "discharge", level.times, "R4"), level]
    model = fit_model(network)
    assert any(link.source == level.key for link in model.links)
    [episode] = list_fault_episodes(assess_window(model, network)[network[0].key])
    assert (episode.start, episode.count) == (level.times[1500], 40)
    assert "its water level" in episode.reason


def test_link_lag_is_positive_for_upstream_gauge(model):
    links = [link for link in model.links if link.target == Key("R2", "water_level")]
    assert sum(link.weight for link in links) == pytest.approx(1)
    [upstream] = [link for link in links if link.source.station == "R1"]
    assert upstream.lag_seconds == 3 * 3600


def test_configured_limit_affects_only_its_series(simulated, model, results):
    limits = Limits(maximum=float(np.nanquantile(results[R3].value, 0.99)))
    network = [
        replace(series, limits=limits) if series.key == R3 else series
        for series in simulated.series
    ]
    limited = assess_window(model, network)
    is_above = limited[R3].value > limits.maximum
    assert is_above.any()
    assert set(zip(limited[R3].flag[is_above], limited[R3].level[is_above], strict=True)) == {
        (Flag.FAIL, Level.EXTREME)
    }
    assert not any(
        (result.kind == FaultKind.LIMIT).any() for key, result in limited.items() if key != R3
    )


def test_short_single_series_is_assessed_with_diagnostics(river):
    network = modify_rows(
        [river[2].select_time_range(END - 14 * DAY, None)], "R3", [200], lambda value: value + 1
    )
    model = fit_model(network)
    [episode] = list_fault_episodes(assess_window(model, network)[R3])
    assert episode.start == network[0].times[200]
    assert any("network estimator did not run" in message for message in model.diagnostics)


def test_series_unknown_to_model_gets_only_limit_checks(model):
    new_series = build_series([1.0, 1.1, 7999, 1.2], station="new")
    assert assess_window(model, [new_series])[new_series.key].flag.tolist() == [2, 2, 4, 2]


def test_series_without_values_gets_no_rows(model, river):
    network = [series.select_rows(slice(0 if series.key == R3 else 600)) for series in river]
    results = assess_window(model, network, live_start=river[0].times[500])
    assert [len(results[series.key].times) for series in network] == [
        len(series.times) for series in network
    ]


def test_values_held_during_maintenance_are_one_episode():
    rng = np.random.default_rng(1)
    values = np.round(400 + 15 * np.sin(np.arange(900) / 40) + rng.normal(0, 0.15, 900), 1)
    values[500:504] = values[499]
    values[504:] += 7
    result = fit_and_assess_first(build_series(values, variable="specific_conductance"))
    [episode] = list_fault_episodes(result)
    assert episode.start <= result.times[500] < result.times[503] <= episode.end
    assert episode.count <= 7


def test_model_with_base_model_reuses_classifier_and_detects_faults(model):
    other_network = simulate_rivers(END, seed=5)
    target_keys = [series.key for series in other_network.series if series.key.station != "R1"]
    derived_model = fit_model(
        other_network.series, include_live=True, base_model=model, targets=target_keys
    )
    base_classifier = model.continuous.delayed_detector.classifiers["water_level"]
    assert derived_model.continuous.delayed_detector.classifiers["water_level"] is base_classifier
    assert list(derived_model.continuous.band_weights) == sorted(target_keys)
    assert {link.target for link in derived_model.links} <= set(target_keys)
    results = assess_window(derived_model, other_network.series, target_keys)
    for fault in other_network.faults:
        episodes = results[fault.key].episodes
        assert any(
            episode.start <= fault.end and episode.end >= fault.start for episode in episodes
        )
    band, result = results[R3].bands["longitudinal"], results[R3]
    assert np.mean((band.lower <= result.value) & (result.value <= band.upper)) > 0.95


@pytest.mark.parametrize("gap_rows", [0, 2, 10])
@pytest.mark.parametrize("jump", [-0.8, 3])
def test_live_mode_flags_gross_jump_in_last_row(model, river, gap_rows, jump):
    window = modify_rows(
        [series.select_rows(slice(1501)) for series in river],
        "R3",
        1500,
        lambda values: values + jump,
    )
    kept_rows = np.r_[: 1500 - gap_rows, 1500]
    window = [series.select_rows(kept_rows) if series.key == R3 else series for series in window]
    result = assess_live_window(model, window, river[0].times[1480], [R3])[R3]
    assert result.flag[-1] in (Flag.SUSPECT, Flag.FAIL)
