"""Tests of edits on arbitrary time ranges, their previews, and undoing them."""

import numpy as np
import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stations.formats.records import TimeBasis
from stations.models import Decision, Role
from stations.services.errors import ConflictError, ForbiddenError, InvalidRequestError
from stations.services.publication import published_series
from stations.services.review import episode_decisions, range_decisions, undo
from stations.services.review.range_decisions import RangeEdit
from tests.stations.helpers import (
    NAN,
    create_member,
    get_episode_status,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)


def read_values(series, **read_options):
    return read_published_columns(series, **read_options)["value"]


@pytest.mark.parametrize(
    ("edit", "expected", "summary"),
    [
        (
            RangeEdit("reject", get_time_at_hour(1), get_time_at_hour(2)),
            [1, None, None, 4],
            "Rejected",
        ),
        (
            RangeEdit("offset", get_time_at_hour(1), get_time_at_hour(2), offset=0.1),
            [1, 1.33, 3.1, 4],
            "Offset by +0.1 m",
        ),
        (
            RangeEdit("drift", get_time_at_hour(0), get_time_at_hour(2), end_offset=-1),
            [1, 0.73, 2, 4],
            "Drift corrected by +0 to -1 m",
        ),
        (
            RangeEdit("shift", get_time_at_hour(1), get_time_at_hour(2), seconds=3600),
            [1, None, 1.23, 3],
            "Clock shifted by +1 h",
        ),
        (
            RangeEdit("set", get_time_at_hour(1), get_time_at_hour(2), values=[7]),
            [1, 7, 7, 4],
            "Set by hand",
        ),
        (
            RangeEdit(
                "set",
                get_time_at_hour(0),
                get_time_at_hour(3),
                times=[get_time_at_hour(3), get_time_at_hour(0)],
                values=[1234.5678, NAN],
            ),
            [None, 1.23, 3, 1234.5678],
            "Set by hand",
        ),
    ],
)
def test_edit_matches_its_preview_and_undo_restores_values(
    network, reviewer, edit, expected, summary
):
    raw_values = [1, 1.23, 3, 4]
    series = import_series(network, raw_values)
    preview = range_decisions.preview_edit(reviewer, series, edit)
    assert (read_values(series), Decision.objects.count()) == (raw_values, 0)

    decision = range_decisions.apply_edit(
        reviewer, series, edit, preview.version, "From the logbook"
    )
    assert (read_values(series), read_published_columns(series)["raw"]) == (expected, raw_values)
    is_changed = [old != new for old, new in zip(raw_values, expected, strict=True)]
    assert [
        origin == "corrected" for origin in read_published_columns(series)["origin"]
    ] == is_changed
    assert decision.count == preview.affected_count == sum(is_changed)
    published = published_series.read_published_series(series)
    np.testing.assert_equal(preview.after, published.value[np.isin(published.times, preview.times)])
    assert (decision.summary, decision.comment) == (summary, "From the logbook")

    episode_decisions.undo_decision(reviewer, decision)
    assert (read_values(series), set(read_published_columns(series)["origin"])) == (
        raw_values,
        {"measured"},
    )


def test_open_ended_decisions_apply_to_later_imports(network, reviewer):
    series = import_series(network, [1, 2])
    offset = range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(1), offset=10)
    )
    range_decisions.apply_edit(reviewer, series, RangeEdit("reject", get_time_at_hour(4)))
    import_series(network, [3, 99, 5, 6], range(2, 6))
    assert read_values(series) == [1, 12, 13, 109, None, None]
    assert offset.summary == "Offset by +10 m until further notice"
    # An offset confirms no value, and a rejection creates no gap episode.
    assert [(episode.kind, episode.start) for episode in run_fake_check(series)] == [
        ("spike", get_time_at_hour(3))
    ]


def test_shifted_values_are_returned_when_only_target_range_is_read(network, reviewer):
    series = import_series(network, [1, 2, 3])
    decision = range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("shift", get_time_at_hour(0), get_time_at_hour(2), seconds=10 * 3600),
    )
    assert read_values(series, start=get_time_at_hour(11), end=get_time_at_hour(12)) == [2, 3]
    assert read_published_columns(series)["raw"] == [1, 2, 3, None, None, None]
    [analytics_series] = published_series.read_history(None, [series])
    assert analytics_series.values.tolist() == [
        1,
        2,
        3,
    ]  # the original times are omitted, not missing
    episode_decisions.undo_decision(reviewer, decision)
    assert read_published_columns(series)["hours"] == [0, 1, 2]


def test_edited_directions_wrap_at_360_degrees(network, reviewer):
    series = import_series(network, [350, 10.1, 180, 5], variable="wind_direction")
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(0), get_time_at_hour(0), offset=15)
    )
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("drift", get_time_at_hour(1), get_time_at_hour(2), offset=-20.2, end_offset=180),
    )
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("set", get_time_at_hour(3), get_time_at_hour(3), values=[-5])
    )
    assert read_values(series) == [5, 349.9, 0, 355]


