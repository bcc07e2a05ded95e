"""Dash components that several panels use. Their text is never parsed as HTML.

Buttons have no Dash callbacks: controls.js handles them according to their `data-*` attributes.
`**attributes` are passed on to the HTML element.
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from dash import dcc, html
from pydantic import BaseModel

from analytics.core.assessment import Level
from qcportal.dashboard.figures.style import LEVEL_DESCRIPTIONS, Figure
from qcportal.dashboard.url_state import UrlChanges
from stations.services.errors import InvalidRequestError, PeriodLockedError

MAX_DISPLAYED_PROBABILITY = 0.99  # so that rounding never claims certainty
GRAPH_CONFIG: Any = {
    "displayModeBar": False,
    "showSendToCloud": False,
    "showTips": False,
    "showAxisRangeEntryBoxes": False,
    "doubleClick": "autosize",
}


class EditorLink(BaseModel):
    """A URL change, and the `EditForm` fields with which editor.js then opens the editor."""

    url_changes: UrlChanges
    fields: dict[str, Any]


def build_data_attributes(**values: Any) -> dict[str, Any]:
    """Return HTML attributes: `queue_item=7` becomes `data-queue-item`. None is omitted."""
    return {
        f"data-{name.replace('_', '-')}": value
        for name, value in values.items()
        if value is not None
    }


def build_navigation_button(
    children: Any,
    url_changes: UrlChanges,
    css_class: str,
    *,
    is_pressed: bool | None = None,
    shortcut: str | None = None,
    **attributes: Any,
) -> html.Button:
    """Return a button that applies `url_changes`.

    `shortcut` is a key name; an upper-case letter means that letter with Shift. It is appended to
    the tooltip.
    """
    changes_json = json.dumps(url_changes, default=lambda time: time.isoformat())
    attributes |= build_data_attributes(navigate=changes_json, shortcut=shortcut)
    if is_pressed is not None:
        attributes["aria-pressed"] = json.dumps(is_pressed)
    if shortcut:
        key_label = f"Shift {shortcut}" if shortcut.isupper() else shortcut.capitalize()
        attributes["title"] = f"{attributes.get('title', children)} ({key_label})"
    return html.Button(children, className=css_class, **attributes)


def build_toggle_button(
    label: str,
    parameter: str,
    is_on: bool,
    *,
    shortcut: str,
    title: str,
    other_changes: UrlChanges | None = None,
) -> html.Button:
    """Return a switch for a boolean URL parameter whose current value is `is_on`."""
    url_changes = {parameter: int(not is_on), **(other_changes or {})}
    return build_navigation_button(
        label, url_changes, "switch", is_pressed=is_on, shortcut=shortcut, title=title
    )


def build_action_button(
    children: Any, action: str, css_class: str, *, shortcut: str | None = None, **attributes: Any
) -> html.Button:
    """Return a button that runs the client-side `action` (`ACTION_HANDLERS` in controls.js)."""
    attributes |= build_data_attributes(action=action, shortcut=shortcut)
    return html.Button(children, className=css_class, **attributes)


def build_editor_button(
    children: Any, link: EditorLink, css_class: str, *, shortcut: str | None = None
) -> html.Button:
    """Return a button that follows `link` and opens the editor."""
    attributes = build_data_attributes(editor_link=link.model_dump_json(), shortcut=shortcut)
    return html.Button(children, className=css_class, **attributes)


def build_command_button(label: str, command: dict[str, Any], *, title: str) -> html.Button:
    """Return a button that posts `command`, the fields of a class in commands.py, at once."""
    attributes = build_data_attributes(command=json.dumps(command))
    return html.Button(label, className="link", title=title, **attributes)


def build_confirm_button(
    children: Any,
    command: dict[str, Any],
    *,
    dialog_title: str,
    message: str,
    css_class: str = "link",
    shortcut: str | None = None,
    required_field: Literal["reason", "time"] | None = None,
    **attributes: Any,
) -> html.Button:
    """Return a button that posts `command` after a dialog, which adds a comment or a time to it."""
    dialog = {
        "command": command,
        "title": dialog_title,
        "message": message,
        "required_field": required_field,
    }
    attributes |= build_data_attributes(confirm=json.dumps(dialog, default=str), shortcut=shortcut)
    return html.Button(children, className=css_class, **attributes)


def build_select(
    parameter: str, title: str, labels_by_value: dict[Any, str], **attributes: Any
) -> html.Select:
    """Return a select for a URL parameter. The page's scripts keep the two in sync."""
    options = [html.Option(label, value=str(value)) for value, label in labels_by_value.items()]
    attributes |= build_data_attributes(url_parameter=parameter)
    return html.Select(options, name=parameter, title=title, **attributes)


