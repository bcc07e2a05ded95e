"""The canonical units of the catalogue's variables, and the units that convert to them."""

import math
from dataclasses import dataclass, replace

from analytics.core.durations import SECONDS_PER_DAY


@dataclass(frozen=True)
class InputUnit:
    """A unit that files may use: canonical value = value * `scale` + `offset`."""

    spellings: tuple[str, ...]  # normalised: lower case, no spaces, "m3/s" for "m³ s-1"
    scale: float = 1
    offset: float = 0


@dataclass(frozen=True)
class Unit:
    """A canonical unit. Each of its other notations defaults to `name`, and is read as input."""

    name: str
    input_units: tuple[InputUnit, ...] = ()
    symbol: str = ""  # for display
    cf_name: str = ""  # for NetCDF
    ucum_code: str = ""  # for WaterML
    is_implied: bool = False  # no other unit is in practical use, so a file need not state it

    @property
    def notations(self) -> list[str]:
        """The distinct ways in which the product writes this unit."""
        notations = (self.name, self.symbol, self.cf_name, self.ucum_code)
        return [notation for notation in dict.fromkeys(notations) if notation]

    def is_equivalent(self, spelling: str) -> bool:
        """Return whether values in the unit `spelling` equal those in this unit."""
        spellings = [notation.lower() for notation in self.notations]
        for input_unit in self.input_units:
            if (input_unit.scale, input_unit.offset) == (1, 0):
                spellings += input_unit.spellings
        return spelling.lower().replace(" ", "") in spellings


_METRES_PER_FOOT = 0.3048

NO_UNIT = Unit("")
METRE = Unit(
    "m",
    (
        InputUnit(("metre", "metres", "meter", "meters", "maod", "masl", "masd", "mnap", "mnhn")),
        InputUnit(("dm",), 0.1),
        InputUnit(("cm", "centimetre", "centimetres", "centimeter", "centimeters"), 0.01),
        InputUnit(("mm", "millimetre", "millimetres", "millimeter", "millimeters"), 0.001),
        InputUnit(("ft", "foot", "feet"), _METRES_PER_FOOT),
        InputUnit(("in", "inch", "inches"), 0.0254),
    ),
)
MILLIMETRE = Unit(
    "mm",
    (
        InputUnit(("m",), 1000),
        *(replace(length, scale=length.scale * 1000) for length in METRE.input_units),
        InputUnit(("kg/m2", "l/m2")),
    ),
)
CUBIC_METRE_PER_SECOND = Unit(
    "m3/s",
    (
        InputUnit(("m3s", "cumec", "cumecs", "cms", "cubicmeterpersecond", "cubicmetrepersecond")),
        InputUnit(("l/s",), 0.001),
        InputUnit(("m3/h",), 1 / 3600),
        InputUnit(("m3/d", "m3/day"), 1 / SECONDS_PER_DAY),
        InputUnit(("ml/d", "ml/day"), 1000 / SECONDS_PER_DAY),  # megalitres
        InputUnit(("ft3/s", "cfs", "cubicfeetpersecond"), _METRES_PER_FOOT**3),
    ),
    symbol="m³/s",
)
DEGREE_CELSIUS = Unit(
    "degC",
    (
        InputUnit(("c", "oc", "celsius")),
        InputUnit(("degf", "f", "fahrenheit", "degfahrenheit"), 5 / 9, -160 / 9),
        InputUnit(("k", "degk", "kelvin"), 1, -273.15),
    ),
    symbol="°C",
    cf_name="degree_Celsius",
    ucum_code="Cel",
)
HECTOPASCAL = Unit(
    "hPa",
    (
        InputUnit(("mbar", "mb", "millibar", "millibars", "hectopascal")),
        InputUnit(("pa",), 0.01),
        InputUnit(("kpa",), 10),
        InputUnit(("bar",), 1000),
        InputUnit(("psi",), 68.94757293168),
        InputUnit(("inhg",), 33.86389),
        InputUnit(("mmhg",), 1.333224),
    ),
)
METRE_PER_SECOND = Unit(
    "m/s",
    (
        InputUnit(("ms", "mps", "meters/second", "metres/second", "meterspersecond")),
        InputUnit(("cm/s",), 0.01),
        InputUnit(("mm/s",), 0.001),
        InputUnit(("km/h", "kph"), 1 / 3.6),
        InputUnit(("ft/s",), _METRES_PER_FOOT),
        InputUnit(("kn", "kt", "kts", "knot", "knots"), 1852 / 3600),
        InputUnit(("mph", "mi/h"), 0.44704),
    ),
)
DEGREE = Unit(
    "deg",
    (
        InputUnit(("degt", "degtrue", "graad", "grad")),
        InputUnit(("rad", "radian", "radians"), 180 / math.pi),
    ),
    symbol="°",
    cf_name="degree",
    is_implied=True,
)
SECOND = Unit("s", (InputUnit(("sec", "second", "seconds")),), is_implied=True)
MICROSIEMENS_PER_CENTIMETRE = Unit(
    "uS/cm",
    (
        InputUnit(("umho/cm",)),
        InputUnit(("ms/cm", "ds/m"), 1000),
        InputUnit(("ms/m",), 10),
        InputUnit(("s/m",), 10_000),
    ),
    symbol="µS/cm",
)
NEPHELOMETRIC_TURBIDITY_UNIT = Unit(
    "NTU",
    (InputUnit(("fnu", "ftu", "ntru", "fnru", "tef", "te/f")),),  # all are calibrated with formazin
)
MILLIGRAM_PER_LITRE = Unit(
    "mg/L",
    (InputUnit(("mgl", "ppm", "g/m3", "mgo2/l")), InputUnit(("ug/l", "ppb"), 0.001)),
)
PH_UNIT = Unit(
    "pH", (InputUnit(("phunits", "stdunits", "standardunits", "su", "1", "-")),), is_implied=True
)
PRACTICAL_SALINITY_UNIT = Unit(
    "PSU", (InputUnit(("pss", "pss-78", "pss78", "ppt", "ppth", "‰", "1", "1e-3", "0.001")),)
)
PERCENT = Unit("%", (InputUnit(("percent", "pct", "%rh", "rh%")),))
VOLT = Unit(
    "V",
    (InputUnit(("volt", "volts", "vdc")), InputUnit(("mv", "millivolt", "millivolts"), 0.001)),
)
