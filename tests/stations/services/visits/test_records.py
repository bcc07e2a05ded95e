"""Tests of field visits: validation, comparison with the sensor, episodes and corrections."""

from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from stations.formats.records import TimeBasis
from stations.models import Visit
from stations.services.errors import ConflictError, InvalidRequestError, PeriodLockedError
from stations.services.review import episode_decisions, range_decisions
from stations.services.visits import comparison, corrections, discrepancies, records
from tests.stations.helpers import (
    NAN,
    approve_hours,
    create_visit,
    get_episode_status,
    get_time_at_hour,
    import_chain,
    import_series,
    read_published_columns,
    run_fake_check,
)

VALUES_WITH_STEP = [1.0, 1.01, 1.02, 1.03, 1.24, 1.25, 1.26, 1.27]  # a step of 0.2 m at hour 4


def compare_visit(visit):
    return comparison.compare_visits([visit])[0]


def apply_correction(user, visit, method, start=None):
    edit = corrections.build_correction_edit(visit, method, start)
    return range_decisions.apply_edit(
        user, visit.series, edit, range_decisions.preview_edit(user, visit.series, edit).version
    )


@pytest.mark.parametrize(
    ("hour", "expected"), [(1, 2), (0.25, 1.25), (2.5, 3), (4.5, None), (9.5, 10), (10.5, None)]
)
def test_reading_is_interpolated_between_adjacent_values_but_not_across_gaps(
    network, hour, expected
):
    series = import_series(network, [1, 2, 3, 8, 9, 10], [0, 1, 2, 7, 8, 9])
    assert compare_visit(create_visit(series, hour, 1)).sensor_value == expected


def test_interpolation_stops_at_sensor_swap_and_wraps_directions(network):
    series = import_series(network, VALUES_WITH_STEP)
    create_visit(series, 3.5, kind="swap")
    assert compare_visit(create_visit(series, 3.4, 1.03)).difference == 0
    assert compare_visit(create_visit(series, 3.5, 1.03)).difference == 0.21
    wind = import_series(network, [350, 10], variable="wind_direction")
    assert compare_visit(create_visit(wind, 0.75, 355)).difference == 10


def test_visit_episode_is_open_only_while_discrepancy_exists(network, reviewer):
    series = import_series(network, VALUES_WITH_STEP)
    create_visit(series, 1, 1.0)
    assert not series.episodes.exists()
    reading = create_visit(series, 6, 1.06)
    [episode] = run_fake_check(series)
    assert episode.reason == "A reads 0.2 m above the reading of 1.06 m on 2024-01-01."
    assert discrepancies.find_episode_visit(episode) == reading
    import_series(network, [1.06], [6], replace=True)
    assert run_fake_check(series) == []
    import_series(network, [1.3], [6], replace=True)
    assert run_fake_check(series) == [episode]
    records.withdraw_visit(reviewer, reading, "Another gauge")
    assert get_episode_status(episode) == "cleared"
    assert Visit.objects.get(pk=reading.pk).reason == "Another gauge"


def test_discrepancy_appears_when_values_arrive_and_keep_dismisses_it(network, reviewer):
    series = import_series(network, [1, 1])
    create_visit(series, 5, 2)
    assert run_fake_check(series) == []
    import_series(network, [1] * 7)
    episode_decisions.keep_episode(reviewer, *run_fake_check(series))
    assert run_fake_check(series) == []


def test_reading_explained_by_detected_fault_creates_no_episode(network, reviewer):
    series = import_series(network, [49.9, 49.9, 50.1, 50.1, 50.1])
    reading = create_visit(series, 3, 49.9)
    [episode] = run_fake_check(series)
    assert (episode.kind, discrepancies.find_episode_visit(episode)) == ("spike", reading)
    assert apply_correction(reviewer, reading, "correct").start == get_time_at_hour(2)
    assert (get_episode_status(episode), run_fake_check(series)) == ("corrected", [])


@pytest.mark.parametrize("swap_hour", [None, 2.2, 4, 5.5])
def test_offset_correction_starts_at_step_and_applies_to_later_imports(
    network, reviewer, swap_hour
):
    series = import_series(network, VALUES_WITH_STEP)
    if swap_hour:
        create_visit(series, swap_hour, kind="swap")
    reading = create_visit(series, 6.5, 1.065)
    [episode] = series.episodes.filter_open()
    decision = apply_correction(reviewer, reading, "correct")
    import_series(network, [1.28], [8])
    expected = [1.0, 1.01, 1.02, 1.03, 1.04, 1.05, 1.06, 1.07, 1.08]
    assert read_published_columns(series)["value"] == expected
    assert get_episode_status(episode) == "corrected"
    assert run_fake_check(series) == []
    assert compare_visit(reading).raw_value == 1.265
    with pytest.raises(ConflictError, match="Undo it first"):
        records.withdraw_visit(reviewer, reading)
    episode_decisions.undo_decision(reviewer, decision)
    assert read_published_columns(series)["value"][:8] == VALUES_WITH_STEP
    assert run_fake_check(series) == [episode]


