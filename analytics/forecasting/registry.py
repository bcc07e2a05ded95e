"""The band estimators by name, and the ones that each variable profile uses."""

from importlib import import_module
from typing import cast

from analytics.core.series import Key
from analytics.core.variables import get_variable
from analytics.forecasting.base import BandEstimator

# Imported lazily, so that only a process that fits or predicts imports torch.
ESTIMATOR_MODULES = {
    "horizontal": "analytics.forecasting.temporal.horizontal",
    "longitudinal": "analytics.forecasting.temporal.longitudinal",
    "statistical": "analytics.forecasting.temporal.statistical",
    "transformer": "analytics.forecasting.transformer.estimator",
    "wavix": "analytics.forecasting.wavix.estimator",
}

ESTIMATORS_BY_PROFILE = {
    "continuous": ("horizontal", "longitudinal", "statistical"),
    "weather": ("transformer", "longitudinal", "statistical"),
    "waves": ("wavix", "longitudinal", "statistical"),
}


def list_estimator_names(key: Key) -> tuple[str, ...]:
    """Return the names of the estimators for the series `key`; empty if its profile has none."""
    return ESTIMATORS_BY_PROFILE.get(get_variable(key.variable).profile, ())


def load_estimator(name: str) -> BandEstimator:
    """Import and return the Python module of the estimator `name`."""
    return cast(BandEstimator, import_module(ESTIMATOR_MODULES[name]))
