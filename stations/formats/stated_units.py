"""Conversion of the records of `STATED_UNIT_VARIABLES` to their catalogue names and units.

It follows parsing, because it depends on what is stored: a series keeps its name and its unit.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Floats
from analytics.core.series import Key
from analytics.core.variables import Variable, find_stated_unit_variable
from stations.formats.parsing.column_names import split_bracketed_suffix
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.records import ParseResult, Record

type StoredUnits = Mapping[tuple[str, str], str]  # by station code and variable


def convert_stated_units(results: Sequence[ParseResult], stored_units: StoredUnits) -> None:
    """Replace the convertible records of `results`, and note each change.

    A record stays as it is if its series is in `stored_units` with another name or unit than the
    catalogue's, or if converting it would merge it with a different series.
    """
    converted_by_result = [
        [_convert_record(record, stored_units) for record in result.records] for result in results
    ]
    unconverted_keys = {
        record.key
        for result, converted_records in zip(results, converted_by_result, strict=True)
        for record, converted in zip(result.records, converted_records, strict=True)
        if converted is None
    }
    for result, converted_records in zip(results, converted_by_result, strict=True):
        key_counts = Counter(converted.key for converted in converted_records if converted)
        for index, converted in enumerate(converted_records):
            if not converted or converted.key in unconverted_keys:
                continue
            record = result.records[index]
            if key_counts[converted.key] == 1 or converted.key == record.key:
                result.records[index] = converted
                _note_conversion(result, record, converted)


def _convert_record(record: Record, stored_units: StoredUnits) -> Record | None:
    """Return `record` with its catalogue name and canonical unit; None if it must keep its own."""
    name, suffix_unit = split_bracketed_suffix(record.key.variable)
    if not (variable := find_stated_unit_variable(name)):
        return None
    key = Key(record.key.station, variable.name, record.key.channel)
    has_own_series = record.key != key and record.key[:2] in stored_units
    if has_own_series or stored_units.get(key[:2], variable.unit) != variable.unit:
        return None
    if suffix_unit and not find_unit_conversion(suffix_unit, variable):
        return None  # the suffix names a sensor, as in "Turbidity (upstream)"
    unit = record.unit or suffix_unit
    conversion = find_unit_conversion(unit, variable)
    if conversion is None or not (unit or _is_canonical_unit_implied(record, variable)):
        return None

    def convert_values(values: Floats) -> Floats:
        converted = conversion(values)
        return np.where(find_missing_codes(values, converted, variable), np.nan, converted)

    review = record.review
    if review is not None:
        review = review.copy()
        review["published"] = convert_values(review["published"])
    values = convert_values(record.values)
    return replace(record, key=key, values=values, unit=variable.unit, review=review)


def _is_canonical_unit_implied(record: Record, variable: Variable) -> bool:
    """Return whether a record without a unit has the canonical name and mostly possible values."""
    is_impossible = (record.values < variable.minimum) | (record.values > variable.maximum)
    is_named = record.key.variable == variable.name or variable.canonical_unit.is_implied
    return is_named and 2 * int(is_impossible.sum()) <= int(np.isfinite(record.values).sum())


def _note_conversion(result: ParseResult, record: Record, converted: Record) -> None:
    source_name, name, unit = record.key.variable, converted.key.variable, converted.unit
    if source_name != name or record.unit not in ("", unit):
        source = f"{source_name} in {record.unit}" if record.unit else source_name
        result.add_note(f"{source} is read as {name} in {unit}")
    elif not record.unit:
        result.add_note(f"no unit is given for {name}, so it is taken to be {unit}")
