"""Tests of internal-wave detection on simulated thermistor chains."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from analytics.core.assessment import Assessment, Episode, FaultKind, Flag, Level
from analytics.core.durations import MINUTE
from analytics.core.progress import ignore_progress
from analytics.core.settings import Bounds, Limits
from analytics.internal_waves import detector, events, isotherms, labelling
from analytics.internal_waves.classifier import INPUT_STEPS
from analytics.internal_waves.events import WaveLabel
from analytics.internal_waves.onnx_export import export_to_onnx
from analytics.internal_waves.profiles import ChainProfiles
from analytics.simulation.datasets.thermistor_chain import (
    CHAIN_STATION,
    Stratification,
    simulate_chain,
)

PAPER_PARAMETER_COUNT = 1593  # at 14 depths


def has_overlap(first, second):
    return first.start <= second.end and first.end >= second.start


def fit_classifiers(network, labels=()):
    return detector.fit_wave_classifiers(network, {CHAIN_STATION: labels}, ignore_progress)[0]


def detect_waves(classifiers, network):
    return detector.detect_internal_waves(classifiers, network)[CHAIN_STATION]


def find_largest_wave(waves):
    return max(waves, key=lambda wave: wave.amplitude)


@pytest.fixture(scope="module")
def classifiers():
    return fit_classifiers(simulate_chain(48).series)


@pytest.fixture(scope="module")
def simulation():
    """Test data, with another seed and stratification than the training data."""
    return simulate_chain(72, seed=5, stratification=Stratification(90, 35, 27, 12, 12))


@pytest.fixture
def clean_series(simulation):
    """Modifiable copies of the series of `simulation` without its faults, from the top down."""
    return [
        replace(series, values=series.values.copy()) for series in simulation.true_series.values()
    ]


def test_classifier_has_parameter_count_of_paper(classifiers):
    assert classifiers[CHAIN_STATION].parameter_count == PAPER_PARAMETER_COUNT


def test_classifier_detects_waves_early_and_ignores_faults(classifiers, simulation):
    waves = detect_waves(classifiers, simulation.series)
    matches = [
        (wave, expected)
        for wave in waves
        for expected in simulation.waves
        if has_overlap(wave, expected)
    ]
    assert [expected for _, expected in matches] == simulation.waves
    assert len(waves) <= len(matches) + 1  # a background wave may be a false positive
    assert np.mean([(wave.detected_at - expected.start) / MINUTE for wave, expected in matches]) < 4
    assert all(0.7 < wave.amplitude / expected.amplitude < 1.3 for wave, expected in matches)


def test_detection_time_does_not_depend_on_later_values(classifiers, simulation):
    for wave in detect_waves(classifiers, simulation.series)[:4]:
        end = wave.detected_at + MINUTE
        truncated = [series.select_time_range(None, end) for series in simulation.series]
        assert detect_waves(classifiers, truncated)[-1].detected_at == wave.detected_at


def test_outage_and_failed_sensor_cause_no_detection(classifiers, simulation):
    outage_start = simulation.waves[2].end + 30 * MINUTE
    outage_end = simulation.waves[3].start - 30 * MINUTE
    network = [
        series.select_rows((series.times < outage_start) | (series.times > outage_end))
        for series in simulation.series
    ]
    network[7] = network[7].select_time_range(None, simulation.waves[5].end + 60 * MINUTE)
    max_count = len(detect_waves(classifiers, simulation.series))
    assert len(simulation.waves) <= len(detect_waves(classifiers, network)) <= max_count


def test_missing_sensors_do_not_distort_amplitudes(classifiers, simulation, clean_series):
    amplitude_ratios = [
        wave.amplitude / expected.amplitude
        for wave in detect_waves(classifiers, clean_series[::2])
        for expected in simulation.waves
        if has_overlap(wave, expected)
    ]
    assert np.median(amplitude_ratios) > 0.75
    # These three sensors span 40 m.
    assert find_largest_wave(detect_waves(classifiers, clean_series[7:10])).amplitude <= 40
    assert detect_waves(classifiers, clean_series[6:8]) == []


def test_consecutive_corrupt_profiles_are_treated_as_missing(classifiers, clean_series):
    for series in clean_series:
        series.values[40:44] = np.nan
    expected = detect_waves(classifiers, clean_series)
    for series in clean_series:
        series.values[40:44] = 25
    assert detect_waves(classifiers, clean_series) == expected


def test_seasonal_limits_override_annual_limits(classifiers, simulation):
    limits = Limits(maximum=10, seasons=dict.fromkeys([5, 6], Bounds(maximum=35)))
    network = [replace(series, limits=limits) for series in simulation.series]
    assert detect_waves(classifiers, network) == detect_waves(classifiers, simulation.series)


def test_isotherm_labels_cover_all_waves(simulation):
    chain = ChainProfiles.from_series(simulation.series)
    displacement = isotherms.compute_median_displacement(chain)
    min_amplitude = labelling.estimate_min_amplitude(chain, displacement)
    labels = labelling.build_wave_labels(chain, displacement, min_amplitude)
    assert all(any(has_overlap(label, wave) for label in labels) for wave in simulation.waves)
    assert len(labels) <= len(simulation.waves) + 2


def test_threshold_baseline_detects_largest_wave_and_logger_fault(simulation):
    waves = events.detect_waves_by_threshold(ChainProfiles.from_series(simulation.series), 2.5)
    logger_fault = simulation.faults[-1]
    assert logger_fault.start in [wave.detected_at for wave in waves]
    assert any(has_overlap(wave, find_largest_wave(simulation.waves)) for wave in waves)


def test_training_adapts_to_other_depths_and_to_reviewer_labels():
    simulation = simulate_chain(16, seed=2, depths=(30, 50, 70, 90, 120))
    unreviewed = fit_classifiers(simulation.series)
    # Nine fewer depths, each with five kernels of three steps.
    assert unreviewed[CHAIN_STATION].parameter_count == PAPER_PARAMETER_COUNT - 9 * 5 * 3
    assert len(detect_waves(unreviewed, simulation.series)) == len(simulation.waves)

    first_wave, second_wave = simulation.waves[:2]
    added = WaveLabel(first_wave.end + 60 * MINUTE, first_wave.end + 80 * MINUTE, is_wave=True)
    dismissed = WaveLabel(second_wave.start, second_wave.end, is_wave=False)
    reviewed = fit_classifiers(simulation.series, [added, dismissed])
    chain = ChainProfiles.from_series(simulation.series)
    before = unreviewed[CHAIN_STATION].predict_step_probabilities(chain)
    change = reviewed[CHAIN_STATION].predict_step_probabilities(chain) - before
    assert change[(chain.times >= added.start) & (chain.times <= added.end)].mean() > 0.2
    assert change[(chain.times >= dismissed.start) & (chain.times <= dismissed.end)].mean() < -0.2


def test_onnx_model_returns_same_probabilities(classifiers, simulation):
    classifier = classifiers[CHAIN_STATION]
    chain = ChainProfiles.from_series(simulation.series)
    windows = chain.cleaned_temperatures[chain.build_window_indices(np.arange(1000), INPUT_STEPS)]
    session = onnxruntime.InferenceSession(export_to_onnx(classifier))
    [output] = session.run(None, {"temperature": windows.astype(np.float32)})
    probabilities = output[:, 1]
    expected = classifier.predict_step_probabilities(chain)[:1000]
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
    assert probabilities.min() < 0.01
    assert probabilities.max() > 0.99


@pytest.mark.parametrize("is_live", [False, True])
def test_wave_affected_times_exclude_faults_during_wave(
    classifiers, simulation, clean_series, is_live
):
    wave = find_largest_wave(simulation.waves)
    times = clean_series[0].times
    wave_rows = np.flatnonzero((times >= wave.start + 4 * MINUTE) & (times <= wave.end))
    noisy, unmodified, corrupted = clean_series[2], clean_series[7], clean_series[12]
    noisy.values[:] += np.random.default_rng(0).normal(0, 2, len(times))
    for series in clean_series[11:]:  # a logger fault
        series.values[wave_rows[0]] = 27
    affected_times = detector.find_wave_affected_times(classifiers, clean_series, is_live)
    assert np.isin(times[wave_rows], affected_times[unmodified.key]).mean() > 0.9
    assert np.isin(times[wave_rows], affected_times[noisy.key]).mean() < 0.2
    assert times[wave_rows[0]] not in affected_times[corrupted.key]
    assert len(affected_times[unmodified.key]) < len(times) / 3


def test_simultaneous_faults_at_several_depths_share_incident(simulation):
    def get_spike_incident(series, row):
        time = series.times[row]
        episode = Episode(time, time, 1, FaultKind.SPIKE, Level.RATE, Flag.FAIL, 1, 1, 1, "")
        assessment = Assessment(*(np.array([]) for _ in range(9)), episodes=[episode])
        return detector.assign_chain_incidents(series.key, assessment).episodes[0].incident

    upper, lower = simulation.series[:2]
    assert get_spike_incident(upper, 5) == get_spike_incident(lower, 5)
    assert get_spike_incident(lower, 5) != get_spike_incident(lower, 6)


@pytest.mark.parametrize(
    ("depth_count", "rows", "expected_reason"),
    [
        (2, slice(None), "under 3 depths"),
        (14, slice(60), "under 120 steps"),
        (14, slice(0), "under 120 steps"),
        (14, slice(None, None, 30), "over 15 minutes"),
    ],
)
def test_unsupported_chain_reports_reason(clean_series, depth_count, rows, expected_reason):
    network = [series.select_rows(rows) for series in clean_series[:depth_count]]
    classifiers, diagnostics = detector.fit_wave_classifiers(network, None, ignore_progress)
    assert not classifiers
    assert expected_reason in diagnostics[0]


def test_profiles_exclude_depth_without_usable_values(clean_series):
    upper, failed, lower = clean_series[4:7]
    failed.values[:] = -999
    chain = ChainProfiles.from_series([upper, failed, lower])
    assert chain.depths.tolist() == [50, 70]
    assert "under 3 depths" in detector.get_unsupported_reason(chain)


def test_unstratified_water_has_no_waves(clean_series):
    rng = np.random.default_rng(0)
    network = [
        replace(series.select_rows(slice(400)), values=rng.normal(8, 0.02, 400).round(2))
        for series in clean_series
    ]
    assert detect_waves(fit_classifiers(network), network) == []
