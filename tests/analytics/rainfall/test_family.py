"""End-to-end tests of fitting and assessing a simulated network of daily rain gauges."""

from dataclasses import replace

import numpy as np
import pytest

from analytics.core.assessment import FaultKind, Flag, Level
from analytics.core.series import Key, Site
from analytics.core.settings import ALL_YEAR_SEASON, Settings
from analytics.family import AssessContext
from analytics.model import NetworkModel
from analytics.pipeline import assess_window, fit_model
from analytics.rainfall.family import RainfallFamily
from analytics.simulation.datasets.rainfall import RAINFALL_FAULTS, simulate_rainfall
from analytics.simulation.datasets.rivers import simulate_rivers
from tests.analytics.helpers import (
    DAY,
    END,
    assert_assessments_equal,
    build_series,
    list_fault_episodes,
    modify_rows,
)

TARGET_KEY = Key("P006", "rainfall")  # the gauge that the tests modify
TARGET_INDEX = 5


def modify_target(gauges, rows, transform):
    return modify_rows(gauges, TARGET_KEY.station, rows, transform, "rainfall")


def replace_values(series, rows, value):
    values = series.values.copy()
    values[rows] = value
    return replace(series, values=values)


def find_fault_rows(assessment, *faults):
    """Mark the rows of `assessment` within the period of any of the injected `faults`."""
    is_in_fault = np.zeros(len(assessment.times), bool)
    for fault in faults:
        is_in_fault |= (assessment.times >= fault.start) & (assessment.times <= fault.end)
    return is_in_fault


def select_period(assessment, start, end):
    return assessment.select_rows((assessment.times >= start) & (assessment.times < end))


@pytest.mark.parametrize(
    "fault_index", range(len(RAINFALL_FAULTS)), ids=[plan[1].label for plan in RAINFALL_FAULTS]
)
def test_injected_fault_is_one_episode_with_its_kind_and_accurate_suggestions(
    rain_network, rain_assessments, fault_index
):
    fault = rain_network.faults[fault_index]
    assessment, true_series = rain_assessments[fault.key], rain_network.true_series[fault.key]
    [episode] = [
        episode
        for episode in assessment.episodes
        if episode.start <= fault.end and episode.end >= fault.start
    ]
    assert episode.kind == fault.kind
    assert episode.reason.startswith(true_series.name)

    is_in_fault = find_fault_rows(assessment, fault)
    is_detected = is_in_fault & (assessment.kind > 0)
    measured_errors = np.abs(np.nan_to_num(assessment.value) - true_series.values)
    suggested_errors = np.abs(assessment.suggested - true_series.values)
    assert measured_errors[is_detected].sum() > 0.8 * measured_errors[is_in_fault].sum()
    assert suggested_errors[is_detected].sum() < 0.35 * measured_errors[is_detected].sum()


@pytest.mark.parametrize("kind", [FaultKind.ACCUMULATED, FaultKind.SHIFTED])
def test_suggestions_for_misdated_rain_preserve_the_total(rain_assessments, kind):
    [assessment] = [
        assessment for assessment in rain_assessments.values() if kind in assessment.kind
    ]
    is_misdated = assessment.kind == kind
    measured_total = assessment.value[is_misdated].sum()
    assert assessment.suggested[is_misdated].sum() == pytest.approx(measured_total)


def test_valid_days_pass_during_storms_and_faults_of_neighbours(rain_network, rain_assessments):
    has_any_fault = find_fault_rows(rain_assessments[TARGET_KEY], *rain_network.faults)
    false_positive_count = 0
    for key, assessment in rain_assessments.items():
        gauge_faults = [fault for fault in rain_network.faults if fault.key == key]
        is_valid = ~find_fault_rows(assessment, *gauge_faults)
        false_positive_count += (assessment.flag[is_valid] != Flag.PASS).sum()
        if not gauge_faults:
            assert (assessment.flag[has_any_fault] == Flag.PASS).all()
        wettest_valid_day = np.argmax(np.where(is_valid, assessment.value, 0))
        assert assessment.flag[wettest_valid_day] == Flag.PASS
    assert false_positive_count < 15


