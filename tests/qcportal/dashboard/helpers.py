"""Test data for the dashboard, and functions that send the requests that its page would send."""

from datetime import UTC, datetime, timedelta

from django.contrib.auth.models import User

from qcportal.dashboard.app import app
from qcportal.dashboard.callbacks import get_trigger_id
from stations.models import Episode, Membership, Series, Station

EPISODE_DEFAULTS = {
    "kind": "spike",
    "level": 4,
    "flag": 3,
    "count": 1,
    "error": 0,
    "suggestions": 0,
}


def create_member(username, network, role):
    user = User.objects.create(username=username)
    Membership.objects.create(network=network, user=user, role=role)
    return user


def create_episodes(network, station_code, count, **fields):
    """Create hourly episodes of descending severity. They have no values, so none has a chart."""
    station, _ = Station.objects.get_or_create(network=network, code=station_code)
    series, _ = Series.objects.get_or_create(station=station, variable="water_level")
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(count)]
    return Episode.objects.bulk_create(
        Episode(series=series, start=time, end=time, severity=-rank, **EPISODE_DEFAULTS | fields)
        for rank, time in enumerate(times)
    )


def post_dashboard_request(client, panel_name, url_state, **arguments):
    """Call a panel's Dash callback over HTTP, and return the response."""
    output_key, trigger = next(
        (key, callback["inputs"][0])
        for key, callback in app.callback_map.items()
        if callback["inputs"][0]["id"] == get_trigger_id(panel_name)
    )
    # Dash's key is "id.property" for one output, and "..id.property...id.property.." for several.
    outputs = [
        dict(zip(("id", "property"), name.split("."), strict=True))
        for name in output_key.strip(".").split("...")
    ]
    body = {
        "output": output_key,
        "outputs": outputs if len(outputs) > 1 else outputs[0],
        "inputs": [trigger | {"value": {"url_state": url_state, "arguments": arguments}}],
    }
    return client.post("/dashboard/_dash-update-component", body, "application/json")


def post_command(client, network_name, **command):
    """Post a command from the page of that network, and return the response."""
    body = {"url_state": {"network": network_name}, "command": command}
    return client.post("/dashboard/command", body, "application/json")


def get_store_data(response, store_id):
    return response.json()["response"][store_id]["data"]


def get_chart_state(response):
    return get_store_data(response, "chart-state")


def get_traces_by_name(response):
    traces = response.json()["response"]["chart"]["figure"]["data"]
    return {trace["name"]: trace for trace in traces}


def extract_text(response):
    """Return the texts of all components in a panel's response, joined by "|"."""

    def collect_texts(node):
        if isinstance(node, dict):
            return collect_texts(node.get("props", node).get("children"))
        if isinstance(node, list):
            return [text for child in node for text in collect_texts(child)]
        return [] if node is None else [str(node)]

    return "|".join(collect_texts(list(response.json()["response"].values())))
