"""Tests for conversion to canonical units."""

import numpy as np
import pytest

from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats.parsing.units import IDENTITY_CONVERSION, find_unit_conversion


@pytest.mark.parametrize(
    ("variable", "units", "value", "expected"),
    [
        ("water_level", ["ft", "Feet"], 10, 3.048),
        ("water_level", ["m", "m AOD"], 1234.5678, 1234.5678),
        ("rainfall", ["in", "inches"], 0.1, 2.54),
        ("rainfall", ["kg m-2"], 3.2, 3.2),
        ("discharge", ["cfs", "ft3/s", "ft^3/sec"], 1000, 28.316846592),
        ("discharge", ["m³/s", "m3 s-1", "m³ s⁻¹"], 5, 5),
        ("air_temperature", ["°F", "deg F", "degrees_Fahrenheit"], 212, 100),
        ("air_temperature", ["K"], 273.25, 0.1),
        ("air_pressure", ["kPa"], 101.32, 1013.2),
        ("wind_speed", ["knots"], 36, 18.52),
        ("eastward_current", ["cm s-1"], -12.3, -0.123),
        ("specific_conductance", ["µS/cm"], 410, 410),
        ("specific_conductance", ["mS/cm"], 0.41, 410),
    ],
)
def test_units_convert_without_rounding_noise(variable, units, value, expected):
    for unit in units:
        assert (
            find_unit_conversion(unit, VARIABLE_CATALOGUE[variable])(np.array([value])) == expected
        )


def test_canonical_units_convert_by_identity():
    assert {
        find_unit_conversion(variable.unit, variable) for variable in VARIABLE_CATALOGUE.values()
    } == {IDENTITY_CONVERSION}


def test_incompatible_unit_has_no_conversion():
    assert find_unit_conversion("cm", VARIABLE_CATALOGUE["discharge"]) is None
