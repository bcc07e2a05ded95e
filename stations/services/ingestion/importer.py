"""Entry points for importing files and records. An import is atomic and idempotent."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from django.contrib.auth.models import User

from analytics.core.arrays import TIME_DTYPE
from analytics.core.progress import ProgressCallback, ignore_progress
from analytics.core.series import Site
from analytics.core.variables import get_variable
from stations.formats.options import ParseOptions
from stations.formats.parsing.missing_codes import find_missing_codes
from stations.formats.parsing.numbers import MAX_MAGNITUDE
from stations.formats.readers import parse_file
from stations.formats.records import ParseResult, Record, TimeBasis, combine_records
from stations.formats.review_columns import REVIEW_DTYPE
from stations.formats.stated_units import StoredUnits, convert_stated_units
from stations.formats.station_list import StationList, read_stations
from stations.models import Network, Role, Run, RunState, RunTask, Series, SeriesLayout, Upload
from stations.services import configuration, locks, permissions
from stations.services.approval import approvals
from stations.services.errors import InvalidRequestError
from stations.services.ingestion import writer
from stations.services.ingestion.writer import MAX_PROBLEMS
from stations.services.scheduling import runs
from stations.storage import column_ops, original_files
from stations.storage.arrow_codec import RawRows
from stations.storage.selection import VALID_YEARS

_DEFAULT_OPTIONS = ParseOptions()


@dataclass(frozen=True)
class ImportResult:
    """The saved upload, what was parsed, and the run that checks the values."""

    upload: Upload
    parse_results: list[ParseResult]
    station_list: StationList | None
    run: Run | None  # None if nothing needs a check


def import_files(
    user: User | None,
    network: Network,
    paths: Sequence[Path],
    options: ParseOptions = _DEFAULT_OPTIONS,
    station_list_path: Path | None = None,
    replace: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> ImportResult:
    """Parse `paths`, store the files and their values as one upload, and enqueue the check.

    With `replace`, imported values override conflicting stored values.
    """
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    options = apply_network_timezone(options, network)
    station_list = read_stations(station_list_path) if station_list_path else None
    parse_results = [parse_file(path, options, progress) for path in paths]
    progress("Storing", 0, 1)
    with locks.lock_network(network):
        upload = import_parse_results(
            user, network, parse_results, options, station_list, replace, progress
        )
        for path in [*paths, *([station_list_path] if station_list_path else [])]:
            upload.files.create(
                name=path.name,
                original_id=original_files.store_original(path),
                lists_stations=path is station_list_path,
            )
        return ImportResult(upload, parse_results, station_list, runs.find_pending_run(network))


def apply_network_timezone(options: ParseOptions, network: Network) -> ParseOptions:
    """Return `options` with the network's time zone as the default."""
    return dataclasses.replace(options, timezone=options.timezone or network.timezone)


