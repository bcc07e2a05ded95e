"""Tests that the panel declarations in Python agree with the URL state and the scripts."""

import re
from pathlib import Path

from django.contrib.staticfiles import finders

from qcportal.dashboard.app import app
from qcportal.dashboard.callbacks import CLIENT_NAMESPACE, PANELS
from qcportal.dashboard.url_state import UrlState, get_url_defaults


def read_script(file_name):
    return Path(finders.find(f"qcportal/dashboard/{file_name}")).read_text()


def list_object_keys(script, variable_name):
    """Return the keys of a JavaScript object literal that has one key per line."""
    literal = re.search(rf"{variable_name} = \{{\n(.*?)\n\}};", script, re.DOTALL)[1]
    return set(re.findall(r"^  (\w+)", literal, re.MULTILINE))


def test_panel_dependencies_name_existing_url_parameters():
    parameters = {field.alias or name for name, field in UrlState.model_fields.items()}
    for name, panel in PANELS.items():
        if dependencies := panel.dependencies:
            assert set(dependencies.url_parameters) <= parameters, name
            assert set(dependencies.active_when or ()) <= parameters | {"layout"}, name


def test_panels_script_supplies_every_argument_of_a_panel_with_dependencies():
    supplied = list_object_keys(read_script("panels.js"), "ARGUMENT_GETTERS") | {"request_id"}
    for name, panel in PANELS.items():
        if panel.dependencies:
            assert set(panel.arguments) <= supplied, name


def test_entry_point_defines_every_client_callback():
    defined = list_object_keys(read_script("main.js"), f"window.{CLIENT_NAMESPACE}")
    called = set(re.findall(rf"\b{CLIENT_NAMESPACE}\.(\w+)\(", app.index_fragments["scripts"]))
    assert "initPage" in called
    assert called <= defined


def test_url_defaults_parse_to_the_default_state():
    defaults = get_url_defaults()
    assert defaults["older"] == "1"
    assert UrlState.model_validate({"network": "N"} | defaults) == UrlState(network="N")
