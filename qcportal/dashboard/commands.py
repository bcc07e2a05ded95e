"""The commands that the page posts, one class each, discriminated by their `action` field.

A command looks its ids up in the current network and calls a service, which checks the role.
"""

from datetime import UTC, datetime, time
from typing import Annotated, Literal

from django.db.models import Model, QuerySet
from pydantic import BaseModel, Field

from analytics.core.formatting import format_count
from qcportal.dashboard.chart.edit_form import EditForm
from qcportal.dashboard.components import EditorLink, format_request_error
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.input_parsing import parse_timestamp
from qcportal.dashboard.panels.history import build_undo_link
from qcportal.dashboard.panels.visits import VisitForm
from qcportal.dashboard.url_state import BoundedDate, NulFreeText
from stations.models import Decision, Episode, Role, Series
from stations.services import configuration, permissions
from stations.services.approval import approvals, calendar
from stations.services.errors import InvalidRequestError, NotFoundError
from stations.services.review import episode_decisions, range_decisions, undo
from stations.services.scheduling import runs
from stations.services.visits import records

NOT_IN_NETWORK_MESSAGE = "That is not in this network."


class CommandResult(BaseModel):
    """The response to a command; commands.js applies it to the page."""

    message: str = ""
    is_error: bool = False
    decision_id: int | None = None  # the decision that was saved, for a later undo
    undone_decision_ids: list[int | None] = []
    episode_id: int | None = None  # the episode whose decision was undone
    visit_id: int | None = None  # the visit that was saved
    editor_link: EditorLink | None = None  # set if nothing was changed and a preview must be seen
    last_decision_id: int = 0  # of the whole network


class DecideEpisodesCommand(BaseModel):
    """Accept, keep or reject episodes, unless one has changed since it was shown."""

    action: Literal["accept", "keep", "reject"]
    episode_versions: dict[int, int]  # by episode id
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        _get_episodes(context, self.episode_versions)  # raises for those of another network
        decisions = episode_decisions.decide_episodes(
            context.user, self.action, self.episode_versions, self.comment
        )
        return _build_decision_result(decisions)


class SnoozeEpisodesCommand(BaseModel):
    """Hide episodes from the queue until a date, or return them to it if `until` is None."""

    action: Literal["snooze"]
    episode_versions: dict[int, int]
    until: BoundedDate | None = None

    def execute(self, context: DashboardContext) -> CommandResult:
        formatter = context.get_time_formatter()
        until = datetime.combine(self.until, time.min, formatter.zone) if self.until else None
        episodes = _get_episodes(context, self.episode_versions)
        episode_decisions.snooze_episodes(context.user, episodes, until)
        if until is None:
            return CommandResult(message="Back in the queue.")
        return CommandResult(message=f"Snoozed until {formatter.format_date(until)}.")


class SaveEditCommand(BaseModel):
    """Save the editor's form, as it was previewed."""

    action: Literal["edit"]
    series_id: int
    form: EditForm
    version: NulFreeText = ""  # of the preview
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        if self.form.action == "undo":
            undone = _get_row(context.all_decisions, self.form.decision_id)
            return _undo_decision(context, undone, self.form.include_batch, self.comment)
        series = _get_row(context.all_series, self.series_id)
        edit = self.form.build_edit(context, series)
        decision = range_decisions.apply_edit(
            context.user, series, edit, self.version, self.comment
        )
        return _build_decision_result([decision])


class UndoDecisionCommand(BaseModel):
    """Undo a decision with its batch.

    The result is a link to a preview instead if a later decision overrides it, if another user
    made it, or if it is one episode of a bulk decision.
    """

    action: Literal["undo"]
    decision_id: int
    is_latest: bool = False  # the page's latest decision, not that of the episode on screen

    def execute(self, context: DashboardContext) -> CommandResult:
        decision = _get_row(context.all_decisions, self.decision_id)
        permissions.require_role(context.user, context.network, Role.REVIEWER)
        include_batch = self.is_latest or not undo.is_bulk_decision(decision)
        overridden = undo.find_overridden_decision(decision, include_batch)
        if overridden or not include_batch or decision.user != context.user:
            return CommandResult(editor_link=build_undo_link(overridden or decision, include_batch))
        return _undo_decision(context, decision, include_batch=True, comment="")


