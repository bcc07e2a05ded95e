"""Conversion of parsed rows to records: units, missing-value codes, time zones and depths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask, Times
from analytics.core.series import Key
from analytics.core.timeline import estimate_sampling_step
from analytics.core.variables import get_variable
from stations.formats.parsing.depths import split_by_depth
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.formats.parsing.time_basis import resolve_time_basis
from stations.formats.parsing.timestamps import TimestampKind
from stations.formats.parsing.units import IDENTITY_CONVERSION, find_unit_conversion
from stations.formats.records import ParseResult, Record, StringArray
from stations.formats.review_columns import ReviewArray

# Thresholds for concluding that a column has a longer sampling step than its table.
_MIN_VALUES_FOR_LONGER_STEP = 10
_MIN_LONGER_STEP_RATIO = 1.5


class SeriesLabel(NamedTuple):
    """The series and the source unit that a group of rows shares."""

    key: Key
    unit: str
    error: str  # why the rows with this label are rejected; empty if the label is valid


class ParsedRows(NamedTuple):
    """Parallel arrays with one element per row, before unit and time zone conversion."""

    row_numbers: Ints
    label_indices: Ints  # into `RecordBuilder.labels`
    times: Times
    timestamp_kinds: Ints  # values of `TimestampKind`
    values: Floats
    is_malformed: Mask
    depths: Floats | None = None  # in m
    flags: StringArray | None = None
    review: ReviewArray | None = None

    def select_rows(self, selection: Ints | Mask) -> ParsedRows:
        """Return the rows that `selection` indexes."""
        return ParsedRows._make(None if column is None else column[selection] for column in self)


@dataclass
class RecordBuilder:
    """Groups parsed rows into records, and reports rejected rows to `result`."""

    labels: Sequence[SeriesLabel]
    timezone: tzinfo | None  # of timestamps without an offset
    result: ParseResult
    missing_codes: Sequence[float] = ()  # defined by the format
    is_wide_table: bool = False  # rows hold other series too, so an empty cell need not be a gap
    missing_markers: tuple[str, ...] = ()  # flags that replace a value, such as "Ice"
    corrected_unit: str = ""  # set if the corrected column has a different unit

    def build_records(self, rows: ParsedRows) -> Iterator[Record]:
        """Yield a record for each series and depth that has usable rows."""
        for series_rows in self._split_by_series(rows):
            series_key = self.labels[series_rows.label_indices[0]].key
            for key, channel_rows in self._split_by_channel(series_key, series_rows):
                if record := self._build_record(key, channel_rows):
                    yield record

    def _split_by_series(self, rows: ParsedRows) -> Iterator[ParsedRows]:
        """Return each series' rows in file order, rejecting those with an invalid label."""
        labels = self.labels
        has_time = rows.timestamp_kinds != TimestampKind.UNREADABLE
        has_error = np.array([bool(label.error) for label in labels])[rows.label_indices]
        is_rejected = has_time & has_error
        causes = (labels[index].error for index in rows.label_indices[is_rejected])
        self.result.add_problems(rows.row_numbers[is_rejected], causes)

        keys = sorted({label.key for label in labels})
        index_by_key = {key: index for index, key in enumerate(keys)}
        series_by_label = np.array([index_by_key[label.key] for label in labels], np.int32)
        series_indices = series_by_label[rows.label_indices]
        series_indices[has_error | ~has_time] = len(keys)  # a last group, which is dropped
        order = np.argsort(series_indices, kind="stable")
        ends = np.cumsum(np.bincount(series_indices, minlength=len(keys)))[: len(keys)]
        return (rows.select_rows(group) for group in np.split(order, ends)[:-1] if len(group))

    def _split_by_channel(self, key: Key, rows: ParsedRows) -> Iterator[tuple[Key, ParsedRows]]:
        """Yield the key and rows of each depth, rejecting a chain's rows that have no depth."""
        if rows.depths is None or np.isnan(rows.depths).all():
            yield key, rows
            return
        channels = list(split_by_depth(key, rows.times, rows.depths, self.result))
        for channel_key, indices in channels:
            if channel_key.channel or len(channels) == 1:
                yield channel_key, rows.select_rows(indices)
            else:
                causes = ["the row has no depth"] * len(indices)
                self.result.add_problems(rows.row_numbers[indices], causes)

    def _build_record(self, key: Key, rows: ParsedRows) -> Record | None:
        """Convert the rows of one series; return None if no row is left."""
        values = self._convert_values(key, rows.values, rows.label_indices)
        review = rows.review
        if review is not None:
            published = self._convert_values(
                key, review["published"], rows.label_indices, self.corrected_unit
            )
            review["published"] = np.where(review["paired"], published, values)
        times, time_basis = resolve_time_basis(
            rows.times, rows.timestamp_kinds, rows.row_numbers, self.timezone, self.result
        )
        is_included = ~np.isnat(times)
        if self.is_wide_table:
            has_value = is_included & (np.isfinite(values) | rows.is_malformed)
            is_marked_missing = np.isnan(values) & ~np.isnan(rows.values)
            if review is not None:
                has_value |= is_included & np.isfinite(review["published"])
            if self.missing_markers and rows.flags is not None:
                is_marked_missing[~has_value] |= np.array(
                    [flag.endswith(self.missing_markers) for flag in rows.flags[~has_value]], bool
                )
            is_included &= _find_series_rows(times, has_value, is_marked_missing)
        if not is_included.any():
            return None
        units = {self.labels[index].unit for index in np.unique(rows.label_indices)}
        flags = None if rows.flags is None else rows.flags[is_included]
        return Record.from_unsorted(
            key,
            times[is_included],
            values[is_included],
            rows.is_malformed[is_included],
            time_basis,
            unit=", ".join(sorted(units - {""})),
            flags=flags if flags is not None and flags.any() else None,
            review=None if review is None else review[is_included],
        )

    def _convert_values(
        self, key: Key, source_values: Floats, label_indices: Ints, unit: str = ""
    ) -> Floats:
        """Convert to the canonical unit, with NaN for missing-value codes.

        `unit` overrides the units of the labels.
        """
        variable = get_variable(key.variable)
        values = source_values.copy()
        for index in np.unique(label_indices):
            has_label = label_indices == index
            conversion = find_unit_conversion(unit or self.labels[index].unit, variable)
            values[has_label] = (conversion or IDENTITY_CONVERSION)(values[has_label])
        is_defined_code = np.isin(source_values, self.missing_codes)
        is_inferred_code = find_missing_codes(source_values, values, variable) & ~is_defined_code
        values[is_inferred_code | is_defined_code] = np.nan
        for code in np.unique(source_values[is_inferred_code]):
            self.result.add_note(f"{code:g} stands for a missing {variable.name}")
        return values


def _find_series_rows(times: Times, has_value: Mask, is_marked_missing: Mask) -> Mask:
    """Return the rows of a wide table that belong to one column's series.

    The series may start late, end early, or have a longer sampling step than the table.
    """
    if has_value.all() or not has_value.any():
        return has_value
    has_time = ~np.isnat(times)
    series_step = estimate_sampling_step(np.unique(times[has_value]))
    table_step = estimate_sampling_step(np.unique(times[has_time]))
    has_longer_step = series_step > _MIN_LONGER_STEP_RATIO * table_step
    if has_longer_step and has_value.sum() >= _MIN_VALUES_FOR_LONGER_STEP:
        return has_value
    reported_times = times[(has_value | is_marked_missing) & has_time]
    return (times >= reported_times.min()) & (times <= reported_times.max())
