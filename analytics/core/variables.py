"""The catalogue of variables. One entry defines a variable for reading, checking and export."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple, Protocol

import numpy as np

from analytics.core import units
from analytics.core.arrays import Floats, Mask
from analytics.core.units import Unit


class Tolerance(NamedTuple):
    """An acceptable error: the larger of an absolute and a relative one."""

    absolute: float = 0  # in the canonical unit
    relative: float = 0  # fraction of the true value

    def evaluate(self, values: Floats) -> Floats:
        """Return the tolerance at each of `values`; `absolute` where a value is NaN."""
        return np.fmax(self.absolute, self.relative * np.abs(values))


class OptionalBounds(Protocol):
    """Configured limits, as in `analytics.core.settings.Bounds`, which imports this module."""

    @property
    def minimum(self) -> float | None: ...

    @property
    def maximum(self) -> float | None: ...


@dataclass(frozen=True, kw_only=True)
class Variable:
    name: str
    canonical_unit: Unit = units.NO_UNIT  # NO_UNIT only for a variable outside the catalogue
    cf_name: str = ""  # CF standard name
    minimum: float = -math.inf  # the physical limits, anywhere on Earth
    maximum: float = math.inf

    aliases: tuple[str, ...] = ()  # accepted wherever `name` is
    # Regular expressions for other names in files, in lower case without separators. Leave out
    # ambiguous names such as "temperature".
    name_patterns: tuple[str, ...] = ()
    # A regular expression for the parameter codes of exchange formats. A code matches only with a
    # compatible unit, because P may be pressure or precipitation.
    code_pattern: str = ""

    value_type: Literal["instant", "total", "direction"] = "instant"
    # Selects the band estimators; "rainfall" also selects the rainfall family.
    profile: Literal["continuous", "weather", "waves", "rainfall", "currents"] = "continuous"
    has_relative_error: bool = False  # spans orders of magnitude, so errors grow with the value
    tolerance: Tolerance = Tolerance()  # noqa: RUF009 (the smallest error worth a review)
    constant_threshold: float | None = None  # values this close to zero may not change for days
    has_datum: bool = False  # depends on the sensor's height, which a visit or a flood may change
    allows_steps: bool = False  # may really jump to a new level, as when a front passes
    has_rise_alerts: bool = False  # a rapid rise may mean a flood
    visit_tolerance: Tolerance = Tolerance(relative=0.1)  # noqa: RUF009 (immutable)

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")

    @property
    def unit(self) -> str:
        """The canonical unit's name; empty for a variable outside the catalogue."""
        return self.canonical_unit.name

    @property
    def unit_symbol(self) -> str:
        """The canonical unit, for display."""
        return self.canonical_unit.symbol or self.unit

    def get_bounds(self, limits: OptionalBounds) -> tuple[float, float]:
        """Return the minimum and maximum: those in `limits` if set, otherwise the physical ones."""
        return (
            self.minimum if limits.minimum is None else limits.minimum,
            self.maximum if limits.maximum is None else limits.maximum,
        )

    def can_stay_constant(self, values: Floats) -> Mask:
        """Mark the values that may really repeat: a dry bed, a calm, or water at freezing point."""
        return abs(values) <= (-1 if self.constant_threshold is None else self.constant_threshold)


