"""Import of field visits from a table."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from django.contrib.auth.models import User

from analytics.core.variables import find_stated_unit_variable, get_variable
from stations.formats.errors import quote_value
from stations.formats.options import ParseOptions
from stations.formats.parsing.missing_codes import LARGE_NEGATIVE_CODES
from stations.formats.parsing.timezones import parse_timezone
from stations.formats.parsing.units import find_unit_conversion
from stations.formats.records import TimeBasis
from stations.formats.visits import VisitList, VisitRow, read_visits
from stations.models import Network, Role, Series, Station, Visit, VisitKind
from stations.models.visit import MEASUREMENT_KINDS
from stations.services import permissions
from stations.services.errors import InvalidRequestError
from stations.services.ingestion import importer
from stations.services.publication import channels
from stations.services.visits import records
from stations.storage import column_ops


@dataclass(frozen=True)
class VisitImportResult:
    """The parsed table with its rejected rows, and the numbers of new and repeated visits."""

    report: VisitList
    new_count: int
    repeated_count: int


def import_visits(
    user: User | None, network: Network, path: Path, options: ParseOptions
) -> VisitImportResult:
    """Import the visits in `path`. Invalid rows are reported, and existing visits are skipped."""
    permissions.require_role(user, network, Role.REVIEWER)
    options = importer.apply_network_timezone(options, network)
    report = read_visits(path, options)
    visits = []
    stations = {station.code: station for station in network.stations.all()}
    series_by_station = defaultdict(list)
    for series in permissions.list_visible_series(user).filter(station__network=network):
        series_by_station[series.station_id].append(series)
    for row in report.visits:
        try:
            if not (station := stations.get(row.station)):
                raise InvalidRequestError(f"{network} has no station {quote_value(row.station)}")
            visit = _build_visit(row, station, series_by_station[station.pk], options, report)
            records.validate_visit(visit)
            visits.append(visit)
        except InvalidRequestError as error:
            report.reject_row(row.row_number, str(error).removesuffix("."))
    if not visits:
        raise report.build_no_rows_error()
    report.problems.sort()
    new_count = len(records.add_visits(user, network, visits, from_table=True))
    return VisitImportResult(report, new_count, len(visits) - new_count)


def _build_visit(
    row: VisitRow,
    station: Station,
    station_series: list[Series],
    options: ParseOptions,
    report: VisitList,
) -> Visit:
    """Convert `row` to an unsaved visit in the unit of its series. May add a note to `report`."""
    has_value = not (np.isnan(row.value) or row.value in LARGE_NEGATIVE_CODES)
    series = _select_series(row, station, station_series) if row.variable or has_value else None
    is_total = series and get_variable(series.variable).value_type == "total"
    measurement_kind = VisitKind.TOTAL if is_total else VisitKind.READING
    kind = row.kind or (measurement_kind if has_value else VisitKind.NOTE)
    is_daily = bool(series and series.clock == TimeBasis.DATE)
    if row.is_date_only and kind in MEASUREMENT_KINDS and not is_daily:
        raise InvalidRequestError(f"a {kind} needs a time of day")
    zone = (
        parse_timezone(options.timezone)
        if options.timezone and row.is_date_only and not is_daily
        else UTC
    )
    visit = Visit(station=station, series=series, kind=kind, note=row.note)
    visit.time = column_ops.to_datetime(row.time).replace(tzinfo=zone).astimezone(UTC)
    visit.since = _to_optional_datetime(row.since)
    if series and has_value:
        if not row.unit:
            report.add_note(
                f"no unit is given for {series.variable}, so it is taken to be {series.unit}"
            )
        visit.value = _convert_to_series_unit(row.value, row.unit, series)
        if not np.isnan(row.tolerance):
            unit = row.tolerance_unit or row.unit
            tolerance = _convert_to_series_unit(
                row.tolerance, unit, series
            ) - _convert_to_series_unit(0, unit, series)
            visit.tolerance = round(tolerance, 10)
    if series and not np.isnan(row.depth):
        visit.channel_id = channels.resolve_depth_channel(None, series, row.depth)
    return visit


def _select_series(row: VisitRow, station: Station, station_series: list[Series]) -> Series:
    """Return the series of `row.variable`, or the station's only series if no variable is given."""
    candidates = [series for series in station_series if row.variable in ("", series.variable)]
    if not candidates and (variable := find_stated_unit_variable(row.variable)):
        candidates = [series for series in station_series if series.variable == variable.name]
    if len(candidates) > 1:
        raise InvalidRequestError(
            f"{station.code} has several variables: give --variable, or a column of them"
        )
    if not candidates:
        raise InvalidRequestError(f"{station.code} has no series {row.variable[:40]}".strip())
    return candidates[0]


def _to_optional_datetime(time: np.datetime64) -> datetime | None:
    return None if np.isnat(time) else column_ops.to_datetime(time)


def _convert_to_series_unit(number: float, unit: str, series: Series) -> float:
    variable = get_variable(series.variable)
    if (entry := find_stated_unit_variable(series.variable)) and entry.unit == series.unit:
        variable = entry
    convert = find_unit_conversion(unit, variable)
    if convert is None or not (variable.unit or unit in ("", series.unit)):
        raise InvalidRequestError(
            f"{quote_value(unit)} is not a unit of {series.variable}, such as {series.unit}"
        )
    return float(convert(np.array([number], float))[0])
