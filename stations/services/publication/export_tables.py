"""Arrow tables for downloads: published or raw values, optionally aggregated by period."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import partial
from typing import NotRequired, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core import aggregation
from analytics.core.arrays import Ints, Mask, Times
from analytics.core.assessment import Flag
from analytics.core.channels import PROVIDER_FLAG
from analytics.core.series import Series as AnalyticsSeries
from analytics.family import FamilyName, get_family_name
from stations.formats import review_columns
from stations.formats.export import result_tables
from stations.formats.export.arrow_utils import attach_series_metadata
from stations.formats.records import TimeBasis
from stations.models import Series, SeriesLayout
from stations.models.series import IS_ANCILLARY
from stations.services import permissions
from stations.services.approval import calendar
from stations.services.errors import InvalidRequestError
from stations.services.publication import approved_rows, change_feed, channels, published_series
from stations.services.publication.replay import Origin
from stations.storage import arrow_codec, column_ops, raw_values
from stations.storage.arrow_codec import OutputRows, RawRows, Strings, ValueRows
from stations.storage.column_ops import IndexRows
from stations.storage.selection import SeriesSelection

_ORIGIN_LABELS = pa.array([origin.label for origin in Origin])
# Covers a UTC offset, a day, and enough rows to estimate the sampling step.
_AGGREGATION_MARGIN = timedelta(days=3)
_MAX_MONTH_LENGTH = timedelta(days=31)


@final
class _RawOutputRows(RawRows, ValueRows):
    """The rows of a raw download. `value` is initially the same as `values`."""

    approved: Mask


class _AggregationRows(ValueRows):
    """The input of an aggregation."""

    approved: Mask
    failed: Mask  # the value is excluded from the aggregate
    qualifier: NotRequired[Strings]


@dataclass(frozen=True)
class ExportOptions:
    """The rows and columns of a download."""

    selection: SeriesSelection
    include_bands: bool = False
    raw_only: bool = False  # as imported, without decisions or assessments
    approved_only: bool = False  # only rows in an approved period
    aggregation_period: aggregation.AggregationPeriod | None = None
    date_range: tuple[date, date] | None = None  # replaces the start and end of `selection`

    def resolve_date_range(self, series: Series) -> ExportOptions:
        """Apply `date_range` to `selection`, with the day boundaries that approvals use."""
        if not self.date_range:
            return self
        days = calendar.get_day_range(series.station.network, *self.date_range)
        time_range = calendar.align_to_series_days(series, days)
        start, end = time_range.start, time_range.last
        if self.aggregation_period in ("day", "month"):  # these are selected by their date labels
            first_date, last_date = self.date_range
            start = datetime.combine(first_date, time.min, UTC)
            end = datetime.combine(last_date, time.max, UTC)
        return replace(self, selection=replace(self.selection, start=start, end=end))


def build_export_tables(
    user: permissions.Actor, all_series: Sequence[Series], options: ExportOptions
) -> Iterator[pa.Table]:
    """Return a table for each series, all with the same columns.

    The tables are read lazily, unless `options.include_bands` is set.
    """
    if not all_series:
        raise InvalidRequestError("No series matches.")
    time_bases = {series.clock for series in all_series}
    if options.aggregation_period == "hour" and TimeBasis.DATE in time_bases:
        raise InvalidRequestError("A series of plain dates has no hours.")
    if len(time_bases) > 1 and not options.aggregation_period:
        raise InvalidRequestError(
            "Plain dates and times do not mix in one file. Add clock=date or clock=utc."
        )
    if len({series.layout for series in all_series}) > 1:
        raise InvalidRequestError(
            "Grids, chains and plain series do not mix in one file. Add a `layout`."
        )
    provider_columns = _list_provider_columns(all_series)
    tables = (
        _build_series_table(user, series, options.resolve_date_range(series), provider_columns)
        for series in all_series
    )
    return _unify_columns(list(tables)) if options.include_bands else tables


def _list_provider_columns(all_series: Sequence[Series]) -> list[str]:
    """Return the names of the data provider's quality columns. The series share one layout."""
    if all_series[0].layout == SeriesLayout.CELLS:
        station_ids = {series.station_id for series in all_series}
        ancillary_series = Series.objects.filter(IS_ANCILLARY, station__in=station_ids)
        return sorted(set(ancillary_series.values_list("variable", flat=True)))
    return [PROVIDER_FLAG] if any(series.has_flags for series in all_series) else []