def paginate_rows(requested_page: int, row_count: int, page_size: int) -> tuple[int, slice]:
    """Return the existing page nearest to `requested_page` (from 1), and the slice of its rows."""
    page = min(requested_page, max(1, math.ceil(row_count / page_size)))
    return page, slice((page - 1) * page_size, min(page * page_size, row_count))


def build_pagination(
    page: int,
    row_count: int,
    page_size: int,
    *,
    parameter: str = "older",
    other_changes: UrlChanges | None = None,
) -> html.Div:
    """Return previous and next buttons that set the URL `parameter`; hidden for a single page."""
    page_count = math.ceil(row_count / page_size)

    def build_page_button(label: str, title: str, target: int, is_disabled: bool) -> html.Button:
        url_changes = {**(other_changes or {}), parameter: target}
        return build_navigation_button(
            label, url_changes, "step-button", title=title, disabled=is_disabled
        )

    return html.Div(
        [
            build_page_button("←", "Previous page", page - 1, is_disabled=page == 1),
            html.Span(f"{page:,} / {page_count:,}"),
            build_page_button("→", "Next page", page + 1, is_disabled=page == page_count),
        ],
        className="pager",
        hidden=page_count < 2,
    )


def build_html_table(
    headers: Sequence[Any], rows: Iterable[Sequence[Any]], css_class: str = "data-table"
) -> html.Table:
    """Return a table. A cell is either an `html.Td` or the content of one."""
    body_rows = [
        html.Tr([cell if isinstance(cell, html.Td) else html.Td(cell) for cell in row])
        for row in rows
    ]
    header_row = html.Tr([html.Th(header) for header in headers])
    return html.Table([html.Thead(header_row), html.Tbody(body_rows)], className=css_class)


def build_list_view(toolbar_items: Any, body: Any) -> list[Any]:
    """Return a toolbar above a scrolling body."""
    return [html.Div(toolbar_items, className="toolbar"), html.Div(body, className="rows")]


def build_graph_component(component_id: str, figure: Figure) -> html.Div:
    """Return a Plotly graph that fills its container."""
    graph = dcc.Graph(id=component_id, figure=figure, config=GRAPH_CONFIG, responsive=True)
    return html.Div(graph, className="plot")


def build_fraction_bar(children: Any, fraction: float, **attributes: Any) -> html.Div:
    """Return `children` above a bar that is filled to `fraction`, 0 to 1."""
    style = {"--fraction": f"{fraction:.1%}"}
    return html.Div(children, className="fraction-bar", style=style, **attributes)


def build_level_badge(level: int | None, has_gaps: bool = False) -> html.Span:
    """Return a badge with the level's number and colour, and with a ring if `has_gaps`."""
    level = level or (Level.MISSING.value if has_gaps else 0)
    return html.Span(
        level or "",
        className=f"badge level-{level}" + (" has-gaps" if has_gaps else ""),
        title=f"Level {level}: {LEVEL_DESCRIPTIONS[level]}" if level else "Nothing open",
    )


def build_empty_state(title: str, advice: Any) -> html.Div:
    """Return a placeholder that says why there is no content and what to do next."""
    return html.Div([html.Strong(title), html.P(advice)], className="empty-state")


def format_request_error(error: InvalidRequestError) -> str:
    """Return the error's message, with a pointer to the calendar if the period is locked."""
    if isinstance(error, PeriodLockedError):
        return f"{error} See the station's Calendar."
    return str(error)


def format_probability(probability: float) -> str:
    """Return a whole percentage, at most 99%."""
    return f"{min(probability, MAX_DISPLAYED_PROBABILITY):.0%}"


def capitalise_first(text: str) -> str:
    """Upper-case the first character and, unlike `str.capitalize`, keep the rest unchanged."""
    return text[:1].upper() + text[1:]