class EndDecisionCommand(BaseModel):
    """Give an open-ended decision an end time."""

    action: Literal["end_decision"]
    decision_id: int
    time: NulFreeText  # as typed, in the network's zone
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        decision = _get_row(context.all_decisions, self.decision_id)
        zone = UTC if decision.series.clock == "date" else context.network_time_formatter.zone
        end_time = parse_timestamp(self.time, zone)
        ending = range_decisions.end_decision(context.user, decision, end_time, self.comment)
        end_text = context.get_time_formatter(decision.series).format_timestamp(end_time)
        message = f"“{decision.summary}” now ends before {end_text}."
        return CommandResult(message=message, decision_id=ending.pk)


class AddVisitCommand(BaseModel):
    """Save a field visit, unless an identical one exists."""

    action: Literal["add_visit"]
    series_id: int
    form: VisitForm

    def execute(self, context: DashboardContext) -> CommandResult:
        visit = self.form.build_visit(context, _get_row(context.all_series, self.series_id))
        added_visits = records.add_visits(context.user, context.network, [visit])
        message = "The visit is saved." if added_visits else "This visit was entered before."
        return CommandResult(message=message, visit_id=records.find_duplicate_visit(visit).pk)


class WithdrawVisitCommand(BaseModel):
    """Withdraw a field visit."""

    action: Literal["withdraw_visit"]
    visit_id: int
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        visit = _get_row(context.all_visits, self.visit_id)
        records.withdraw_visit(context.user, visit, self.comment)
        return CommandResult(message="The visit is withdrawn.")


class ApprovePeriodCommand(BaseModel):
    """Approve and lock whole days of several series, unless they changed since the summary."""

    action: Literal["approve_period"]
    series_ids: list[int]
    days: tuple[BoundedDate, BoundedDate]  # the first and the last
    version: NulFreeText  # of the approval summary
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        series_list = _get_series_list(context, self.series_ids)
        start, end = calendar.get_day_bounds(context.network, *self.days)
        new_approvals = approvals.approve_period(
            context.user, series_list, start, end, self.version, self.comment
        )
        return CommandResult(message=f"Approved and locked {len(new_approvals):,} series.")


class ReopenPeriodCommand(BaseModel):
    """Unlock approved days of several series, and import the values held for them."""

    action: Literal["reopen_period"]
    series_ids: list[int]
    days: tuple[BoundedDate, BoundedDate]  # the first and the last
    comment: NulFreeText = ""

    def execute(self, context: DashboardContext) -> CommandResult:
        series_list = _get_series_list(context, self.series_ids)
        start, end = calendar.get_day_bounds(context.network, *self.days)
        reopened = approvals.reopen_period(context.user, series_list, start, end, self.comment)
        series_count = len({approval.series_id for approval in reopened.approvals})
        message = f"Reopened {series_count:,} series."
        if reopened.released_uploads:
            message += " The held values are imported."
        return CommandResult(message=message)


class RetryRunCommand(BaseModel):
    """Queue a failed run again."""

    action: Literal["retry_run"]
    run_id: int

    def execute(self, context: DashboardContext) -> CommandResult:
        network_runs = permissions.list_visible_runs(context.user).filter(network=context.network)
        runs.retry_run(context.user, _get_row(network_runs, self.run_id))
        return CommandResult(message="The run is queued again.")


class ExcludeNeighbourCommand(BaseModel):
    """Forbid or allow the source station as a predictor of the target station."""

    action: Literal["exclude_neighbour"]
    target_station_id: int
    source_station_id: int
    is_excluded: bool = True

    def execute(self, context: DashboardContext) -> CommandResult:
        target = _get_row(context.all_stations, self.target_station_id)
        source = _get_row(context.all_stations, self.source_station_id)
        configuration.set_neighbour_exclusion(context.user, target, source, self.is_excluded)
        adverb = "no longer" if self.is_excluded else "again"
        message = f"{source} may {adverb} help to estimate {target}. A new fit is queued."
        return CommandResult(message=message)