def _unify_columns(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Give all `tables` the same columns. A vector component that is unchecked has no bands."""
    empty_table = pa.concat_tables([table[:0] for table in tables], promote_options="default")
    for table in tables:
        unified = pa.concat_tables([empty_table, table], promote_options="default")
        yield unified.replace_schema_metadata(table.schema.metadata)


def _build_series_table(
    user: permissions.Actor, series: Series, options: ExportOptions, provider_columns: list[str]
) -> pa.Table:
    channel_table = channels.load_channel_table(user, series)
    if options.aggregation_period:
        table, channel_ids = _build_aggregate_table(series, options, options.aggregation_period)
        provider_values = {}
    else:
        rows = _read_rows(series, options)
        if options.approved_only:
            rows = approved_rows.select_approved_rows(
                series, rows, rows["approved"], options.selection
            )
        table = _convert_rows_to_table(series, rows)
        channel_ids = rows["channel"]
        provider_values = {
            name: _read_provider_column(series, options.selection, rows, name)
            for name in provider_columns
        }
    positions = _build_position_columns(series, channel_table, channel_ids)
    for name, column in (positions | provider_values).items():
        table = table.append_column(
            name, pa.array(column, "string" if column.dtype == object else None)
        )
    return attach_series_metadata(
        table, series.station.site, series.unit, options.aggregation_period or ""
    )


def _build_position_columns(
    series: Series, channel_table: channels.ChannelTable, channel_ids: Ints
) -> dict[str, np.ndarray]:
    """Return the depth, or the coordinates, of each of `channel_ids`, by column name."""
    if not series.is_multichannel:
        return {}
    indices = channel_table.find_indices(channel_ids)
    if series.layout == SeriesLayout.DEPTHS:
        return {"depth": channel_table.depths[indices]}
    return {
        "latitude": channel_table.latitudes[indices],
        "longitude": channel_table.longitudes[indices],
    }


def _read_rows(series: Series, options: ExportOptions) -> OutputRows | _RawOutputRows:
    if not options.raw_only:
        return published_series.read_assessed_rows(series, options.selection, options.include_bands)
    [rows] = raw_values.read_raw_rows([series], options.selection)
    rows = change_feed.select_changed_rows(series, options.selection, rows)
    is_approved = approved_rows.compute_approved_mask(series, rows, options.selection)
    return _RawOutputRows({**rows, "value": rows["values"], "approved": is_approved})


def _convert_rows_to_table(series: Series, rows: OutputRows | _RawOutputRows) -> pa.Table:
    time_basis = TimeBasis(series.clock)
    if "flag" not in rows:
        raw_series = AnalyticsSeries(series.key, rows["times"], rows["value"], rows["malformed"])
        return result_tables.build_values_table(raw_series, time_basis)
    assessment = arrow_codec.to_assessment(rows)
    return (
        result_tables.build_result_table(series.key, assessment, time_basis, list(assessment.bands))
        .add_column(4, "raw", pa.array(rows["raw"]))
        .add_column(5, "origin", _ORIGIN_LABELS.take(rows["origin"]))
        .add_column(6, "approved", pa.array(rows["approved"]))
        .append_column("qualifier", pa.array(rows["qualifier"], "string"))
    )


def _build_aggregate_table(
    series: Series, options: ExportOptions, period: aggregation.AggregationPeriod
) -> tuple[pa.Table, Ints]:
    """Aggregate the values that do not fail. Return the table and each row's channel id.

    Periods are always read completely, so that no aggregate depends on the requested range.
    """
    margin = _AGGREGATION_MARGIN + _MAX_MONTH_LENGTH if period == "month" else _AGGREGATION_MARGIN
    extended_selection = options.selection.add_margin(margin)
    source = _read_rows(series, replace(options, selection=extended_selection, include_bands=False))
    rows: _AggregationRows = {
        **column_ops.get_index(source),
        "value": source["value"],
        "approved": source["approved"],
        "failed": source["flag"] == Flag.FAIL if "flag" in source else source["malformed"],
    }
    if "qualifier" in source:
        rows["qualifier"] = source["qualifier"]
    time_basis = TimeBasis(series.clock)
    is_date_only = time_basis is TimeBasis.DATE
    day_timezone = _get_day_timezone(series, period)
    aggregate_series = partial(
        aggregation.aggregate_series,
        period=period,
        timezone=day_timezone,
        is_date_only=is_date_only,
    )
    tables = []
    channel_ids = []
    for channel_id, channel_rows in (column_ops.group_by_channel(rows) or {0: rows}).items():
        channel_series = AnalyticsSeries(
            series.key, channel_rows["times"], channel_rows["value"], channel_rows["failed"]
        )
        aggregates = aggregate_series(channel_series)
        table = result_tables.build_aggregate_table(series.key, aggregates, period, time_basis)
        table = _append_review_columns(table, channel_series, channel_rows, aggregate_series)
        is_selected = _find_selected_periods(
            aggregates.times, options.selection, period, UTC if is_date_only else day_timezone
        )
        if options.approved_only:
            is_selected &= table["approved"].to_numpy()
        if options.raw_only:
            table = table.drop_columns(["approved", "qualifier"])
        tables.append(table.filter(is_selected))
        channel_ids.append(np.full(is_selected.sum(), channel_id))
    return pa.concat_tables(tables), np.concatenate(channel_ids)


def _find_selected_periods(
    labels: Times,
    selection: SeriesSelection,
    period: aggregation.AggregationPeriod,
    day_timezone: tzinfo,
) -> Mask:
    """Mask the periods from the one that contains `selection.start` to the one with its end."""

    def to_label_time(timestamp: datetime) -> np.datetime64:
        timestamp = timestamp.astimezone(UTC)
        # The first or last instant of a UTC day denotes a date, which no time zone changes.
        if period != "hour" and timestamp.time() not in (time.min, time.max):
            timestamp = timestamp.astimezone(day_timezone)
        return np.datetime64(timestamp.replace(tzinfo=None))

    is_selected = np.ones(len(labels), bool)
    if selection.start:
        period_dtype = f"M8[{aggregation.PERIOD_UNITS[period]}]"
        is_selected &= labels >= to_label_time(selection.start).astype(period_dtype)
    if selection.end:
        is_selected &= labels <= to_label_time(selection.end)
    return is_selected


def _append_review_columns(
    table: pa.Table,
    series: AnalyticsSeries,
    rows: _AggregationRows,
    aggregate_series: Callable[..., aggregation.Aggregates],
) -> pa.Table:
    """Append `approved` (all of a period's rows are) and `qualifier` (the codes of any row)."""

    def has_any_row(row_mask: Mask) -> Mask:
        """Return which periods contain a row of `row_mask`."""
        indicator = AnalyticsSeries(
            series.key, series.times, np.where(row_mask, 0.0, np.nan), np.zeros_like(row_mask)
        )
        return aggregate_series(indicator).count > 0

    codes = np.full(len(table), "", object)
    if "qualifier" in rows:
        for code in review_columns.list_qualifier_codes(rows["qualifier"]):
            has_code = review_columns.has_qualifier_code(rows["qualifier"], code)
            codes[has_any_row(has_code)] += f",{code}"
    is_approved = np.zeros(len(table), bool)
    if rows["approved"].any():
        is_approved = has_any_row(rows["approved"]) & ~has_any_row(~rows["approved"])
    table = table.append_column("approved", pa.array(is_approved))
    return table.append_column("qualifier", pc.utf8_ltrim(pa.array(codes, "string"), ","))


def _get_day_timezone(series: Series, period: str) -> tzinfo:
    """Return the time zone whose midnight starts a day: the rain day's, or else the network's."""
    network = series.station.network
    if get_family_name(series.key) is FamilyName.RAINFALL and period != "hour":
        return timezone(-timedelta(hours=network.effective_settings.rain.day_starts))
    return calendar.get_network_timezone(network)


def _read_provider_column(
    series: Series, selection: SeriesSelection, rows: IndexRows, name: str
) -> np.ndarray:
    """Return, for each of `rows`, a grid's ancillary variable `name` or the provider's flag."""
    if series.layout == SeriesLayout.CELLS:
        ancillary_series = list(series.station.series.filter(IS_ANCILLARY, variable=name))
        if not ancillary_series:
            return np.full(column_ops.count_rows(rows), np.nan)
        ancillary_rows = raw_values.read_raw_rows(ancillary_series, selection)[0]
        return column_ops.look_up_column(rows, ancillary_rows, "values", np.nan)
    if series.has_flags:
        [raw_rows] = raw_values.read_raw_rows([series], selection)
        if "flags" in raw_rows:
            return column_ops.look_up_column(rows, raw_rows, "flags", "")
    return np.full(column_ops.count_rows(rows), "", object)