def test_bands_cover_valid_days_are_right_skewed_and_set_the_level(rain_assessments):
    coverages = []
    for assessment in rain_assessments.values():
        bands = [assessment.bands[name] for name in ("idw", "kriging", "svm")]
        values = assessment.value
        is_outside = np.array([(values < band.lower) | (values > band.upper) for band in bands])
        is_valid = (assessment.flag == Flag.PASS) & (assessment.level <= Level.ALL_BANDS)
        np.testing.assert_array_equal(assessment.level[is_valid], is_outside.sum(axis=0)[is_valid])
        coverages.append(1 - is_outside[:, is_valid].mean(axis=1))
        for centre, lower, upper in bands:
            assert (lower >= 0).all()
            assert np.mean(upper - centre) > np.mean(centre - lower)
    assert np.mean(coverages, axis=0) == pytest.approx(0.995, abs=0.0045)


@pytest.mark.parametrize(
    ("kind", "day_count", "transform"),
    [
        (FaultKind.BLOCKED, 112, np.zeros_like),
        (FaultKind.SHIFTED, 50, lambda values: np.roll(values, 3)),
        (FaultKind.UNIT, 60, lambda values: values / 25.4),
        (FaultKind.BIAS, 365, lambda values: 0.6 * values),
        (FaultKind.BIAS, 40, lambda values: np.round(0.35 * values, 1)),
    ],
    ids=["blocked for months", "three days late", "inches", "biased for a year", "partly blocked"],
)
def test_long_fault_is_detected_without_flagging_the_neighbours(
    rain_model, clean_gauges, kind, day_count, transform
):
    rows = slice(400, 400 + day_count)
    assessments = assess_window(rain_model, modify_target(clean_gauges, rows, transform))
    target = assessments.pop(TARGET_KEY).select_rows(rows)
    true_values = clean_gauges[TARGET_INDEX].values[rows]
    assert np.mean(target.kind[true_values > 5] == kind) > 0.75
    corrected = np.where(target.kind, target.suggested, target.value)
    assert np.abs(corrected - true_values).sum() < 0.5 * np.abs(target.value - true_values).sum()
    assert sum((neighbour.kind[rows] > 0).sum() for neighbour in assessments.values()) <= 2


def test_day_without_neighbours_is_neither_evaluated_nor_imputed(rain_model, clean_gauges):
    gauges = [
        replace_values(series, [101] if series.key == TARGET_KEY else [100, 101], np.nan)
        for series in clean_gauges
    ]
    assessment = assess_window(rain_model, gauges, [TARGET_KEY])[TARGET_KEY]
    expected_flags = [Flag.PASS, Flag.NOT_EVALUATED, Flag.MISSING, Flag.PASS]
    assert assessment.flag[99:103].tolist() == expected_flags
    assert np.isnan(assessment.suggested[101])


def test_dry_month_at_all_gauges_passes(rain_model, clean_gauges):
    rows = slice(279, 279 + 31)
    gauges = [replace_values(series, rows, 0) for series in clean_gauges]
    for assessment in assess_window(rain_model, gauges).values():
        assert (assessment.flag[rows] == Flag.PASS).all()


@pytest.mark.parametrize("failed_count", [5, 12], ids=["five gauges", "all gauges"])
def test_gauges_that_fail_together_are_flagged_as_blocked(rain_model, clean_gauges, failed_count):
    rows = slice(420, 420 + 70)
    gauges = [replace_values(series, rows, 0) for series in clean_gauges[:failed_count]]
    assessments = list(assess_window(rain_model, gauges + clean_gauges[failed_count:]).values())
    failed, working = assessments[:failed_count], assessments[failed_count:]
    assert all((assessment.kind[rows] == FaultKind.BLOCKED).all() for assessment in failed)
    assert sum((assessment.kind[rows] > 0).sum() for assessment in working) <= 2
    assert np.isfinite(failed[0].suggested[rows]).all() == bool(working)


def test_gap_is_imputed_from_the_neighbours(rain_model, clean_gauges):
    rows = slice(200, 224)
    gauges = modify_target(clean_gauges, rows, lambda _: np.nan)
    assessment = assess_window(rain_model, gauges, [TARGET_KEY])[TARGET_KEY]
    assert (assessment.flag[rows] == Flag.MISSING).all()
    true_values = clean_gauges[TARGET_INDEX].values[rows]
    assert assessment.suggested[rows] == pytest.approx(true_values, rel=0.3, abs=2)


