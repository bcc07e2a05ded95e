"""Variables whose series store their unit: recognition, conversion and what stays unconverted."""

import numpy as np
import pytest

from analytics.core.variables import STATED_UNIT_VARIABLES, find_stated_unit_variable, get_variable
from stations.formats.stated_units import convert_stated_units


def convert_and_summarise(result, stored_units=None):
    convert_stated_units([result], stored_units or {})
    return {record.key.variable: (record.values[0], record.unit) for record in result.records}


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("Turbidity (FNU)", 3, {"turbidity": (3, "NTU")}),
        ("ODO mg/L", 8.5, {"dissolved_oxygen": (8.5, "mg/L")}),
        ("DO (µg/l)", 8500, {"dissolved_oxygen": (8.5, "mg/L")}),
        ("pH", 7.1, {"ph": (7.1, "pH")}),
        ("Sal psu", 31, {"salinity": (31, "PSU")}),
        ("Groundwater level (cm)", 250, {"groundwater_level": (2.5, "m")}),
        ("RH (%)", 99.9, {"relative_humidity": (99.9, "%")}),
        ("BattV (mV)", 12600, {"battery_voltage": (12.6, "V")}),
        ("dissolved_oxygen (%)", 95, {"dissolved_oxygen": (95, "%")}),
        ("pH (mV)", -20, {"pH": (-20, "mV")}),
    ],
)
def test_column_is_converted_only_from_a_known_unit(parse_content, column, value, expected):
    result = parse_content(f"station,date,{column}\nA,2024-01-13,{value}")
    assert convert_and_summarise(result) == expected


@pytest.mark.parametrize(("value", "unit"), [(12.6, "V"), (12600, "")])
def test_canonical_unit_is_assumed_only_for_possible_values(parse_content, value, unit):
    result = parse_content(f"station,variable,date,value\nA,battery_voltage,2024-01-13,{value}")
    assert convert_and_summarise(result) == {"battery_voltage": (value, unit)}


def test_two_columns_of_one_variable_are_not_merged(parse_content):
    result = parse_content("station,date,Turb (NTU),Turbidity (FNU)\nA,2024-01-13,1,2")
    assert convert_and_summarise(result) == {"Turb": (1, "NTU"), "Turbidity": (2, "FNU")}


@pytest.mark.parametrize("name", ["BattV", "battery_voltage"])
def test_stored_series_keeps_its_name_and_unit(parse_content, name):
    result = parse_content(f"station,date,{name} (mV)\nA,2024-01-13,12600")
    assert convert_and_summarise(result, {("A", name): "mV"}) == {name: (12600, "mV")}


def test_entry_applies_only_with_an_equivalent_unit():
    variable = get_variable("Turbidity", "FNU")
    assert (variable.name, variable.unit, variable.tolerance.absolute) == ("Turbidity", "FNU", 40)
    assert get_variable("battery_voltage", "mV").maximum == np.inf
    assert get_variable("dissolved_oxygen").maximum == np.inf
    for entry in STATED_UNIT_VARIABLES:
        assert find_stated_unit_variable(entry.name) is entry
