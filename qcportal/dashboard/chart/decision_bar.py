"""The bar below the chart: the selected episode's details and the buttons that decide it."""

from typing import Any

from dash import html

from analytics.core.assessment import Level
from analytics.core.formatting import format_count
from qcportal.dashboard.chart.state import EpisodeState
from qcportal.dashboard.components import (
    build_action_button,
    build_level_badge,
    build_navigation_button,
    format_probability,
)
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.panels import visits
from qcportal.dashboard.panels.history import describe_decision
from qcportal.dashboard.selection import Selection
from qcportal.dashboard.url_state import RESET_SELECTION
from stations.models import Episode
from stations.services.publication import queries
from stations.services.visits import comparison, discrepancies

# Each action's first letter is its keyboard shortcut.
TOOLTIPS_BY_ACTION = {
    "accept": "Publish the suggested values in place of the measured ones",
    "keep": "The measured values are right: a real event",
    "reject": "Publish no values here",
    "edit": "Correct this episode or any range, with a preview and a comment",
    "snooze": "Leave it out of the queue until a date",
    "undo": "Take back this episode's decision, or else your last one",
    "next": "Decide later (P goes back)",
}
MAX_LISTED_MEMBERS = 4  # of an incident


def build_decision_bar_layout() -> html.Footer:
    """Return the decision bar, and the slot for the editor that replaces it while open."""
    buttons = [
        build_action_button(
            [action.capitalize(), html.Kbd(action[0].upper())],
            action,
            "button primary" if action == "accept" else "button",
            shortcut=action[0],
            id=action,
            title=tooltip,
        )
        for action, tooltip in TOOLTIPS_BY_ACTION.items()
    ]
    decision_bar = html.Div(
        [html.Div(id="selection-details"), html.Div(buttons, className="actions")],
        id="decision-bar",
    )
    return html.Footer([decision_bar, html.Div(id="editor-slot")], className="decision-area")


def render_decision_bar(
    context: DashboardContext, selection: Selection
) -> tuple[Any, EpisodeState | None]:
    """Return the details of the selection, and its episode's state if that can be acted on."""
    if as_of := context.url_state.as_of:
        back_button = build_navigation_button(
            "Back to the present", {"as_of": None}, "link", shortcut="escape", title="Back"
        )
        as_of_text = context.get_time_formatter().format_timestamp(as_of)
        message = f"The series as it was published on {as_of_text}."
        return [
            html.P(message, className="reason full-width"),
            html.Small(back_button, className="full-width"),
        ], None
    if selection.visit:
        return visits.render_visit_details(context, selection.visit), None
    if episode := selection.episode:
        members = queries.list_incident_episodes(context.user, episode)
        details = _render_episode_details(context, episode, members)
        return details, _build_episode_state(context, episode, members)
    advice = "No episode is chosen. Pick one from the queue, or click a flagged value."
    if context.can_review:
        advice += " Shift-drag over the chart to correct any range."
    return html.P(advice, className="muted full-width") if selection.series else None, None


def _can_decide(context: DashboardContext, episode: Episode) -> bool:
    return context.can_review and episode.status in ("open", "snoozed")


def _render_episode_details(
    context: DashboardContext, episode: Episode, members: list[Episode]
) -> list[Any]:
    summary_items = [
        episode.kind.capitalize(),
        context.get_time_formatter(episode.series).format_period(episode.start, episode.end),
        format_count(episode.count, "value"),
    ]
    if episode.probability is not None and not episode.is_gap:
        summary_items.append(f"{format_probability(episode.probability)} likely a fault")
    if episode.live:
        summary_items.append("live: later values may revise this")
    details: list[Any] = [
        build_level_badge(episode.level),
        html.P(episode.reason, className="reason", title=episode.reason),
        html.Small([" · ".join(summary_items), html.Strong(_describe_status(context, episode))]),
    ]
    if len(members) > 1 and not episode.series.is_multichannel:
        details.append(_render_incident_members(episode, members))
    if not _can_decide(context, episode):
        return details
    if visit := discrepancies.find_episode_visit(episode):
        [visit_comparison] = comparison.compare_visits([visit])
        details.append(
            visits.build_correction_buttons(context, visit_comparison, include_visit_link=True)
        )
    elif episode.kind == "step":
        details.append(visits.build_visit_prompt())
    return details


def _build_episode_state(
    context: DashboardContext, episode: Episode, members: list[Episode]
) -> EpisodeState:
    index = members.index(episode)
    return EpisodeState(
        id=episode.pk,
        kind=episode.kind,
        range=(episode.start, episode.end),
        channels=episode.channels,
        versions={member.pk: member.version for member in members},
        previous_member_id=members[index - 1].pk,
        next_member_id=members[(index + 1) % len(members)].pk,
        is_snoozed=episode.status == "snoozed",
        allowed_actions=_list_applicable_actions(members) if _can_decide(context, episode) else [],
        decision_id=episode.decision_id if context.can_review else None,
    )


def _list_applicable_actions(members: list[Episode]) -> list[str]:
    """Return the actions that have an effect: accepting needs suggestions, rejecting values."""
    actions = ["keep", "snooze"]
    if any(member.suggestions for member in members):
        actions.append("accept")
    if any(member.level < Level.MISSING or member.kind == "malformed" for member in members):
        actions.append("reject")
    return actions


def _render_incident_members(episode: Episode, members: list[Episode]) -> html.Small:
    """Return links to the page of the incident's members that contains `episode`."""
    is_single_station = len({member.series.station_id for member in members}) == 1
    first_index = members.index(episode) // MAX_LISTED_MEMBERS * MAX_LISTED_MEMBERS
    member_buttons = [
        build_navigation_button(
            member.series.label if is_single_station else member.series.station.label,
            RESET_SELECTION | {"episode": member.pk},
            "chip",
            is_pressed=member == episode,
            title=member.reason,
        )
        for member in members[first_index : first_index + MAX_LISTED_MEMBERS]
    ]
    incident_reason = episode.incident.reason if episode.incident else ""
    label = html.B(
        f"A key decides all {len(members)}",
        title=f"{incident_reason} With Shift it decides this one alone; [ and ] show the others.",
    )
    return html.Small([label, *member_buttons], className="incident")


def _describe_status(context: DashboardContext, episode: Episode) -> str:
    if episode.decision:
        return describe_decision(context, episode.decision)
    if episode.cleared:
        return "The latest check no longer finds this"
    if episode.snoozed_until and episode.status == "snoozed":
        until = context.get_time_formatter().format_timestamp(episode.snoozed_until)
        return f"Snoozed until {until}"
    if not context.can_review:
        return "Deciding needs the reviewer role"
    return "" if episode.suggestions else "No suggestion to accept"
