"""Tests of deciding on lasting shifts, and of the flags that are published until then."""

from dataclasses import replace

import pytest

from analytics.core.assessment import FaultKind
from stations.models import Action, Episode
from stations.services.errors import PeriodLockedError
from stations.services.publication import change_feed, published_series
from stations.services.review import episode_decisions, range_decisions
from stations.services.visits.records import withdraw_visit
from stations.storage.selection import SeriesSelection
from tests.stations import helpers
from tests.stations.helpers import (
    approve_hours,
    create_visit,
    get_episode_status,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)

VALUES = [5, 99, 7, 7, 7]
UNSETTLED_FLAGS = [1, 3, 2, 2, 2]


@pytest.fixture(autouse=True)
def _report_spikes_as_shifts(monkeypatch):
    """Make the fake check report each spike as a step with a shift of 2."""
    build_assessment = helpers.build_fake_assessment

    def build_assessment_with_shifts(*args):
        assessment = build_assessment(*args)
        episodes = [replace(spike, kind=FaultKind.STEP, shift=2) for spike in assessment.episodes]
        return replace(assessment, episodes=episodes)

    monkeypatch.setattr(helpers, "build_fake_assessment", build_assessment_with_shifts)


@pytest.fixture
def series(network):
    return import_series(network, VALUES)


def read_flags(series):
    return read_published_columns(series)["flag"]


def read_changed_flags(series, cursor):
    rows = published_series.read_assessed_rows(series, SeriesSelection(changed_since=cursor))
    return rows["flag"].tolist()


def test_keep_settles_shift_without_change_and_is_reported(series, reviewer):
    [step] = run_fake_check(series)
    assert read_flags(series) == UNSETTLED_FLAGS
    assert read_published_columns(series, get_time_at_hour(4))["flag"] == [2]

    cursor = change_feed.get_changes_cursor()
    decision = episode_decisions.keep_episode(reviewer, step)
    assert read_published_columns(series)["value"] == VALUES
    assert read_changed_flags(series, cursor) == [1, 1, 1, 1]

    cursor = change_feed.get_changes_cursor()
    episode_decisions.undo_decision(reviewer, decision)
    assert read_changed_flags(series, cursor) == UNSETTLED_FLAGS[1:]


@pytest.mark.parametrize("undone_action", [Action.ACCEPT, Action.OFFSET])
def test_accept_offsets_later_values_until_undone(network, series, reviewer, undone_action):
    [step] = run_fake_check(series)
    episode_decisions.accept_episode(reviewer, step)
    import_series(network, [7], [5])
    assert run_fake_check(series) == []
    columns = read_published_columns(series)
    assert (columns["value"], columns["flag"]) == ([5] * 6, [1] * 6)
    assert columns["origin"] == ["measured"] + ["corrected"] * 5
    assert get_episode_status(step) == "accepted"

    episode_decisions.undo_decision(reviewer, series.decisions.get(action=undone_action))
    assert read_published_columns(series)["value"] == [*VALUES, 7]
    assert get_episode_status(step) == "open"


def test_accepted_offset_can_be_ended(series, reviewer):
    episode_decisions.accept_episode(reviewer, *run_fake_check(series))
    offset = series.decisions.get(action=Action.OFFSET)
    range_decisions.end_decision(reviewer, offset, get_time_at_hour(4))
    assert read_published_columns(series)["value"] == [5, 5, 5, 5, 7]
    assert series.decisions.filter(action=Action.END).count() == 1


def test_offsets_of_shifts_accepted_together_add_up(network, reviewer):
    series = import_series(network, [5, 99, 7, 99, 9])
    steps = run_fake_check(series, suggestion=[5, 5, 7, 7, 7])
    episode_decisions.decide_episodes(reviewer, Action.ACCEPT, {step.pk: None for step in steps})
    assert read_published_columns(series)["value"] == [5] * 5


def test_only_agreeing_visit_settles_shift(series, reviewer):
    run_fake_check(series)
    create_visit(series, 3, 5)
    assert read_flags(series) == UNSETTLED_FLAGS

    cursor = change_feed.get_changes_cursor()
    visit = create_visit(series, 4, 7)
    assert read_changed_flags(series, cursor) == [1, 1, 1]
    withdraw_visit(reviewer, visit)
    assert read_flags(series) == UNSETTLED_FLAGS


def test_approved_period_keeps_its_flags_and_values(network, reviewer):
    series = import_series(network, VALUES[2:], [2, 3, 4])
    run_fake_check(series)
    approve_hours(series, 3, 3)
    import_series(network, VALUES[:2])
    [step] = run_fake_check(series)
    assert read_flags(series) == [1, 3, 2, 1, 2]
    with pytest.raises(PeriodLockedError):
        episode_decisions.accept_episode(reviewer, step)


def test_bulk_accept_excludes_shifts(series, reviewer):
    run_fake_check(series)
    preview = episode_decisions.preview_bulk_accept(reviewer, Episode.objects.all())
    assert (preview.versions, preview.excluded_counts) == ({}, {"a lasting shift": 1})
