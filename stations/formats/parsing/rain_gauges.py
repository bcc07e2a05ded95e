"""Conversion of tipping-bucket logs and cumulative gauge readings to rainfall totals."""

from dataclasses import replace

import numpy as np

from analytics.core.variables import VARIABLE_CATALOGUE
from analytics.rainfall.preprocessing import accumulation, counters
from stations.formats.errors import FormatError, quote_value
from stations.formats.parsing.column_names import split_bracketed_suffix
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.records import ParseResult, Record, TimeBasis

_RAINFALL = VARIABLE_CATALOGUE["rainfall"]
CUMULATIVE_RAINFALL = "cumulative_rainfall"
_RAINFALL_TIPS = "rainfall_tips"


def convert_to_rainfall(record: Record, result: ParseResult) -> Record:
    """Convert a record of tips or cumulative rainfall. Return any other record unchanged."""
    name, suffix_unit = split_bracketed_suffix(record.key.variable)
    name = "_".join(name.lower().split())
    if name not in (CUMULATIVE_RAINFALL, _RAINFALL_TIPS):
        return record
    station = record.key.station
    unit = record.unit or suffix_unit
    key = record.key._replace(variable=_RAINFALL.name)
    if (to_millimetres := find_unit_conversion(unit, _RAINFALL)) is None:
        raise FormatError(
            f"{result.file_name}: {quote_value(unit)} is not a known unit of {name}, such as mm"
        )
    if record.review is not None:
        raise FormatError(
            f"{result.file_name}: import {name} without --reviewed, or else as rainfall"
        )
    if any(other.key == key for other in result.records):
        raise FormatError(f"{result.file_name}: {station} has both rainfall and {name}; keep one")

    if name == _RAINFALL_TIPS:
        if record.time_basis is TimeBasis.DATE:
            raise FormatError(f"{result.file_name}: the tips of {station} need a time of day")
        times, values = counters.convert_tips_to_totals(record.times, to_millimetres(record.values))
        result.add_note(f"the tips of {station} are added up by the hour")
        return Record(key, times, values, np.isnan(values), record.time_basis, unit)

    series = record.to_series()
    counter_values = np.where(series.is_malformed, np.nan, to_millimetres(series.values))
    values, reset_times = counters.convert_counter_to_totals(series.times, counter_values)
    result.add_note(
        f"the cumulative rainfall of {station} is read as the rise since the last reading"
    )
    for time in np.datetime_as_string(reset_times, "m"):
        result.add_note(f"the gauge of {station} was reset at {time}")
    is_accumulated = accumulation.find_accumulated_readings(
        replace(series, values=counter_values), values
    )
    if is_accumulated.any():
        result.add_note(
            f"the rise of {station} across missing readings is kept on the next reading, "
            "which is marked malformed until it is shared out"
        )
    return Record(
        key, series.times, values, series.is_malformed | is_accumulated, record.time_basis, unit
    )
