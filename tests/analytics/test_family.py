"""Tests of the family registry and of the assignment of series to families."""

import pytest

from analytics.core.series import Key
from analytics.core.settings import Settings
from analytics.family import FamilyName, FitContext, get_family_name
from analytics.family_registry import FAMILIES
from analytics.pipeline import assess_window, fit_model
from tests.analytics.helpers import build_series


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (Key("A", "water_level"), FamilyName.CONTINUOUS),
        (Key("A", "turbidity"), FamilyName.CONTINUOUS),
        (Key("A", "water_temperature", "5 m"), FamilyName.CONTINUOUS),
        (Key("A", "eastward_current"), FamilyName.CONTINUOUS),
        (Key("A", "rainfall"), FamilyName.RAINFALL),
        (Key("A", "eastward_current", "1,2"), FamilyName.CURRENTS),
        (Key("A", "gdop", "1,2"), FamilyName.CURRENTS),
    ],
)
def test_family_follows_from_variable_and_channel(key, expected):
    assert get_family_name(key) is expected


@pytest.mark.parametrize("name", FamilyName)
def test_every_family_fits_empty_history_without_progress_or_diagnostics(name):
    progress_calls = []
    context = FitContext(Settings(), progress=lambda *call: progress_calls.append(call))
    assert FAMILIES[name].fit([], context).diagnostics == []
    assert progress_calls == []


def test_rain_gauge_unknown_to_model_gets_limit_checks():
    model = fit_model([build_series([1.0, 1.1, 1.2])])
    gauge = build_series([0, 1.5, 9999, 0], "rainfall")
    assert assess_window(model, [gauge])[gauge.key].flag.tolist() == [2, 2, 4, 2]