def test_deserialized_model_gives_the_same_results_in_any_gauge_order(
    rain_network, rain_model, rain_assessments
):
    restored_model = NetworkModel.from_bytes(rain_model.to_bytes())
    actual = assess_window(restored_model, rain_network.series[::-1])
    for key, expected in rain_assessments.items():
        assert_assessments_equal(actual[key], expected)


def test_window_with_context_margin_matches_the_full_record(rain_model):
    margin = rain_model.context_margin
    day_count = int(2 * margin / DAY) + 600
    gauges = simulate_rainfall(END, day_count).series
    start, end = END - (day_count // 2 + 50) * DAY, END - (day_count // 2 - 250) * DAY
    window = [series.select_time_range(start - margin, end + margin) for series in gauges]
    expected, actual = assess_window(rain_model, gauges), assess_window(rain_model, window)
    assert any(
        episode.start > start and episode.end < end
        for assessment in expected.values()
        for episode in list_fault_episodes(assessment)
    )
    for key in expected:
        assert_assessments_equal(
            select_period(actual[key], start, end), select_period(expected[key], start, end)
        )


def test_live_mode_detects_faults_and_ignores_later_values(rain_network, rain_model):
    live_start, end = END - 600 * DAY, rain_network.faults[3].start + 12 * DAY
    assessments = assess_window(rain_model, rain_network.series, live_start=live_start)
    truncated = [series.select_time_range(None, end) for series in rain_network.series]
    for key, actual in assess_window(rain_model, truncated, live_start=live_start).items():
        expected = assessments[key]
        assert_assessments_equal(actual, expected.select_rows(expected.times < end))
    for fault in rain_network.faults[3:]:
        assessment = assessments[fault.key]
        assert (assessment.kind[find_fault_rows(assessment, fault)] > 0).any()


def test_live_result_from_the_warm_up_matches_that_from_the_full_history(rain_network, rain_model):
    fault, model = rain_network.faults[4], rain_model.rainfall
    context = AssessContext([fault.key], threshold=0.5, live_start=fault.start)

    def assess_from(start):
        end = fault.start + DAY
        window = [series.select_time_range(start, end) for series in rain_network.series]
        return RainfallFamily().assess(model, window, context)[fault.key]

    actual = assess_from(fault.start - model.warm_up)
    assert actual.kind.tolist() == [fault.kind]
    assert_assessments_equal(actual, assess_from(None))


def test_links_have_seasons_weights_distances_and_heights(rain_network, rain_model):
    links = [link for link in rain_model.links if link.target == TARGET_KEY]
    assert {link.season for link in links} == {"year", "Jan-Mar", "Apr-Jun", "Jul-Sep", "Oct-Dec"}
    annual_links = [link for link in links if link.season == "year"]
    assert sum(link.weight for link in annual_links) == pytest.approx(1)
    assert all(link.correlation > 0.6 and link.distance_km < 50 for link in annual_links)
    strongest = max(annual_links, key=lambda link: link.weight)
    assert strongest.distance_km == min(link.distance_km for link in annual_links)
    target_site = rain_network.true_series[TARGET_KEY].site
    source_site = rain_network.true_series[strongest.source].site
    assert strongest.height_m == source_site.elevation - target_site.elevation


@pytest.fixture(scope="module")
def edge_case_network():
    """Four months of collinear gauges across the date line, followed by two river stations.

    Two gauges are co-located, the sixth has no coordinates, and the seventh has no values.
    """
    gauges = simulate_rainfall(END, 120, 6, include_faults=False).series
    sites = [Site("", 60, longitude) for longitude in (179.8, 179.8, 179.95, -179.9, -179.7)]
    sites.append(Site())
    gauges = [replace(series, site=site) for series, site in zip(gauges, sites, strict=True)]
    rivers = simulate_rivers(END, 10).series
    return [
        *gauges,
        build_series([], "rainfall", station="empty"),
        *(series for series in rivers if series.key.station in ("R1", "R2")),
    ]


@pytest.fixture(scope="module")
def edge_case_model(edge_case_network):
    return fit_model(edge_case_network, Settings(excluded=[("P003", "P004"), ("R2", "R1")]))


def test_edge_cases_get_results_and_diagnostics(edge_case_network, edge_case_model):
    assessments = assess_window(edge_case_model, edge_case_network)
    assert assessments.keys() == {series.key for series in edge_case_network}
    for series in edge_case_network[:6]:
        assessment = assessments[series.key]
        assert (assessment.flag == Flag.PASS).mean() > 0.95
        assert np.isfinite(assessment.bands["kriging"].upper).all() == series.site.has_coordinates
        assert np.isfinite(assessment.bands["svm"].upper).all()
    diagnostics = "\n".join(edge_case_model.diagnostics)
    assert "(no coordinates): P006 rainfall." in diagnostics
    assert "links are based on totals by day, not by month" in diagnostics
    assert "days with it): empty rainfall." in diagnostics


def test_neighbour_exclusion_applies_in_one_direction(edge_case_model):
    pairs = {(link.target.station, link.source.station) for link in edge_case_model.links}
    assert {("P004", "P003"), ("R1", "R2")} <= pairs
    assert not {("P003", "P004"), ("R2", "R1")} & pairs
    p003_index, p004_index = 2, 3
    regression = edge_case_model.rainfall.delayed_detector.regressions[p003_index]
    assert p004_index not in regression.sources


def test_fit_is_independent_of_the_gauge_order(edge_case_network):
    gauges = edge_case_network[:4]
    assert fit_model(gauges).to_bytes() == fit_model(gauges[::-1]).to_bytes()


@pytest.mark.parametrize(
    ("gauge_count", "scale", "cause"),
    [(1, 1, "no correlated gauge"), (3, 0, "it never rained")],
    ids=["single gauge", "no rain"],
)
def test_only_the_rules_run_without_correlated_rain(clean_gauges, gauge_count, scale, cause):
    gauges = [
        replace(series, values=series.values * scale) for series in clean_gauges[:gauge_count]
    ]
    gauges[0].values[[7, 9]] = -1, np.nan
    model = fit_model(gauges)
    assessment = assess_window(model, gauges)[gauges[0].key]
    expected_flags = [Flag.NOT_EVALUATED, Flag.FAIL, Flag.NOT_EVALUATED, Flag.MISSING]
    assert assessment.flag[6:10].tolist() == expected_flags
    assert np.isnan(assessment.suggested).all()
    assert model.diagnostics[0].startswith(f"Only the rules ran ({cause}")


def test_weekly_totals_get_a_rules_only_diagnostic(clean_gauges):
    gauges = [series.select_rows(slice(0, None, 7)) for series in clean_gauges[:3]]
    [message] = fit_model(gauges).diagnostics
    assert message.startswith("Only the rules ran (its totals are of more than a day)")


def test_reasons_name_the_heaviest_links(rain_network, rain_model, rain_assessments):
    names = {series.key: series.name for series in rain_network.series}
    links = sorted(rain_model.links, key=lambda link: -link.weight)
    reasons = [
        (key, episode.reason)
        for key, assessment in rain_assessments.items()
        for episode in list_fault_episodes(assessment)
        if " imply" in episode.reason
    ]
    assert reasons
    for key, reason in reasons:
        first, second, *_ = (
            names[link.source]
            for link in links
            if (link.target, link.season) == (key, ALL_YEAR_SEASON)
        )
        assert f"what {first} and {second} imply" in reason


def test_gap_suggestion_uses_the_blend_weights(rain_model, clean_gauges):
    rows = slice(100, 130)
    window = modify_target(clean_gauges, rows, lambda values: values * np.nan)
    rainfall_model = replace(rain_model.rainfall, blend_weights={"kriging": 1.0})
    assessment = assess_window(replace(rain_model, rainfall=rainfall_model), window)[TARGET_KEY]
    kriged = assessment.bands["kriging"].centre[rows]
    assert kriged.max() > 1
    np.testing.assert_allclose(assessment.suggested[rows], kriged, atol=0.1)