_VARIABLES = (
    Variable(
        name="water_level",
        canonical_unit=units.METRE,
        cf_name="water_surface_height_above_reference_datum",
        minimum=-500,
        maximum=6500,
        aliases=("level", "stage", "gauge_height", "gage_height", "sea_level"),
        name_patterns=(
            "(river|water|stream|tide|tidal|lake|observedwater)(level|stage|lvl)",
            "waterheight|tideheight|watercourselevel",
            "(water|sea)surface(height|elevation)(above(?!.*(due|tidal|predict)).*)?",
            "wasserstand|pegelstand|waterstand|waterhoogte|hauteur(deau)?|niveaudeau|nivel",
        ),
        code_pattern="[whs]|sg|hg|wl|wathte|waterlevel|wasserstand",
        constant_threshold=0,
        has_datum=True,
        has_rise_alerts=True,
        visit_tolerance=Tolerance(absolute=0.02),
    ),
    Variable(
        name="discharge",
        canonical_unit=units.CUBIC_METRE_PER_SECOND,
        cf_name="water_volume_transport_in_river_channel",
        minimum=-1e5,
        maximum=4e5,
        aliases=("flow", "streamflow"),
        name_patterns=(
            "(river|water|stream|watercourse)(flow|discharge)|flowrate",
            "abfluss|durchfluss|debiet|afvoer|d[eé]bit|caudal",
        ),
        code_pattern="q|qr",
        has_relative_error=True,
        constant_threshold=0,
        has_datum=True,
        has_rise_alerts=True,
        visit_tolerance=Tolerance(absolute=0.001, relative=0.1),
    ),
    Variable(
        name="rainfall",
        canonical_unit=units.MILLIMETRE,
        cf_name="thickness_of_rainfall_amount",
        minimum=0,
        maximum=2000,
        aliases=("rain", "precipitation", "precip"),
        name_patterns=(
            "(rain|rainfall|precip|precipitation)(amount|depth|total|sum)",
            "prcp|lwethicknessofprecipitationamount",
            "niederschlag(sh[oö]e?he)?|neerslag|pluie|pr[eé]cipitations|precipitaci[oó]n|lluvia",
        ),
        code_pattern="[pn]|pp|rr|psum|precip|rain",
        value_type="total",
        profile="rainfall",
        constant_threshold=0,
        visit_tolerance=Tolerance(absolute=2, relative=0.1),
    ),
    Variable(
        name="water_temperature",
        canonical_unit=units.DEGREE_CELSIUS,
        cf_name="sea_water_temperature",
        minimum=-3,
        maximum=100,
        aliases=("water_temp", "wtmp", "sst"),
        name_patterns=(
            "(sea|seasurface|river)temp(erature)?|temp(erature)?water",
            "wassertemperatur|watertemperatuur",
        ),
        code_pattern="wt|tw|t[._]water",
        profile="weather",
        tolerance=Tolerance(absolute=0.2),
        constant_threshold=0.5,
        allows_steps=True,
        visit_tolerance=Tolerance(absolute=0.5),
    ),
    Variable(
        name="air_temperature",
        canonical_unit=units.DEGREE_CELSIUS,
        cf_name="air_temperature",
        minimum=-90,
        maximum=60,
        aliases=("air_temp", "atmp"),
        name_patterns=("temp(erature)?air|lufttemperatur|luchttemperatuur",),
        code_pattern="lt|at|ta|t[._](?:air|lucht)",
        profile="weather",
        allows_steps=True,
        visit_tolerance=Tolerance(absolute=1),
    ),
    Variable(
        name="air_pressure",
        canonical_unit=units.HECTOPASCAL,
        cf_name="air_pressure",
        minimum=300,
        maximum=1100,
        aliases=("barometric_pressure", "atmospheric_pressure"),
        name_patterns=(
            "airpressureat(mean)?sealevel|sealevelpressure|baro(pressure)?|luftdruck|luchtdruk",
        ),
        code_pattern="p|bp|ld",
        profile="weather",
        visit_tolerance=Tolerance(absolute=1),
    ),
    Variable(
        name="wind_speed",
        canonical_unit=units.METRE_PER_SECOND,
        cf_name="wind_speed",
        minimum=0,
        maximum=115,
        aliases=("wspd",),
        name_patterns=("(mean|average)windspeed|windgeschwindigkeit|windsnelheid",),
        profile="weather",
        constant_threshold=0,
        allows_steps=True,
        visit_tolerance=Tolerance(absolute=1, relative=0.1),
    ),
    Variable(
        name="wind_direction",
        canonical_unit=units.DEGREE,
        cf_name="wind_from_direction",
        minimum=0,
        maximum=360,
        aliases=("wdir",),
        name_patterns=("(mean)?winddir(ection)?|windrichtung|windrichting",),
        value_type="direction",
        profile="weather",
        allows_steps=True,
        visit_tolerance=Tolerance(absolute=20),
    ),
    Variable(
        name="wave_direction",
        canonical_unit=units.DEGREE,
        cf_name="sea_surface_wave_from_direction",
        minimum=0,
        maximum=360,
        aliases=("mwd",),
        name_patterns=("meanwavedirection",),
        value_type="direction",
        profile="waves",
        allows_steps=True,
        visit_tolerance=Tolerance(absolute=20),
    ),
    Variable(
        name="wave_height",
        canonical_unit=units.METRE,
        cf_name="sea_surface_wave_significant_height",
        minimum=0,
        maximum=25,
        aliases=("significant_wave_height", "wvht", "hm0"),
        name_patterns=("hs|hsig|significantheightofwindandswellwaves|significantegolfhoogte",),
        profile="waves",
        has_relative_error=True,
    ),
    Variable(
        name="wave_period",
        canonical_unit=units.SECOND,
        cf_name="sea_surface_wave_mean_period",
        minimum=0,
        maximum=40,
        aliases=("mean_wave_period", "apd"),
        name_patterns=(
            "tz|tm02|averagewaveperiod|seasurfacewavezeroupcrossingperiod",
            "seasurfacewavemeanperiodfromvariancespectraldensitysecondfrequencymoment",
        ),
        profile="waves",
    ),
    Variable(
        name="wave_peak_period",
        canonical_unit=units.SECOND,
        cf_name="sea_surface_wave_period_at_variance_spectral_density_maximum",
        minimum=0,
        maximum=40,
        aliases=("peak_period", "dpd"),
        name_patterns=("tp|(peak|dominant)waveperiod",),
        profile="waves",
        allows_steps=True,
    ),
    Variable(
        name="specific_conductance",
        canonical_unit=units.MICROSIEMENS_PER_CENTIMETRE,
        minimum=0,
        maximum=300_000,
        aliases=("spcond",),
        name_patterns=("specificconductivity|spcond(uctance)?",),
        has_relative_error=True,
        tolerance=Tolerance(relative=0.03),
        visit_tolerance=Tolerance(absolute=5, relative=0.05),
    ),
    Variable(
        name="eastward_current",
        canonical_unit=units.METRE_PER_SECOND,
        cf_name="eastward_sea_water_velocity",
        minimum=-12,
        maximum=12,
        aliases=("eastward_velocity",),
        profile="currents",
    ),
    Variable(
        name="northward_current",
        canonical_unit=units.METRE_PER_SECOND,
        cf_name="northward_sea_water_velocity",
        minimum=-12,
        maximum=12,
        aliases=("northward_velocity",),
        profile="currents",
    ),
)
VARIABLE_CATALOGUE = {variable.name: variable for variable in _VARIABLES}

