"""Tests of approving and reopening periods, the lock on approved values, and the calendar."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.urls import reverse
from django.utils import timezone

from stations.formats.records import TimeBasis
from stations.models import Approval, Role, Upload
from stations.services import configuration, locks
from stations.services.approval import approvals, calendar
from stations.services.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    PeriodLockedError,
)
from stations.services.ingestion import held_values, uploads
from stations.services.publication import published_series
from stations.services.review import episode_decisions, range_decisions, undo
from stations.services.review.range_decisions import RangeEdit
from stations.storage.selection import SeriesSelection
from tests.stations.helpers import (
    approve_hours,
    create_member,
    get_episode_status,
    get_or_create_approver,
    get_time_at_hour,
    import_grid,
    import_series,
    read_published_columns,
    reopen_hours,
    run_fake_check,
)

SECONDS_PER_HOUR = 3600


@pytest.fixture
def series(network):
    """A checked hourly series for hours 0 to 8, with a spike at hour 3 and a gap at hour 5."""
    series = import_series(network, [1, 2, 3, 99, 5, 7, 8, 9], [0, 1, 2, 3, 4, 6, 7, 8])
    run_fake_check(series)
    return series


def list_approved_indices(series, **window_options):
    return (
        published_series.read_published_window(None, series, **window_options)
        .is_approved.nonzero()[0]
        .tolist()
    )


def approve_days(network, series, first_day, last_day):
    approver = get_or_create_approver(network)
    start, end = calendar.get_day_bounds(network, first_day, last_day)
    version = approvals.preview_approval(approver, [series], start, end).version
    return approvals.approve_period(approver, [series], start, end, version)


def test_approval_summarises_open_episodes_and_extremes(series):
    [summary] = approvals.preview_approval(
        None, [series], get_time_at_hour(1), get_time_at_hour(6)
    ).summaries
    assert (summary.value_count, summary.missing_count) == (5, 1)
    assert (summary.open_fault_count, summary.open_gap_count) == (1, 1)
    assert (summary.minimum, summary.minimum_time) == (2, get_time_at_hour(1))
    assert (summary.maximum, summary.maximum_time) == (99, get_time_at_hour(3))
    [approval] = approve_hours(series, 1, 6)
    assert (approval.summary["open_faults"], approval.summary["maximum"]) == (1, 99)
    assert list_approved_indices(series) == [1, 2, 3, 4, 5, 6]
    assert not series.episodes.filter_open()
    assert not run_fake_check(series)
    reopen_hours(series, 1, 6)
    assert len(run_fake_check(series)) == 2


@pytest.mark.parametrize("change", ["import", "decision", "qualifier", "check"])
def test_approval_with_outdated_preview_version_raises_conflict(series, network, reviewer, change):
    approver = get_or_create_approver(network)
    start, end = get_time_at_hour(0), get_time_at_hour(8)
    version = approvals.preview_approval(approver, [series], start, end).version
    changes = {
        "import": lambda: import_series(network, [6], [5]),
        "decision": lambda: range_decisions.apply_edit(
            reviewer,
            series,
            RangeEdit("set", get_time_at_hour(1), get_time_at_hour(1), values=[2.5]),
        ),
        "qualifier": lambda: range_decisions.apply_edit(
            reviewer, series, RangeEdit("qualify", get_time_at_hour(1), code="ice")
        ),
        "check": lambda: run_fake_check(series, spike_threshold=8),
    }
    changes[change]()
    with pytest.raises(ConflictError, match="changed since"):
        approvals.approve_period(approver, [series], start, end, version)
    assert not Approval.objects.exists()


def test_invalid_approve_and_reopen_requests_raise(series, network, reviewer):
    with pytest.raises(ForbiddenError):
        approvals.approve_period(reviewer, [series], get_time_at_hour(0), get_time_at_hour(8), "")
    with pytest.raises(InvalidRequestError, match="not ended"):
        approvals.approve_period(
            get_or_create_approver(network),
            [series],
            get_time_at_hour(0),
            timezone.now() + timedelta(1),
            "",
        )
    with pytest.raises(InvalidRequestError, match="no values"):
        approve_hours(series, 20, 30)
    import_series(network, [10], [9])
    with pytest.raises(ConflictError, match="await their check"):
        approve_hours(series, 0, 9)
    approve_hours(series, 0, 8)
    with pytest.raises(ConflictError, match="already approved"):
        approve_hours(series, 2, 4)
    with pytest.raises(InvalidRequestError, match="Say why"):
        approvals.reopen_period(
            get_or_create_approver(network), [series], get_time_at_hour(0), get_time_at_hour(8), " "
        )
    with pytest.raises(ForbiddenError):
        approvals.reopen_period(
            reviewer, [series], get_time_at_hour(0), get_time_at_hour(8), "Why not"
        )


@pytest.mark.parametrize(
    "edit",
    [
        RangeEdit("set", get_time_at_hour(4), get_time_at_hour(7), values=[1]),
        RangeEdit("keep", get_time_at_hour(2), get_time_at_hour(2)),
        RangeEdit("qualify", get_time_at_hour(0), get_time_at_hour(2), code="ice"),
        RangeEdit("offset", get_time_at_hour(0), offset=1),
        RangeEdit("reject", get_time_at_hour(0)),
        RangeEdit("drift", get_time_at_hour(0), get_time_at_hour(8), end_offset=1),
        RangeEdit("shift", get_time_at_hour(7), get_time_at_hour(8), seconds=-3 * SECONDS_PER_HOUR),
        RangeEdit("shift", get_time_at_hour(4), get_time_at_hour(4), seconds=9 * SECONDS_PER_HOUR),
    ],
    ids=lambda edit: edit.action,
)
def test_edit_affecting_approved_period_is_rejected_until_reopened(series, reviewer, edit):
    approve_hours(series, 2, 4)
    with pytest.raises(
        PeriodLockedError, match=r"approver of River has approved .* 2024-01-01 02:00"
    ):
        range_decisions.preview_edit(reviewer, series, edit)
    with pytest.raises(PeriodLockedError):
        range_decisions.apply_edit(reviewer, series, edit)
    reopen_hours(series, 2, 4)
    range_decisions.apply_edit(reviewer, series, edit)


def test_clock_shift_may_move_values_past_approved_period(series, reviewer):
    approve_hours(series, 2, 4)
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("shift", get_time_at_hour(0), get_time_at_hour(0), seconds=5 * SECONDS_PER_HOUR),
    )
    assert read_published_columns(series)["value"][:6] == [None, 2, 3, 99, 5, 1]


def test_partly_approved_episode_cannot_be_accepted_and_is_trimmed_by_next_check(network, reviewer):
    series = import_series(network, [1, 99, 99, 4])
    [episode] = run_fake_check(series, suggestion=2)
    approve_hours(series, 0, 1)
    assert get_episode_status(episode) == "open"
    with pytest.raises(PeriodLockedError):
        episode_decisions.accept_episode(reviewer, episode)
    bulk_preview = episode_decisions.preview_bulk_accept(reviewer, series.episodes.all())
    assert bulk_preview.excluded_counts == {"in an approved period": 1}
    [trimmed_episode] = run_fake_check(series)
    assert (trimmed_episode.start, trimmed_episode.end) == (
        get_time_at_hour(2),
        get_time_at_hour(2),
    )


def test_values_shifted_into_approved_period_are_locked_at_their_source(series, network, reviewer):
    offset = range_decisions.apply_edit(
        reviewer, series, RangeEdit("offset", get_time_at_hour(8), get_time_at_hour(8), offset=1)
    )
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("shift", get_time_at_hour(8), get_time_at_hour(9), seconds=10 * SECONDS_PER_HOUR),
    )
    run_fake_check(series)
    approve_hours(series, 18, 19)
    with pytest.raises(PeriodLockedError):
        undo.preview_undo(reviewer, offset)
    with pytest.raises(PeriodLockedError):
        episode_decisions.undo_decision(reviewer, offset)
    with pytest.raises(PeriodLockedError):
        uploads.withdraw_upload(create_member(network, Role.ADMINISTRATOR), Upload.objects.get())
    import_series(network, [20, 21], [8, 9], replace=True)
    start, end = get_time_at_hour(18), get_time_at_hour(19)
    assert read_published_columns(series, start, end)["value"] == [10]
    reopen_hours(series, 18, 19)
    assert read_published_columns(series, start, end)["value"] == [21, 21]


def test_held_values_are_released_only_in_reopened_range(series, network):
    time_before_approval = timezone.now()
    [approval] = approve_hours(series, 0, 8)
    import_series(network, [2.5, 6, 10], [1, 5, 9], replace=True)
    assert read_published_columns(series)["value"] == [1, 2, 3, 99, 5, None, 7, 8, 9, 10]
    assert held_values.read_held_rows(series)["values"].tolist() == [2.5, 6]
    time_before_reopening = timezone.now()
    [released_upload] = reopen_hours(series, 5, 5).released_uploads
    assert released_upload.new == 1
    assert read_published_columns(series)["value"] == [1, 2, 3, 99, 5, 6, 7, 8, 9, 10]
    assert held_values.read_held_rows(series)["values"].tolist() == [2.5]
    assert list_approved_indices(series) == [0, 1, 2, 3, 4, 6, 7, 8]
    assert {(remainder.user, remainder.created) for remainder in approval.remainders.all()} == {
        (approval.user, approval.created)
    }
    assert list_approved_indices(series, as_of=time_before_approval) == []
    assert read_published_columns(series, as_of=time_before_reopening)["value"] == [
        1,
        2,
        3,
        99,
        5,
        7,
        8,
        9,
        10,
    ]


def test_approved_flags_are_unchanged_by_later_checks(series, reviewer):
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("set", get_time_at_hour(0), get_time_at_hour(0), values=[1.5])
    )
    approve_hours(series, 0, 7)
    run_fake_check(series, spike_threshold=4)
    assert read_published_columns(series)["flag"] == [1, 1, 1, 3, 1, 9, 1, 1, 3]
    reopen_hours(series, 6, 7)
    assert read_published_columns(series)["flag"] == [1, 1, 1, 3, 1, 9, 3, 3, 3]


def test_open_ended_decision_can_be_ended_after_approved_period(series, reviewer):
    rejection = range_decisions.apply_edit(
        reviewer, series, RangeEdit("reject", get_time_at_hour(2))
    )
    range_decisions.apply_edit(
        reviewer, series, RangeEdit("set", get_time_at_hour(3), get_time_at_hour(3), values=[4])
    )
    approve_hours(series, 0, 4)
    with pytest.raises(PeriodLockedError):
        episode_decisions.undo_decision(reviewer, rejection)
    with pytest.raises(PeriodLockedError):
        range_decisions.end_decision(reviewer, rejection, get_time_at_hour(4))
    ending = range_decisions.end_decision(reviewer, rejection, get_time_at_hour(7))
    assert read_published_columns(series)["value"] == [1, 2, None, 4, None, None, None, 8, 9]
    assert undo.preview_undo(reviewer, ending).affected_count == 2
    episode_decisions.undo_decision(reviewer, ending)
    assert read_published_columns(series)["value"][-2:] == [None, None]


def test_both_vector_components_are_approved_and_reopened_together(network):
    east, north = import_grid(network, [[0.1, 0.2]])
    run_fake_check(east)
    run_fake_check(north)
    assert {approval.series for approval in approve_hours(east, 0, 1)} == {east, north}
    assert len(reopen_hours(north, 0, 1).approvals) == 2


def test_approval_of_daily_series_uses_dates_regardless_of_network_timezone(network):
    network.timezone = "-07:00"
    network.save()
    series = import_series(network, [1, 2, 3], [0, 30 * 24, 31 * 24], clock=TimeBasis.DATE)
    run_fake_check(series)
    [approval] = approve_days(network, series, date(2024, 1, 1), date(2024, 1, 31))
    assert approval.start == datetime(2024, 1, 1, tzinfo=UTC)
    rows = published_series.read_assessed_rows(series, SeriesSelection())
    assert rows["approved"][rows["value"] > 0].tolist() == [True, True, False]


def test_approval_of_hourly_rainfall_uses_rain_day_boundaries(network, reviewer):
    network.settings = {"rain": {"day_starts": 9}}
    network.save()
    series = import_series(network, [1] * 48, variable="rainfall")
    day = date(2024, 1, 1)
    run_fake_check(series)
    approve_days(network, series, day, day)
    assert list_approved_indices(series) == list(range(10, 34))
    [cell] = calendar.build_calendar(reviewer, [series.station], day, day, "day")[series.station_id]
    assert cell.state == "approved"


def test_database_enforces_append_only_approvals(series):
    approve_hours(series, 0, 8)
    all_approvals = Approval.objects.all()
    for forbidden_operation in (
        all_approvals.delete,
        lambda: all_approvals.update(end=get_time_at_hour(1)),
    ):
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
            forbidden_operation()
    reopen_hours(series, 0, 8)
    with pytest.raises(IntegrityError, match="append-only"), transaction.atomic():
        all_approvals.update(reason="Another")


def test_calendar_distinguishes_review_states(network, reviewer):
    values_by_day = [[1] * 24, [1] * 23 + [99], [99, 1, 99] + [1] * 21, [1] * 24, [1] * 24]
    series = import_series(network, [value for day in values_by_day for value in day])
    episode_decisions.keep_episode(reviewer, run_fake_check(series)[0])
    run_fake_check(series)
    approve_hours(series, 72, 100)
    import_series(network, [2, 1], [80, 125])
    start, end = date(2023, 12, 31), date(2024, 1, 6)
    daily_calendar = calendar.build_calendar(reviewer, [series.station], start, end, unit="day")
    cells = daily_calendar[series.station_id]
    expected_states = ["empty", "complete", "reviewed", "open", "approved", "complete", "unchecked"]
    assert [cell.state for cell in cells] == expected_states
    assert [(cell.has_held_values, cell.is_partly_approved) for cell in cells[4:6]] == [
        (True, False),
        (False, True),
    ]
    [_, month] = calendar.build_calendar(reviewer, [series.station], start, end)[series.station_id]
    assert (month.state, month.open_count) == ("open", 1)
    assert (month.present_count, month.expected_count) == (120, 120)


@pytest.mark.django_db(transaction=True)
def test_edit_blocked_by_concurrent_approval_raises_period_locked(series, reviewer):
    def apply_offset():
        try:
            range_decisions.apply_edit(
                reviewer, series, RangeEdit("offset", get_time_at_hour(0), offset=1)
            )
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        with locks.lock_network(series.station.network), connection.cursor() as cursor:
            future = pool.submit(apply_offset)
            blocked_lock = None
            while not blocked_lock and not future.done():
                cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
                blocked_lock = cursor.fetchone()
            approve_hours(series, 0, 8)
        assert isinstance(future.exception(), PeriodLockedError)


@pytest.mark.parametrize(
    ("variable", "locked_change", "allowed_change"),
    [
        ("water_level", {"timezone": "+01:00"}, {"rain__day_starts": 9}),
        ("rainfall", {"rain__day_starts": 9}, {"timezone": "+01:00"}),
    ],
)
def test_settings_that_change_approved_day_boundaries_are_locked(
    network, admin_client, variable, locked_change, allowed_change
):
    series = import_series(network, [1, 2, 3], variable=variable)
    run_fake_check(series)
    approve_hours(series, 0, 2)
    reopen_hours(series, 0, 1)
    change_url = reverse("admin:stations_network_change", args=[network.pk])
    form = {"name": "River", "refit_days": 7} | allowed_change
    form |= {
        f"{formset}-{counter}_FORMS": 0
        for formset in ("memberships", "sources")
        for counter in ("TOTAL", "INITIAL")
    }
    assert admin_client.post(change_url, form).status_code == 302
    assert "would change the daily" in admin_client.post(change_url, form | locked_change).text
    network.timezone = "+02:00"
    network.settings = {"rain": {"day_starts": 6}}
    with pytest.raises(PeriodLockedError):
        configuration.save_network(None, network)
    reopen_hours(series, 0, 2)
    assert admin_client.post(change_url, form | locked_change).status_code == 302


def test_qualifier_and_open_ended_offset_do_not_mark_later_days_reviewed(network, reviewer):
    series = import_series(network, [1] * 48)
    range_decisions.apply_edit(reviewer, series, RangeEdit("offset", get_time_at_hour(3), offset=1))
    range_decisions.apply_edit(
        reviewer,
        series,
        RangeEdit("qualify", get_time_at_hour(30), get_time_at_hour(60), code="ice"),
    )
    run_fake_check(series)
    import_series(network, [1], [50])
    [cells] = calendar.build_calendar(
        None, [series.station], get_time_at_hour(0).date(), get_time_at_hour(50).date(), "day"
    ).values()
    assert [cell.state for cell in cells] == ["reviewed", "complete", "unchecked"]
