"""The inputs that an administrator selects for a Wavix model, stored in the network's settings."""

from collections.abc import Sequence

import pydantic

from analytics.core.settings import WaveInput, WaveNet
from analytics.core.variables import get_variable
from stations.models import Role, Series
from stations.services import configuration, locks, permissions
from stations.services.errors import InvalidRequestError


def get_wave_inputs(series: Series) -> list[WaveInput]:
    """Return the configured inputs of `series`; an empty list if the fit selects them."""
    nets = map(WaveNet.model_validate, series.station.network.settings.get("waves", []))
    return next((net.inputs for net in nets if _is_for_series(net, series)), [])


def validate_wave_inputs(series: Series, inputs: Sequence[WaveInput]) -> WaveNet | None:
    """Return the setting for `inputs`, or None if there are none. Raise if they are invalid."""
    if not inputs:
        return None
    if get_variable(series.variable).profile != "waves":
        raise InvalidRequestError(f"{series} has no wave model.")
    existing_keys = {
        network_series.key[:2]
        for network_series in configuration.list_network_series(series.station.network)
    }
    for wave_input in inputs:
        if (wave_input.station, wave_input.variable) not in existing_keys:
            raise InvalidRequestError(
                f"The network has no {wave_input.variable} at {wave_input.station}."
            )
    try:
        return WaveNet(station=series.station.code, variable=series.variable, inputs=list(inputs))
    except pydantic.ValidationError as error:
        raise InvalidRequestError(
            f"These inputs are invalid. {error.errors()[0]['msg']}."
        ) from error


def set_wave_inputs(user: permissions.Actor, series: Series, inputs: Sequence[WaveInput]) -> None:
    """Store `inputs` and queue a refit. With no inputs, the fit selects them again."""
    network = series.station.network
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    with locks.lock_network(network):
        network.refresh_from_db()
        nets = [net for net in network.effective_settings.waves if not _is_for_series(net, series)]
        nets += filter(None, [validate_wave_inputs(series, inputs)])
        network.settings |= {"waves": [net.model_dump(mode="json", by_alias=True) for net in nets]}
        configuration.save_network(user, network)


def _is_for_series(net: WaveNet, series: Series) -> bool:
    return (net.station, net.variable) == series.key[:2]