# A series of these variables stores its unit, which may be one that the entry does not describe:
# oxygen in % saturation cannot be converted, and release 0.1.0 stored them all unconverted. An
# entry therefore applies only together with a matching unit, which also allows short names.
STATED_UNIT_VARIABLES = (
    Variable(
        name="turbidity",
        canonical_unit=units.NEPHELOMETRIC_TURBIDITY_UNIT,
        minimum=-2,  # a calibrated sensor may read slightly below zero in clear water
        maximum=50_000,
        name_patterns=("(sea)?(water)?turbidity|turb|tr(ü|ue)bung|turbidit[eé]|troebelheid",),
        tolerance=Tolerance(absolute=40, relative=0.1),
        constant_threshold=5,
    ),
    Variable(
        name="dissolved_oxygen",
        canonical_unit=units.MILLIGRAM_PER_LITRE,
        minimum=-0.5,
        maximum=60,
        name_patterns=(
            "(dissolved)?(oxygen|o2)|o?do(conc)?|sauerstoff(gehalt)?|zuurstof",
            "massconcentrationofoxygeninseawater",
        ),
        tolerance=Tolerance(absolute=0.3, relative=0.05),
        constant_threshold=0.2,
    ),
    Variable(
        name="ph",
        canonical_unit=units.PH_UNIT,
        minimum=0,
        maximum=14,
        name_patterns=("(water)?ph(value|wert)?|seawaterphreportedontotalscale",),
        tolerance=Tolerance(absolute=0.2),
    ),
    Variable(
        name="salinity",
        canonical_unit=units.PRACTICAL_SALINITY_UNIT,
        minimum=0,
        maximum=350,
        name_patterns=("(sea)?(water)?(practical)?salinity|p?sal|salzgehalt|salinit[eé]",),
        tolerance=Tolerance(absolute=0.1, relative=0.03),
        constant_threshold=0.5,
        allows_steps=True,
    ),
    Variable(
        name="groundwater_level",
        canonical_unit=units.METRE,
        minimum=-2000,
        maximum=6500,
        name_patterns=(
            "(groundwater|gw)(level|head|elevation)|gwl|watertable(level|elevation)?",
            "grundwasserstand|grondwaterstand",
        ),
        tolerance=Tolerance(absolute=0.02),
        has_datum=True,
    ),
    Variable(
        name="relative_humidity",
        canonical_unit=units.PERCENT,
        minimum=0,
        maximum=105,  # a wet sensor reads slightly above saturation
        name_patterns=("(rel(ative)?)?humidity|rh|relhum|(relative)?luftfeuchte",),
        tolerance=Tolerance(absolute=5),
        allows_steps=True,
    ),
    Variable(
        name="battery_voltage",
        canonical_unit=units.VOLT,
        minimum=0,
        maximum=60,
        name_patterns=("batt?(ery)?(v|volts?|voltage)?|vbatt?|batteriespannung",),
        tolerance=Tolerance(absolute=0.5),
        allows_steps=True,
    ),
)