def test_range_edit_decides_contained_episodes_until_undone(network, reviewer):
    series = import_series(network, [1, 99, 2, 3, 98, 98], [0, 1, 2, 4, 5, 6])
    spike, gap, partly_covered = run_fake_check(series)
    decision = range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(0), get_time_at_hour(5), offset=-60)
    )
    assert [get_episode_status(episode) for episode in (spike, gap, partly_covered)] == [
        "corrected",
        "open",
        "open",
    ]
    episode_decisions.undo_decision(reviewer, decision)
    assert run_fake_check(series) == [spike, gap, partly_covered]

    range_decisions.apply_edit(
        reviewer, series, RangeEdit("keep", get_time_at_hour(0), get_time_at_hour(3))
    )
    assert [get_episode_status(episode) for episode in (spike, gap)] == ["kept", "open"]
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("accept", get_time_at_hour(0), get_time_at_hour(6))
    )
    assert read_values(series) == [1, 99, 2, 5, 3, 5, 5]  # kept values are not replaced
    assert [get_episode_status(episode) for episode in (gap, partly_covered)] == [
        "accepted",
        "accepted",
    ]
    assert run_fake_check(series) == []


def test_gap_can_be_kept_or_filled_manually(network, reviewer):
    series = import_series(network, [1, 2, 3], [0, 2, 5])
    short_gap, long_gap = run_fake_check(series)
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("keep", get_time_at_hour(1), get_time_at_hour(1))
    )
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit(
            "set",
            get_time_at_hour(3),
            get_time_at_hour(4),
            times=[get_time_at_hour(3)],
            values=[2.5],
        ),
    )
    assert (get_episode_status(short_gap), get_episode_status(long_gap)) == ("kept", "open")
    assert read_published_columns(series)["origin"][3] == "filled"
    assert [(episode.start, episode.end) for episode in run_fake_check(series)] == [
        (get_time_at_hour(4), get_time_at_hour(4))
    ]


def test_edit_with_outdated_preview_version_raises_conflict(network, reviewer):
    series = import_series(network, [1, 99, 99])
    [spike] = run_fake_check(series)
    accept_edit = RangeEdit("accept", get_time_at_hour(0), get_time_at_hour(2))
    version = range_decisions.preview_edit(reviewer, series, accept_edit).version
    run_fake_check(series, suggestion=6)
    with pytest.raises(ConflictError, match="re-check has changed"):
        range_decisions.apply_edit(reviewer, series, accept_edit, version)

    version = range_decisions.preview_edit(reviewer, series, accept_edit).version
    range_decisions.apply_edit(
        create_member(network, Role.APPROVER),
        series,
        RangeEdit("keep", get_time_at_hour(2), get_time_at_hour(2)),
    )
    with pytest.raises(ConflictError, match="approver of River has decided"):
        range_decisions.apply_edit(reviewer, series, accept_edit, version)
    with pytest.raises(ConflictError, match="already decided"):
        episode_decisions.accept_episode(reviewer, spike)
    assert read_values(series) == [1, 99, 99]


def test_invalid_edits_raise_specific_errors(network, reviewer):
    series = import_series(network, [1, 2], [0, 24], clock=TimeBasis.DATE, variable="rainfall")
    day_bounds = (get_time_at_hour(0), get_time_at_hour(24))
    edits_by_message = {
        "action is one of": RangeEdit("undo", *day_bounds),
        "open-ended": RangeEdit("keep", get_time_at_hour(0)),
        "ends before": RangeEdit("reject", get_time_at_hour(1), get_time_at_hour(0)),
        "between the years": RangeEdit("reject", get_time_at_hour(0).replace(year=1)),
        "finite": RangeEdit("offset", *day_bounds, offset=NAN),
        "offset of zero": RangeEdit("offset", get_time_at_hour(0)),
        "-0.5 mm at 2024-01-01": RangeEdit("offset", *day_bounds, offset=-1.5),
        "drift needs a range": RangeEdit(
            "drift", get_time_at_hour(0), get_time_at_hour(0), end_offset=1
        ),
        "at most 366 days": RangeEdit("shift", *day_bounds, seconds=1e18),
        "whole days": RangeEdit("shift", *day_bounds, seconds=3600),
        "one for each time": RangeEdit("set", *day_bounds, values=[1, 2]),
        "twice": RangeEdit(
            "set", *day_bounds, times=[get_time_at_hour(0), get_time_at_hour(0)], values=[1, 2]
        ),
        "outside the range": RangeEdit(
            "set", *day_bounds, times=[get_time_at_hour(48)], values=[1]
        ),
        "not times of day": RangeEdit("set", *day_bounds, times=[get_time_at_hour(1)], values=[1]),
        "no such depth": RangeEdit("reject", *day_bounds, channels=[1]),
        "change no value": RangeEdit("accept", *day_bounds),
    }
    for message, edit in edits_by_message.items():
        with pytest.raises(InvalidRequestError, match=message):
            range_decisions.apply_edit(reviewer, series, edit)
    with pytest.raises(ForbiddenError):
        range_decisions.apply_edit(
            create_member(network, Role.VIEWER), series, RangeEdit("reject", *day_bounds)
        )
    assert not Decision.objects.exists()