def import_parse_results(
    user: User | None,
    network: Network,
    parse_results: Sequence[ParseResult],
    options: ParseOptions,
    station_list: StationList | None = None,
    replace: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Upload:
    """Store parsed files as one upload, and enqueue the check.

    Call it within `locks.lock_network`, and store the original files in the same transaction.
    """
    for parse_result in parse_results:
        _require_timezone(parse_result.records, parse_result.file_name)
    convert_stated_units(parse_results, _read_stored_units(network, parse_results))
    problems = [problem for parse_result in parse_results for problem in parse_result.problems]
    problems += station_list.problems if station_list else []
    notes = [note for parse_result in parse_results for note in _format_notes(parse_result)]
    if station_list:
        notes.insert(0, f"{station_list.file_name}: stations listed: {len(station_list.sites):,}")
    upload = Upload(
        network=network,
        user=user,
        replace=replace,
        options=options.to_json(),
        rejected=sum(parse_result.rejected_count for parse_result in parse_results),
        problems=[str(problem) for problem in problems[:MAX_PROBLEMS]],
        notes=notes[:MAX_PROBLEMS],
    )
    records = combine_records(parse_results)
    _store_records(upload, records, _collect_sites(network, parse_results, station_list), progress)
    return upload


def import_records(
    user: User | None,
    network: Network,
    records: Sequence[Record],
    sites: Mapping[str, Site] | None = None,
    replace: bool = False,
) -> Upload:
    """Store `records`, at most one per key, as an upload without files, and enqueue the check."""
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    _require_timezone(records, "The values")
    upload = Upload(network=network, user=user, replace=replace, rejected=0)
    with locks.lock_network(network):
        _store_records(upload, records, sites or {}, ignore_progress)
    return upload


def add_values(
    user: User,
    series: Series,
    rows: Sequence[tuple[datetime, float | None]],
    channel: int | None = None,
    replace: bool = False,
) -> Upload:
    """Import (time, value) `rows` into `series`. The values are in the unit of the series."""
    return import_records(
        user, series.station.network, [build_record(series, rows, channel)], replace=replace
    )


def build_record(
    series: Series, rows: Sequence[tuple[datetime, float | None]], channel: int | None = None
) -> Record:
    """Validate (time, value) `rows` and convert them to a record of `series`.

    `channel` is the id of a depth or cell. None and missing-value codes become NaN.
    """
    if series.is_multichannel and not channel:
        raise InvalidRequestError("Name the depth or the cell of these values.")
    if any(time.year not in VALID_YEARS for time, _ in rows):
        raise InvalidRequestError(
            f"Times lie between the years {VALID_YEARS[0]} and {VALID_YEARS[-1]}."
        )
    times = np.array([column_ops.to_datetime64(time) for time, _ in rows], TIME_DTYPE)
    values = np.array([value for _, value in rows], float)
    if (abs(values) > MAX_MAGNITUDE).any():
        raise InvalidRequestError(f"A value is a number below {MAX_MAGNITUDE:g}, or null.")
    variable = get_variable(series.variable, series.stated_unit)
    values[find_missing_codes(values, values, variable)] = np.nan
    if series.clock == TimeBasis.DATE and (times != times.astype("datetime64[D]")).any():
        raise InvalidRequestError("Daily values have dates, not times of day.")
    key = series.key._replace(
        channel=series.station.channels.get(pk=channel).name if channel else ""
    )
    is_malformed = np.zeros(len(rows), bool)
    return Record.from_unsorted(
        key, times, values, is_malformed, TimeBasis(series.clock), series.unit
    )


def _read_stored_units(network: Network, parse_results: Sequence[ParseResult]) -> StoredUnits:
    """Return the stated units of all series at the stations that may need a conversion."""
    codes = {
        record.key.station
        for parse_result in parse_results
        for record in parse_result.records
        if not get_variable(record.key.variable).unit
    }
    stored_series = Series.objects.filter(station__network=network, station__code__in=codes)
    rows = stored_series.values_list("station__code", "variable", "stated_unit")
    return {(code, variable): unit for code, variable, unit in rows}


def _format_notes(parse_result: ParseResult) -> list[str]:
    notes = list(parse_result.notes)
    if parse_result.unused_columns:
        notes.append(f"columns not used: {', '.join(parse_result.unused_columns)}")
    return [f"{parse_result.file_name}: {note}" for note in notes]


def _collect_sites(
    network: Network, parse_results: Sequence[ParseResult], station_list: StationList | None
) -> dict[str, Site]:
    """Return the sites to store, by station code.

    The station list takes precedence. A site from a data file is used only for a station without
    coordinates.
    """
    located_codes = set(network.stations.exclude(location=None).values_list("code", flat=True))
    sites = {
        code: site
        for parse_result in parse_results
        for code, site in parse_result.sites.items()
        if code not in located_codes
    }
    for code, site in station_list.sites.items() if station_list else ():
        file_site = sites.get(code, Site())
        position = site if site.has_coordinates else file_site
        sites[code] = dataclasses.replace(
            site, latitude=position.latitude, longitude=position.longitude
        )
    return sites


def _require_timezone(records: Sequence[Record], source_name: str) -> None:
    if any(record.time_basis == TimeBasis.LOCAL for record in records):
        raise InvalidRequestError(
            f"{source_name}: the times state no zone. Give one with --timezone (such as UTC, "
            "Europe/Berlin or +01:00), or set the network's time zone in the admin."
        )


def _store_records(
    upload: Upload, records: Sequence[Record], sites: Mapping[str, Site], progress: ProgressCallback
) -> None:
    """Create the stations, series and channels of `records`, then write `upload`."""
    network = upload.network
    records = [record for record in records if len(record.times)]
    if sites and configuration.upsert_stations(network, sites):
        runs.enqueue_configuration_check(network)
    records_by_series = _group_by_series(network, records)
    channel_ids = configuration.upsert_channels(network, {record.key for record in records})
    rows_by_series = {
        series: _merge_records(series_records, channel_ids)
        for series, series_records in records_by_series.items()
    }
    if imported_approvals := writer.write_upload(upload, rows_by_series, progress):
        approvals.import_approvals(
            permissions.get_author(upload.user), imported_approvals, f"Imported as {upload}."
        )
    if not upload.new:  # importing a file again retries a failed check
        check_runs = network.runs.filter(task=RunTask.CHECK)
        if check_runs.values_list("state", flat=True).first() == RunState.FAILED:
            runs.enqueue_run(network)


def _group_by_series(network: Network, records: Sequence[Record]) -> dict[Series, list[Record]]:
    """Group `records` by their series, which is created if missing.

    Raises InvalidRequestError if a record's unit, time basis or layout differs from the stored one.
    """
    keys = [record.key._replace(channel="") for record in records]
    series_by_key = configuration.upsert_series(network, keys)
    records_by_series = defaultdict(list)
    for key, record in zip(keys, records, strict=True):
        series = series_by_key[key]
        # new, or all its values are withdrawn
        layout = SeriesLayout.from_key(record.key)
        if not series.count and series not in records_by_series:
            series.clock = record.time_basis.value
            series.layout = layout
            series.stated_unit = "" if get_variable(key.variable).unit else record.unit
        if record.unit and series.stated_unit not in ("", record.unit):
            raise InvalidRequestError(
                f"{series} is stored in {series.stated_unit}, but these rows are in {record.unit}, "
                "and only variables of the catalogue are converted."
            )
        if series.clock != record.time_basis.value:
            raise InvalidRequestError(
                f"{series} is stored with {series.get_clock_display()}: "
                "plain dates and times of day do not mix in one series."
            )
        if series.layout != layout:
            raise InvalidRequestError(
                f"{series} has {series.get_layout_display()}, but these rows have {layout.label}. "
                "Import them under another station's code."
            )
        records_by_series[series].append(record)
    return records_by_series


def _merge_records(
    records: Sequence[Record], channel_ids: Mapping[tuple[str, str], int]
) -> RawRows:
    """Convert the records of one series' channels to one set of sorted rows."""
    parts = [
        _to_raw_rows(record, channel_ids.get((record.key.station, record.key.channel), 0))
        for record in records
    ]
    return column_ops.sort_rows(column_ops.concatenate_rows(parts))


def _to_raw_rows(record: Record, channel: int) -> RawRows:
    """Convert `record` to rows, which are `ReviewedRows` if it has a review."""
    rows: RawRows = {
        **column_ops.make_index_columns(record.times, channel),
        "values": record.values,
        "malformed": record.is_malformed,
    }
    if record.flags is not None:
        rows["flags"] = record.flags
    if record.review is not None:
        for name in REVIEW_DTYPE.names or ():
            column_ops.get_columns(rows)[name] = record.review[name]
    return rows
