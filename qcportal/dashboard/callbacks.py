"""Registration of the panels as Dash callbacks.

Each panel has a trigger store. When one of the panel's dependencies changes, panels.js writes the
URL state and the panel's arguments to that store, and Dash calls the panel's function.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import flask
import numpy as np
import orjson
from dash import Input, Output, callback, clientside_callback, dcc
from dash.development.base_component import Component
from pydantic import ConfigDict, ValidationError, validate_call

from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.figures.style import Figure
from qcportal.dashboard.url_state import UrlState

REQUEST_ENVIRON_KEY = "qcportal.request"  # the key of Django's request in the WSGI environment
CLIENT_NAMESPACE = "dashboard"  # the global object that main.js defines
ANY_VALUE = "*"  # in `PanelDependencies.active_when`


class ChangeKind(StrEnum):
    """A kind of server-side change that polling.js detects."""

    CHECK = auto()  # a run has progressed or stored results; throttled
    REVIEW = auto()  # a decision, visit, approval or held value
    QUEUE = auto()  # the open episodes
    SERIES = auto()  # the values or results of the series on the chart
    APPROVAL_PERIOD = auto()  # values in the days selected in the calendar


@dataclass(frozen=True)
class PanelDependencies:
    """What makes the browser request a panel again, besides a change of its arguments."""

    url_parameters: Sequence[str]
    change_kinds: Sequence[ChangeKind]
    # If set, the panel is requested only while at least one of these has the given value. A key
    # is a URL parameter, or "layout" for the layout of the series on the chart.
    active_when: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Panel:
    """A registered panel, as the browser receives it."""

    trigger_id: str
    arguments: Sequence[str]
    dependencies: PanelDependencies | None


PANELS: dict[str, Panel] = {}


def get_trigger_id(panel_name: str) -> str:
    """Return the component id of the store that triggers the panel's callback."""
    return f"{panel_name}-trigger"


def build_trigger_stores() -> list[Component]:
    """Return a trigger store for each registered panel."""
    return [dcc.Store(id=panel.trigger_id) for panel in PANELS.values()]


def register_panel[F: Callable[..., Any]](
    name: str, *outputs: Output, dependencies: PanelDependencies | None
) -> Callable[[F], F]:
    """Return a decorator that registers a function as the Dash callback of a panel.

    The function takes a `DashboardContext` and returns the values of `outputs`. Its other
    parameters are the panel's arguments: panels.js supplies them by name (`ARGUMENT_GETTERS`), and
    they are validated against their annotations. With `dependencies=None`, the panel is requested
    only by explicit calls of `requestPanel`.
    """

    def register_function(render: F) -> F:
        _, *argument_names = inspect.signature(render).parameters
        PANELS[name] = Panel(get_trigger_id(name), argument_names, dependencies)
        validating_render = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(render)

        @callback(*outputs, Input(get_trigger_id(name), "data"), prevent_initial_call=True)
        def handle_trigger(trigger: dict[str, Any]) -> Any:
            user = flask.request.environ[REQUEST_ENVIRON_KEY].user
            try:
                context = DashboardContext(user, UrlState.model_validate(trigger.get("url_state")))
                return validating_render(context, **trigger.get("arguments", {}))
            except ValidationError:
                flask.abort(400)

        return render

    return register_function


def register_client_callback(
    function_name: str, *inputs: Input, call_on_load: bool = False
) -> None:
    """Call a function of main.js's `dashboard` object with the inputs' values when they change."""
    # The braces discard the return value, because the callback has no outputs.
    script = f"(...values) => {{ {CLIENT_NAMESPACE}.{function_name}(...values) }}"
    clientside_callback(script, *inputs, prevent_initial_call=not call_on_load)


def serialize_figure(figure: Figure) -> orjson.Fragment:
    """Serialise a figure ahead of Dash.

    In a response that also holds components, Dash would visit each of its points in Python.
    """
    return orjson.Fragment(orjson.dumps(figure, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY))
