"""The constants that the page's JavaScript shares with the server; config.js reads them."""

from dataclasses import asdict
from typing import Any

from django.urls import reverse

from qcportal.dashboard.callbacks import ANY_VALUE, PANELS, ChangeKind
from qcportal.dashboard.url_state import (
    RESET_SELECTION,
    RESET_ZOOM,
    SELECTION_PARAMETERS,
    get_url_defaults,
)


def build_client_config() -> dict[str, Any]:
    """Return the JSON-serialisable configuration. The panels must have been registered."""
    return {
        "panels": {name: asdict(panel) for name, panel in PANELS.items()},
        "change_kinds": list(ChangeKind),
        "any_value": ANY_VALUE,
        "command_url": reverse("dashboard-command"),
        "url_defaults": get_url_defaults(),
        "selection_parameters": SELECTION_PARAMETERS,
        "reset_selection": RESET_SELECTION,
        "reset_zoom": RESET_ZOOM,
    }
