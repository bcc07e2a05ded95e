"""Recognition of unit spellings, and conversion to the catalogue's canonical units."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.units import Unit
from analytics.core.variables import VARIABLE_CATALOGUE, Variable

_ROUNDING_DECIMALS = 10  # removes floating-point noise: 174.3 cm is exactly 1.743 m


class UnitConversion(NamedTuple):
    """The linear conversion `values * scale + offset`."""

    scale: float = 1
    offset: float = 0

    def __call__(self, values: Floats) -> Floats:
        if self == IDENTITY_CONVERSION:
            return values
        return np.round(values * self.scale + self.offset, _ROUNDING_DECIMALS)


IDENTITY_CONVERSION = UnitConversion()
_VERTICAL_DATUM_PATTERN = re.compile(  # a length with a vertical datum, as in m AOD and m ü. NHN
    r"^(c?m|ft|feet)[ .,]*(above .*|(ü\.?|über|\+|t\.o\.v\.)? ?"
    r"(a\.?o\.?d|a\.?m?\.?s\.?l|nap|nh?n|ahd|od|cd|msl|mllw|navd ?88|ngf|pnp)\.?)$"
)


def find_unit_conversion(unit: str, variable: Variable) -> UnitConversion | None:
    """Return the conversion from `unit` to the variable's canonical unit; None if incompatible.

    An empty unit, or a variable outside the catalogue, gives the identity.
    """
    if not unit or not variable.unit:
        return IDENTITY_CONVERSION
    conversions = _build_conversions(variable.canonical_unit)
    if match := re.fullmatch(r"(0\.0*1) ?(\D.*)", unit):  # as in 0.1 mm
        base = conversions.get(_normalise_unit(match[2]))
        return base and UnitConversion(base.scale * float(match[1]), base.offset)
    return conversions.get(_normalise_unit(unit))


def is_unit(text: str) -> bool:
    """Return whether `text` is a unit of any catalogue variable."""
    spelling = _normalise_unit(text)
    return any(spelling in conversions for conversions in _list_catalogue_conversions())


def is_same_unit(first: str, second: str) -> bool:
    """Return whether both texts are spellings of the same known unit."""
    first, second = _normalise_unit(first), _normalise_unit(second)
    return any(
        first in conversions and conversions[first] == conversions.get(second)
        for conversions in _list_catalogue_conversions()
    )


@cache
def _list_catalogue_conversions() -> list[dict[str, UnitConversion]]:
    canonical_units = {variable.canonical_unit for variable in VARIABLE_CATALOGUE.values()}
    return [_build_conversions(unit) for unit in canonical_units]


@cache
def _build_conversions(unit: Unit) -> dict[str, UnitConversion]:
    """Return the conversions to the canonical `unit`, by normalised spelling."""
    conversions = {
        spelling: UnitConversion(input_unit.scale, input_unit.offset)
        for input_unit in unit.input_units
        for spelling in input_unit.spellings
    }
    return conversions | {
        _normalise_unit(notation): IDENTITY_CONVERSION for notation in unit.notations
    }


def _normalise_unit(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower()
    text = _VERTICAL_DATUM_PATTERN.sub(r"\1", text)
    text = re.sub(r"degrees?|°", "deg", text).replace("\N{GREEK SMALL LETTER MU}", "u")
    text = text.replace("m3_s", "m3/s").replace("_i]", "")  # UCUM writes feet as [ft_i]
    text = re.sub(r"[\^*_[\]]", "", text).replace("\N{MINUS SIGN}", "-")
    # Negative exponents become divisions: "kg m-2" is "kg/m2".
    text = re.sub(r"[ .·]([a-z]+)-([12])$", lambda match: f"/{match[1]}{match[2].strip('1')}", text)
    return re.sub(r"/sec$", "/s", text.replace(" ", "").rstrip("."))