class LabelEventCommand(BaseModel):
    """Confirm, dismiss or reopen a detected internal wave."""

    action: Literal["label_event"]
    event_id: int
    label: Literal["detected", "confirmed", "dismissed"]

    def execute(self, context: DashboardContext) -> CommandResult:
        events = permissions.list_visible_events(context.user).filter(series__in=context.all_series)
        episode_decisions.label_event(context.user, _get_row(events, self.event_id), self.label)
        return CommandResult(message=f"The wave is now {self.label}.")


Command = Annotated[
    DecideEpisodesCommand
    | SnoozeEpisodesCommand
    | SaveEditCommand
    | UndoDecisionCommand
    | EndDecisionCommand
    | AddVisitCommand
    | WithdrawVisitCommand
    | ApprovePeriodCommand
    | ReopenPeriodCommand
    | RetryRunCommand
    | ExcludeNeighbourCommand
    | LabelEventCommand,
    Field(discriminator="action"),
]


def execute_command(context: DashboardContext, command: Command) -> CommandResult:
    """Execute a command. An `InvalidRequestError` becomes a result with `is_error` set."""
    try:
        result = command.execute(context)
    except InvalidRequestError as error:
        result = CommandResult(message=f"Not saved. {format_request_error(error)}", is_error=True)
    return result.model_copy(update={"last_decision_id": context.last_decision_id})


def _undo_decision(
    context: DashboardContext, decision: Decision, include_batch: bool, comment: str
) -> CommandResult:
    undo_records = episode_decisions.undo_decisions(context.user, decision, comment, include_batch)
    return CommandResult(
        message=f"Undid “{decision.summary}”: {_describe_affected_values(undo_records)}.",
        undone_decision_ids=[record.undoes_id for record in undo_records],
        episode_id=decision.episode_id,
    )


def _build_decision_result(decisions: list[Decision]) -> CommandResult:
    message = f"{decisions[0].summary}: {_describe_affected_values(decisions)}."
    return CommandResult(message=message, decision_id=decisions[0].pk)


def _describe_affected_values(decisions: list[Decision]) -> str:
    """Return a text such as "4 values at 2 stations"."""
    first_series = decisions[0].series
    station_count = len({decision.series.station_id for decision in decisions})
    location = (
        first_series.station.label if station_count == 1 else format_count(station_count, "station")
    )
    if first_series.layout == "cells":
        # Both components of a vector are decided together, so only one of them is counted.
        count = sum(decision.count for decision in decisions if decision.series == first_series)
        return f"{format_count(count, 'vector')} at {location}"
    count = sum(decision.count for decision in decisions)
    return f"{format_count(count, 'value')} at {location}"


def _get_episodes(context: DashboardContext, episode_versions: dict[int, int]) -> list[Episode]:
    """Return the episodes; raise `NotFoundError` unless all are in the network."""
    episodes = list(context.all_episodes.filter(pk__in=episode_versions))
    if not episodes or len(episodes) < len(episode_versions):
        raise NotFoundError("This episode no longer exists.")
    return episodes


def _get_series_list(context: DashboardContext, series_ids: list[int]) -> list[Series]:
    """Return the series; raise `NotFoundError` unless all are in the network."""
    series_list = list(context.all_series.filter(pk__in=series_ids))
    if not series_list or len(series_list) < len(set(series_ids)):
        raise NotFoundError(NOT_IN_NETWORK_MESSAGE)
    return series_list


def _get_row[Row: Model](rows: QuerySet[Row], pk: int) -> Row:
    if (row := rows.filter(pk=pk).first()) is None:
        raise NotFoundError(NOT_IN_NETWORK_MESSAGE)
    return row
