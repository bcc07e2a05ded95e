"""Tests for the detection of missing-value codes such as -9999."""

import numpy as np
import pytest

NAN = np.nan


@pytest.mark.parametrize(
    ("variable", "unit", "cells", "expected"),
    [
        ("water_level", "", [7, -9999, 7.2], [7, NAN, 7.2]),
        ("water_level", "cm", [700, -9999, -999, -99], [7, NAN, NAN, -0.99]),
        ("turbidity", "", [7, -9999, 999], [7, NAN, 999]),
        ("air_pressure", "", [999.0, 9999], [999, NAN]),
        ("wind_direction", "", [999, 99, 400], [NAN, 99, 400]),
        ("discharge", "", [-980, -999, 9999, -9999], [-980, -999, 9999, NAN]),
    ],
)
def test_code_is_missing_unless_it_is_a_plausible_measurement(
    parse_cells, variable, unit, cells, expected
):
    result = parse_cells(values=cells, variable=variable, unit=unit)
    np.testing.assert_equal(result.records[0].values, expected)
    assert result.malformed_count == 0
    assert any(note.endswith(f"stands for a missing {variable}") for note in result.notes)