def get_variable(name: str, stated_unit: str = "") -> Variable:
    """Return the entry with this name, CF name or alias; otherwise a default continuous one.

    One of `STATED_UNIT_VARIABLES` is returned only if `stated_unit` is equivalent to its unit, and
    then carries `name` and `stated_unit`.
    """
    name = name.strip()
    if variable := _index_variables_by_spelling().get(re.sub(r"[\s_-]+", "_", name.lower())):
        return variable
    variable = find_stated_unit_variable(name) if stated_unit else None
    if variable and variable.canonical_unit.is_equivalent(stated_unit):
        return replace(variable, name=name, canonical_unit=Unit(stated_unit))
    return Variable(name=name)


def find_stated_unit_variable(name: str) -> Variable | None:
    """Return the one of `STATED_UNIT_VARIABLES` that `name` denotes, whatever the unit."""
    spelling = re.sub(r"[\W_]+", "", name.lower())
    for variable in STATED_UNIT_VARIABLES:
        if re.fullmatch("|".join(variable.name_patterns), spelling):
            return variable
    return None


def is_tunable_variable(name: str) -> bool:
    """Return whether a single-channel series of this variable has tunable hyperparameters."""
    return get_variable(name).profile == "weather"


def get_unit(name: str) -> Unit:
    """Return the catalogue's canonical unit called `name`; otherwise one with only that name."""
    for variable in VARIABLE_CATALOGUE.values():
        if variable.unit == name:
            return variable.canonical_unit
    return Unit(name)


@cache
def _index_variables_by_spelling() -> dict[str, Variable]:
    return {
        spelling: variable
        for variable in VARIABLE_CATALOGUE.values()
        for spelling in (variable.name, variable.cf_name, *variable.aliases)
        if spelling
    }
