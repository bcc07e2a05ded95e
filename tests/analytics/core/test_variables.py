"""The variable catalogue: lookups, and that one new entry is all that a new variable needs."""

import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd

from analytics.core.variables import get_unit, get_variable
from stations.formats.writers import WRITERS

# Modules index the catalogue when they are imported, so the entry is added in a new process.
RUN_WITH_NEW_VARIABLE = """
import sys
from pathlib import Path

from analytics.core.units import InputUnit, Unit
from analytics.core.variables import VARIABLE_CATALOGUE, Variable

VARIABLE_CATALOGUE["nitrate"] = Variable(
    name="nitrate",
    canonical_unit=Unit(
        "mg/l", (InputUnit(("ug/l",), 0.001),), cf_name="mg l-1", ucum_code="mg/L"
    ),
    minimum=0,
    maximum=500,
    name_patterns=("no3",),
)

from qcportal.cli.app import app

directory = Path(sys.argv[1])

def run_command(command, source, target):
    arguments = [command, str(directory / source), "--out", str(directory / target)]
    assert not app(arguments, standalone_mode=False), arguments

run_command("check", "input.csv", "checked.csv")
for extension in sys.argv[2:]:
    run_command("read", "input.csv", f"export.{extension}")
    if extension != "json":  # the only export that has no reader
        run_command("read", f"export.{extension}", f"reread-{extension}.csv")
"""


def test_get_variable_accepts_names_aliases_and_cf_names():
    for spelling in ("Wind speed", "WSPD", " wind-speed "):
        assert get_variable(spelling).name == "wind_speed"
    assert get_variable("sea_water_temperature").name == "water_temperature"


def test_names_outside_the_catalogue_get_defaults():
    variable = get_variable(" Turbidity ")
    assert (variable.name, variable.unit, variable.profile) == ("Turbidity", "", "continuous")
    assert get_unit("NTU").notations == ["NTU"]


def test_new_variable_with_new_unit_is_read_checked_and_exported(tmp_path):
    micrograms = [1200, 1250, 1300, 900_000, 1350, 1400]
    rows = [f"A,2024-01-01T{hour:02}:00Z,{value}" for hour, value in enumerate(micrograms)]
    (tmp_path / "input.csv").write_text("\n".join(["station,time,NO3 (µg/l)", *rows]), "utf-8")

    command = [sys.executable, "-c", RUN_WITH_NEW_VARIABLE, tmp_path, *WRITERS]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])

    checked = pd.read_csv(tmp_path / "checked.csv")
    assert set(checked["variable"]) == {"nitrate"}
    assert checked["kind"][3] == "limit"
    for extension in WRITERS.keys() - {"json"}:
        reread = pd.read_csv(tmp_path / f"reread-{extension}.csv")
        assert set(reread["variable"]) == {"nitrate"}
        np.testing.assert_allclose(reread["value"], np.array(micrograms) / 1000)
    assert "nitrate" in (tmp_path / "export.json").read_text()
    assert 'code="mg/L"' in (tmp_path / "export.xml").read_text()
    with netCDF4.Dataset(tmp_path / "export.nc") as dataset:
        assert dataset["nitrate"].units == "mg l-1"