def test_offset_correction_is_bounded_by_agreeing_reading_and_next_swap(network, reviewer):
    series = import_series(network, [1, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2])
    create_visit(series, 2, 1.2)
    create_visit(series, 6, kind="swap")
    apply_correction(reviewer, create_visit(series, 4.5, 1), "correct")
    assert read_published_columns(series)["value"] == [1, 1.2, 1.2, 1.2, 1, 1, 1.2, 1.2]


def test_correction_overlapping_approved_period_requires_later_start(network, reviewer):
    series = import_series(network, VALUES_WITH_STEP)
    run_fake_check(series)
    approve_hours(series, 0, 4)
    create_visit(series, 4, 1.04)
    assert not series.episodes.filter_open()
    reading = create_visit(series, 6, 1.06)
    with pytest.raises(PeriodLockedError):
        apply_correction(reviewer, reading, "correct")
    apply_correction(reviewer, reading, "correct", get_time_at_hour(5))
    assert read_published_columns(series)["value"][4:] == [1.24, 1.05, 1.06, 1.07]


@pytest.mark.parametrize("hour", [5, 4.5])
def test_drift_correction_starts_at_previous_visit(network, reviewer, hour):
    series = import_series(network, [1, 1, 1.1, 1.2, 1.3, 1.4, 1])
    reading = create_visit(series, hour, 1)
    with pytest.raises(InvalidRequestError, match="no earlier visit"):
        corrections.build_correction_edit(reading, "drift")
    create_visit(series, 1, 1)
    apply_correction(reviewer, reading, "drift")
    assert read_published_columns(series)["value"] == pytest.approx([1] * 7)
    assert run_fake_check(series) == []


@pytest.mark.parametrize(
    ("measured", "total", "expected"),
    [
        ([1, 0, 3], 8, [2, 0, 6]),
        ([1, NAN, 3], 10, [1, 6, 3]),
        ([1, 1, 1], 10, [3.3333, 3.3334, 3.3333]),
        ([0, 0, 0], 9, [3, 3, 3]),  # follows the suggested values
        ([1, NAN, 3], 0, [0, 0, 0]),
    ],
)
def test_total_is_distributed_in_proportion_to_rainfall(
    network, reviewer, measured, total, expected
):
    series = import_series(network, [7, *measured, 7], variable="rainfall")
    run_fake_check(series)
    create_visit(series, 0, 0, "total")
    visit = create_visit(series, 3.2, total, "total")
    assert compare_visit(visit).has_discrepancy == (not np.isnan(measured).any() or not total)
    apply_correction(reviewer, visit, "spread")
    assert read_published_columns(series)["value"] == [7, *expected, 7]
    assert compare_visit(visit).difference == 0
    assert not series.episodes.filter_open().filter_faults()


def test_total_over_missing_value_has_no_difference(network):
    series = import_series(network, [1, 1, NAN, 1, 1, 1, 1], variable="rainfall")
    for start_hour, end_hour in ((0.4, 4.6), (0.45, 4.4)):
        visit = create_visit(series, end_hour, 20, "total", since=get_time_at_hour(start_hour))
        assert compare_visit(visit).difference is None


def test_total_cannot_be_distributed_without_measured_or_estimated_rain(network):
    series = import_series(network, [0, 0, 0], variable="rainfall")
    with pytest.raises(InvalidRequestError, match="when this rain fell"):
        corrections.build_correction_edit(
            create_visit(series, 2, 9, "total", since=get_time_at_hour(0)), "spread"
        )


def test_total_of_daily_series_uses_rain_day_boundaries(network):
    network.settings = {"rain": {"day_starts": 9}}
    network.save()
    series = import_series(
        network, [1, 2, 4, 8], [0, 24, 48, 72], clock=TimeBasis.DATE, variable="rainfall"
    )
    visit = create_visit(series, 72 + 10, 6, "total", since=get_time_at_hour(24 + 8))
    assert compare_visit(visit).sensor_value == 6


def test_correction_applies_only_to_channel_of_reading(network, reviewer):
    series = import_chain(network, [[10, 10], [8, 8]])
    with pytest.raises(InvalidRequestError, match="Name the depth"):
        create_visit(series, 1, 7)
    lower_channel = series.station.channels.get(depth=4)
    apply_correction(reviewer, create_visit(series, 0, 7, channel=lower_channel), "correct")
    assert read_published_columns(series)["value"] == [10, 7, 10, 7]


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [
        ({"value": None}, "needs a variable and a value"),
        ({"value": NAN}, "finite"),
        ({"value": -9999}, "lies between"),
        ({"kind": "total"}, "checked by a reading"),
        ({"kind": "note"}, "needs a text"),
        ({"since": get_time_at_hour(0)}, "Only a total"),
        ({"note": "\0"}, "plain text"),
        ({"time": timezone.now() + timedelta(days=9)}, "future"),
    ],
)
def test_add_visits_is_atomic_and_skips_duplicates(network, invalid_fields, message):
    series = import_series(network, [1, 2])
    fields = {
        "station": series.station,
        "series": series,
        "kind": "reading",
        "time": get_time_at_hour(1),
        "value": 2,
    }
    with pytest.raises(InvalidRequestError, match=message):
        records.add_visits(None, network, [Visit(**fields), Visit(**fields | invalid_fields)])
    assert len(records.add_visits(None, network, [Visit(**fields), Visit(**fields)])) == 1
    assert records.add_visits(None, network, [Visit(**fields)]) == []
