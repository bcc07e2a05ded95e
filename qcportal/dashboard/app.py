"""The Dash app, and the layout that combines all panels."""

from typing import Any

from dash import Dash, Input, html
from django.conf import settings

from qcportal.dashboard.callbacks import (
    build_trigger_stores,
    get_trigger_id,
    register_client_callback,
)
from qcportal.dashboard.chart.decision_bar import build_decision_bar_layout
from qcportal.dashboard.chart.panel import build_chart_layout
from qcportal.dashboard.map.links import build_link_layer
from qcportal.dashboard.map.panel import build_map_layout
from qcportal.dashboard.map.stations import build_stations_layout
from qcportal.dashboard.map.time_slices import build_time_slice_layout
from qcportal.dashboard.panels.bulk_accept import build_bulk_accept_layout
from qcportal.dashboard.panels.filters import build_filters_layout
from qcportal.dashboard.panels.internal_waves import build_waves_layout
from qcportal.dashboard.panels.neighbours import build_neighbours_layout
from qcportal.dashboard.panels.queue import build_queue_layout
from qcportal.dashboard.panels.status_bar import build_status_bar_layout
from qcportal.dashboard.panels.tabs import build_screen_layout
from qcportal.dashboard.screens.approval import build_approval_layout

URL_PREFIX = "/dashboard/"


class EmbeddedDash(Dash):
    """A Dash app whose page is rendered by a Django template."""

    index_fragments: dict[str, Any]  # HTML by name: `css`, `app_entry`, `config`, `scripts`, ...

    def interpolate_index(self, **fragments: Any) -> str:  # type: ignore[override]
        """Save the fragments of Dash's index page for the template."""
        self.index_fragments = fragments
        return super().interpolate_index(**fragments)


def build_app_layout() -> html.Div:
    """Return the empty containers of all panels; callbacks fill them."""
    chart_column = [build_chart_layout(), build_decision_bar_layout()]
    map_column = [
        build_map_layout(build_link_layer()),
        build_time_slice_layout(),
        build_stations_layout(),
        build_waves_layout(),
        build_neighbours_layout(),
    ]
    review_screen = [
        build_queue_layout(build_filters_layout()),
        html.Section(chart_column, className="chart-column"),
        html.Aside(map_column, className="map-column"),
    ]
    return html.Div(
        [
            build_status_bar_layout(),
            html.Main(review_screen),
            build_screen_layout(),
            build_approval_layout(),
            build_bulk_accept_layout(),
            *build_trigger_stores(),
        ],
        className="panels",
    )


# An id never changes, so this runs exactly once, after the layout has been rendered.
register_client_callback("initPage", Input(get_trigger_id("chart"), "id"), call_on_load=True)

app = EmbeddedDash(
    __name__,
    url_base_pathname=URL_PREFIX,
    include_assets_files=False,
    update_title=None,
    csrf_token_name=settings.CSRF_COOKIE_NAME,
    use_async=False,
)
app.server.secret_key = settings.SECRET_KEY
app.server.config["PROPAGATE_EXCEPTIONS"] = True  # Django logs them and sends the error response
app.layout = build_app_layout
# Dash finishes its set-up in the first request, which must not race with a second one. This
# request also fills `index_fragments`.
app.server.test_client().get(URL_PREFIX)