def test_undo_preview_lists_overlapping_decisions_and_as_of_returns_past_values(network, reviewer):
    series = import_series(network, [1, 2, 3])
    timestamps = [timezone.now()]
    first_offset = range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(0), get_time_at_hour(1), offset=10)
    )
    timestamps.append(timezone.now())
    overlapping_offset = range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(1), get_time_at_hour(2), offset=100)
    )
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("reject", get_time_at_hour(2), get_time_at_hour(2))
    )
    import_series(network, [4], [3])
    timestamps.append(timezone.now())

    preview = undo.preview_undo(reviewer, first_offset)
    assert (preview.before.tolist(), preview.after.tolist()) == ([11, 112], [1, 102])
    assert preview.later_decisions == [overlapping_offset]
    episode_decisions.undo_decision(reviewer, first_offset)
    assert read_values(series) == [1, 102, None, 4]
    expected_history = [[1, 2, 3], [11, 12, 3], [11, 112, None, 4]]
    assert [read_values(series, as_of=timestamp) for timestamp in timestamps] == expected_history


@pytest.mark.parametrize("times", [(), [get_time_at_hour(1)]])
def test_manual_value_persists_when_earlier_rejection_is_undone(network, reviewer, times):
    series = import_series(network, [1, 99, 98])
    rejection = range_decisions.apply_edit(
        reviewer, series, RangeEdit("reject", get_time_at_hour(1), get_time_at_hour(2))
    )
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("set", get_time_at_hour(1), get_time_at_hour(1), times=times, values=[2]),
    )
    episode_decisions.undo_decision(reviewer, rejection)
    assert read_values(series) == [1, 2, 98]


def test_history_labels_confirmed_and_replaced_values(network, reviewer):
    series = import_series(network, [1, 2, 3, 4])
    for edit in (
        RangeEdit("keep", get_time_at_hour(0), get_time_at_hour(0)),
        RangeEdit("reject", get_time_at_hour(1), get_time_at_hour(1)),
    ):
        range_decisions.apply_edit(reviewer, series, edit)
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("set", get_time_at_hour(2), get_time_at_hour(2), values=[9])
    )
    [analytics_series] = published_series.read_history(None, [series])
    assert analytics_series.is_confirmed.tolist() == [True, False, False, False]
    np.testing.assert_equal(
        [analytics_series.values, analytics_series.replaced_values],
        [[1, NAN, 9, 4], [NAN, 2, 3, NAN]],
    )


HOUR_STRATEGY = st.integers(0, 7)
# (action, start hour, duration in hours, offset or shift in hours)
EDIT_STRATEGY = st.tuples(
    st.sampled_from(["offset", "reject", "shift"]),
    HOUR_STRATEGY,
    HOUR_STRATEGY,
    st.sampled_from([-2, 3]),
)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(EDIT_STRATEGY, st.booleans()), min_size=1, max_size=4), HOUR_STRATEGY)
def test_random_edits_and_undos_match_dict_reference_model(
    network, reviewer, edit_specs, read_start_hour
):
    with transaction.atomic():
        series = import_series(network, range(8))
        expected = {hour: hour for hour in range(8)}
        decisions_to_undo = []
        for (action, start_hour, duration, amount), is_undone in edit_specs:
            edit = RangeEdit(
                action,
                get_time_at_hour(start_hour),
                get_time_at_hour(start_hour + duration),
                offset=amount,
                seconds=amount * 3600,
            )
            preview = range_decisions.preview_edit(reviewer, series, edit)
            if not preview.affected_count:
                continue
            # Without the version, an edit that is generated twice is rejected as a retry.
            decision = range_decisions.apply_edit(reviewer, series, edit, preview.version)
            if is_undone:
                decisions_to_undo.append(decision)
                continue
            covered = {
                hour: expected.pop(hour)
                for hour in range(start_hour, start_hour + duration + 1)
                if hour in expected
            }
            if action == "offset":
                expected |= {hour: value + amount for hour, value in covered.items()}
            elif action == "shift":
                expected |= {hour + amount: value for hour, value in covered.items()}
        for decision in decisions_to_undo:
            episode_decisions.undo_decision(reviewer, decision)
        columns = read_published_columns(series, get_time_at_hour(read_start_hour))
        published = zip(columns["hours"], columns["value"], strict=True)
        assert {hour: value for hour, value in published if value is not None} == {
            hour: value for hour, value in expected.items() if hour >= read_start_hour
        }
        transaction.set_rollback(True)
