"""Decoding of NetCDF variables to floats, times, strings and flag meanings."""

import re

import netCDF4
import numpy as np
import pyarrow as pa

from analytics.core.arrays import TIME_DTYPE, Floats, Times
from stations.formats.errors import FormatError, quote_value
from stations.formats.parsing.numbers import MAX_MAGNITUDE
from stations.formats.parsing.units import UnitConversion

_SUPPORTED_CALENDARS = ("", "standard", "gregorian", "proleptic_gregorian")
_MAX_OFFSET_MICROSECONDS = 3e17  # nearly ten thousand years


def get_text_attribute(owner: netCDF4.Variable | netCDF4.Dataset, attribute: str) -> str:
    """Return an attribute as stripped text, or an empty string if it is absent."""
    return str(owner.getncattr(attribute)).strip() if attribute in owner.ncattrs() else ""


def is_numeric_variable(variable: netCDF4.Variable) -> bool:
    """Return whether the variable holds integers or floats."""
    return isinstance(variable.datatype, np.dtype) and variable.dtype.kind in "iuf"


def decode_numbers(variable: netCDF4.Variable, rows: slice = slice(None)) -> Floats:
    """Return the unpacked values of `rows`, with NaN for fill values.

    Values outside `valid_range` are kept, so that the quality checks assess them.
    """
    stored = np.asarray(variable[rows] if variable.ndim else variable[...])
    fill_values = [variable.get_fill_value(), variable.__dict__.get("missing_value")]
    if stored.dtype.itemsize == 1 and "_FillValue" not in variable.ncattrs():
        fill_values = fill_values[1:]  # bytes have no default fill
    is_present = np.array(~np.isnan(stored))
    for fill_value in fill_values:
        if fill_value is not None and np.asarray(fill_value).dtype.kind in "iuf":
            is_present &= ~np.isin(stored, np.asarray(fill_value).astype(stored.dtype))
    if get_text_attribute(variable, "_Unsigned").lower() == "true":
        stored = stored.view(stored.dtype.str.replace("i", "u"))
    # Parse the attributes as text, so that a float32 scale of 0.01 does not become 0.0099999998.
    unpack = UnitConversion(
        float(get_text_attribute(variable, "scale_factor") or 1),
        float(get_text_attribute(variable, "add_offset") or 0),
    )
    values = np.full(stored.shape, np.nan)
    values[is_present] = unpack(_convert_to_float64(stored[is_present]))
    return np.where(np.abs(values) > MAX_MAGNITUDE, np.nan, values)


def decode_times(variable: netCDF4.Variable, bounds: Floats | None = None) -> Times:
    """Return the times in UTC, which CF assumes if the units state no zone; NaT if invalid.

    If `bounds` is set, decode it in the units of `variable` instead of the variable's values.
    """
    units = get_text_attribute(variable, "units")
    calendar = get_text_attribute(variable, "calendar").lower()
    if calendar not in _SUPPORTED_CALENDARS:
        raise FormatError(f"the calendar {quote_value(calendar)} has no real dates")
    offsets = decode_numbers(variable) if bounds is None else bounds
    if variable.dtype == np.float32 and bounds is None:
        # Use the exact values: the shortest decimal of a float32 would round large offsets.
        offsets = np.where(np.isnan(offsets), np.nan, np.asarray(variable[...], np.float64))
    is_finite = np.isfinite(offsets)
    times = np.full(offsets.shape, np.datetime64("NaT", "us"), TIME_DTYPE)
    if not is_finite.any():
        return times
    # cftime is slow, so it converts only one reference value and the length of one unit.
    reference_offset = int(np.median(offsets[is_finite]))
    if units.startswith("nano"):  # cftime does not support nanoseconds
        offsets = offsets / 1000
        reference_offset //= 1000
        units = units.replace("nano", "micro", 1)
    try:
        reference_time, next_time = np.asarray(
            netCDF4.num2date(
                [reference_offset, reference_offset + 1], units, calendar or "standard"
            )
        )
    except (ValueError, OverflowError) as error:
        raise FormatError(f"the times cannot be read as {quote_value(units)}") from error
    unit_microseconds = np.timedelta64(next_time - reference_time, "us").astype(float)
    # Round to seconds if the unit is longer than a second, and to milliseconds otherwise.
    resolution = 1e6 if unit_microseconds > 1e6 else 1e3
    microseconds = (
        np.round((offsets - reference_offset) * unit_microseconds / resolution) * resolution
    )
    is_finite &= np.abs(microseconds) < _MAX_OFFSET_MICROSECONDS
    times[is_finite] = np.datetime64(reference_time.isoformat(), "us") + microseconds[
        is_finite
    ].astype("m8[us]")
    is_in_range = (times >= np.datetime64("1600")) & (times < np.datetime64("3000"))
    return np.where(is_in_range, times, np.datetime64("NaT", "us"))


def decode_strings(variable: netCDF4.Variable) -> np.ndarray:
    """Return a string variable or a character array as an array of strings."""
    stored = np.asarray(variable[...])
    return netCDF4.chartostring(stored) if stored.dtype == "S1" else stored.astype(str)


def decode_flag_meanings(variable: netCDF4.Variable, codes: Floats) -> np.ndarray:
    """Return the `flag_meanings` entry for each of `codes`, or else the code as text."""
    flag_values = re.findall(r"-?\d+", get_text_attribute(variable, "flag_values"))
    meanings = dict(
        zip(
            map(float, flag_values),
            get_text_attribute(variable, "flag_meanings").split(),
            strict=False,
        )
    )
    unique_codes, indices = np.unique(codes, return_inverse=True)
    texts = ["" if np.isnan(code) else meanings.get(code, f"{code:g}") for code in unique_codes]
    return np.array(texts, object)[indices]


def _convert_to_float64(stored: np.ndarray) -> Floats:
    """Convert to float64. A float32 becomes its shortest decimal: 21.58, not 21.5799999."""
    if stored.dtype.kind != "f" or stored.dtype.itemsize != 4:
        return stored.astype(np.float64)
    return pa.array(stored.astype(np.float32)).cast(pa.string()).cast(pa.float64()).to_numpy()
