"""Tests of accepting, keeping and rejecting episodes, and of undoing those decisions."""

import pytest

from stations.models import Decision, Run
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.review import episode_decisions
from stations.services.scheduling import runs
from tests.stations.helpers import (
    NAN,
    get_episode_status,
    get_time_at_hour,
    import_series,
    read_published_columns,
    run_fake_check,
)


def read_row(series, hour, *column_names):
    """Return the published row at `hour`, as a tuple of the named columns."""
    columns = read_published_columns(series, get_time_at_hour(hour), get_time_at_hour(hour))
    return tuple(columns[name][0] for name in column_names)


def test_published_row_reflects_accept_recheck_and_undo(network, reviewer):
    series = import_series(network, [1, 99, 3])
    column_names = ("value", "raw", "origin", "level", "flag", "suggested")
    [spike] = run_fake_check(series)
    before = read_published_columns(series)
    assert read_row(series, 1, *column_names) == (99, 99, "measured", 4, 3, 5)

    decision = episode_decisions.accept_episode(reviewer, spike)
    assert read_row(series, 1, *column_names) == (5, 99, "corrected", 0, 2, None)
    assert run_fake_check(series) == []
    assert read_row(series, 1, *column_names) == (5, 99, "corrected", 0, 1, None)
    assert get_episode_status(spike) == "accepted"

    episode_decisions.undo_decision(reviewer, decision)
    assert (read_published_columns(series), get_episode_status(spike)) == (before, "open")
    assert run_fake_check(series) == [spike]
    assert read_published_columns(series) == before


def test_accepted_values_ignore_later_suggestions(network, reviewer):
    series = import_series(network, [1, 99, 3])
    episode_decisions.accept_episode(
        reviewer, *run_fake_check(series, suggestion=1234.5678, spike_threshold=50)
    )
    assert run_fake_check(series, suggestion=7) == []  # still flagged, but already reviewed
    assert read_row(series, 1, "value", "flag") == (1234.5678, 3)


def test_decisions_persist_through_reimport_recheck_and_unrelated_undo(network, reviewer):
    series = import_series(network, [98, 99, 2, 97], [9, 10, 11, 12])
    first_spike, second_spike = run_fake_check(series)
    episode_decisions.accept_episode(reviewer, first_spike)
    rejection = episode_decisions.reject_episode(reviewer, second_spike)
    import_series(network, [98, 99, 2, 97], [9, 10, 11, 12], replace=True)
    assert run_fake_check(series) == []
    assert read_published_columns(series)["value"] == [5, 5, 2, None]
    assert read_row(series, 12, "raw", "origin", "flag") == (97, "corrected", 9)

    episode_decisions.undo_decision(reviewer, rejection)
    assert read_published_columns(series)["value"] == [5, 5, 2, 97]
    assert (get_episode_status(first_spike), get_episode_status(second_spike)) == (
        "accepted",
        "open",
    )


def test_accepting_one_gap_leaves_other_gap_open(network, reviewer):
    series = import_series(network, [1, 2, 3], [0, 3, 5])
    first_gap, second_gap = run_fake_check(series)
    assert first_gap.suggestions == 2
    decision = episode_decisions.accept_episode(reviewer, first_gap, comment="From upstream")
    assert (decision.count, decision.comment) == (2, "From upstream")
    assert read_published_columns(series)["value"] == [1, 5, 5, 2, None, 3]
    assert read_row(series, 1, "raw", "origin") == (None, "filled")
    assert run_fake_check(series) == [second_gap]

    episode_decisions.undo_decision(reviewer, decision)
    assert read_row(series, 1, "value", "flag", "suggested") == (None, 9, 5)


def test_late_measurement_replaces_gap_fill_and_is_checked(network, reviewer):
    series = import_series(network, [1, 2], [0, 3])
    episode_decisions.accept_episode(reviewer, *run_fake_check(series))
    import_series(network, [99], [1])
    assert read_published_columns(series)["value"] == [1, 99, 5, 2]
    assert read_published_columns(series)["origin"] == [
        "measured",
        "measured",
        "filled",
        "measured",
    ]
    assert [episode.kind for episode in run_fake_check(series)] == ["spike"]


def test_kept_values_pass_and_create_no_new_episode(network, reviewer):
    series = import_series(network, [1, 99, 3, 4], [0, 1, 2, 4])
    for episode in run_fake_check(series):
        episode_decisions.keep_episode(reviewer, episode)
    assert run_fake_check(series) == []
    assert read_published_columns(series)["flag"] == [1, 1, 1, 9, 1]
    assert read_row(series, 1, "value", "origin", "level") == (99, "measured", 4)


def test_keep_does_not_confirm_replaced_values(network, reviewer):
    series = import_series(network, [1, 99, 3])
    episode_decisions.keep_episode(reviewer, *run_fake_check(series))
    import_series(network, [999], [1], replace=True)
    assert len(run_fake_check(series)) == 1
    assert read_row(series, 1, "flag") == (3,)


def test_decision_and_undo_each_queue_a_recheck(network, reviewer):
    [spike] = run_fake_check(import_series(network, [99]))
    runs.finish_run(Run.objects.get())
    decision = episode_decisions.keep_episode(reviewer, spike)
    runs.finish_run(Run.objects.get(state="queued"))
    episode_decisions.undo_decision(reviewer, decision)
    assert Run.objects.filter(state="queued").exists()


def test_repeated_decision_or_undo_raises_and_changes_nothing(network, reviewer):
    series = import_series(network, [99])
    [spike] = run_fake_check(series)
    decision = episode_decisions.accept_episode(reviewer, spike)
    with pytest.raises(ConflictError, match="reviewer of River has already accepted"):
        episode_decisions.reject_episode(reviewer, spike)
    assert read_published_columns(series)["value"] == [5]
    undo = episode_decisions.undo_decision(reviewer, decision)
    with pytest.raises(ConflictError, match="already undone"):
        episode_decisions.undo_decision(reviewer, decision)
    with pytest.raises(InvalidRequestError, match="cannot be undone"):
        episode_decisions.undo_decision(reviewer, undo)
    assert Decision.objects.count() == 2


def test_decision_on_outdated_episode_raises_conflict(network, reviewer):
    series = import_series(network, [99])
    [outdated_episode] = run_fake_check(series)
    run_fake_check(series, suggestion=6)
    with pytest.raises(ConflictError, match="re-check has changed"):
        episode_decisions.accept_episode(reviewer, outdated_episode, outdated_episode.version)
    import_series(network, [1], replace=True)
    with pytest.raises(ConflictError, match="changed since the last check"):
        episode_decisions.accept_episode(reviewer, outdated_episode)
    run_fake_check(series)
    with pytest.raises(ConflictError, match="no longer finds"):
        episode_decisions.accept_episode(reviewer, outdated_episode)
    assert not Decision.objects.exists()


def test_accept_requires_suggestion_and_reject_requires_values(network, reviewer):
    [gap] = run_fake_check(import_series(network, [1, NAN, 3]), suggestion=NAN)
    with pytest.raises(InvalidRequestError, match="no suggestion"):
        episode_decisions.accept_episode(reviewer, gap)
    with pytest.raises(InvalidRequestError, match="no values"):
        episode_decisions.reject_episode(reviewer, gap)
    assert get_episode_status(gap) == "open"
