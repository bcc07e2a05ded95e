"""Input files of the commands: their options, their parsing and the printed parse report."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analytics.core.formatting import format_count
from analytics.core.progress import ignore_progress, iterate_with_progress
from qcportal.cli.console import echo, show_progress_bars
from stations.formats.errors import FormatError, quote_value
from stations.formats.options import ParseOptions

if TYPE_CHECKING:
    from analytics.core.series import Series, Site
    from analytics.core.settings import Settings
    from stations.formats.parse_report import ParseReport
    from stations.formats.records import ParseResult, Record
    from stations.formats.stated_units import StoredUnits

MAX_PRINTED_ITEMS = 10  # of any list, such as a file's problems or notes
MAX_PRINTED_COLUMNS = 60

SUPPORTED_FORMATS_HELP = (
    "text tables, Excel, ZRXP, WaterML, FEWS, NetCDF or .tuv; also gzipped or zipped"
)

FilesArgument = Annotated[
    list[Path], typer.Argument(metavar="files", help=f"Files of values: {SUPPORTED_FORMATS_HELP}.")
]
StationsOption = Annotated[
    Path | None,
    typer.Option(
        "--stations",
        metavar="FILE",
        help="Stations' positions: CSV, Excel, GeoJSON or a shapefile.",
    ),
]
SettingsOption = Annotated[
    Path | None, typer.Option("--settings", metavar="FILE", help="The network's settings, as JSON.")
]


def read_input_files(
    files: list[Path], options: ParseOptions, stored_units: StoredUnits | None = None
) -> tuple[list[Record], dict[str, Site]]:
    """Parse `files` and print their reports. Return the merged records, and the sites by station.

    `stored_units` are those of a saved model's series, which the records must match.
    Raise `FormatError` if UTC times are mixed with times that have no zone.
    """
    from stations.formats.readers import parse_file_keeping_grids
    from stations.formats.records import TimeBasis, combine_records
    from stations.formats.stated_units import convert_stated_units

    with show_progress_bars() as progress:
        # Many files share one progress bar; a few get one each.
        has_many_files = len(files) > MAX_PRINTED_ITEMS
        overall_progress = progress if has_many_files else ignore_progress
        file_progress = ignore_progress if has_many_files else progress
        results = [
            parse_file_keeping_grids(file, options, file_progress)
            for file in iterate_with_progress(files, "Reading the files", overall_progress)
        ]
    convert_stated_units(results, stored_units or {})
    _print_parse_results(results)
    records = combine_records(results)
    series_by_basis = {
        record.time_basis: f"{record.key.station} {record.key.variable}" for record in records
    }
    if TimeBasis.UTC in series_by_basis and TimeBasis.LOCAL in series_by_basis:
        raise FormatError(
            f"the times of {series_by_basis[TimeBasis.LOCAL]} have no zone, so they cannot be "
            f"compared with those of {series_by_basis[TimeBasis.UTC]}: give --timezone"
        )
    return records, {station: site for result in results for station, site in result.sites.items()}


def _print_parse_results(results: list[ParseResult]) -> None:
    """Print the first `MAX_PRINTED_ITEMS` results, and any later one that has problems."""
    omitted_count = 0
    for index, result in enumerate(results):
        has_problems = result.problems or result.rejected_count or result.duplicate_count
        if index < MAX_PRINTED_ITEMS or has_problems:
            print_parse_result(result)
        else:
            omitted_count += 1
    if omitted_count:
        echo(f"... and {format_count(omitted_count, 'more file')}")


def build_series_with_sites(
    records: list[Record], sites: dict[str, Site], stations_path: Path | None
) -> list[Series]:
    """Convert `records` to series with sites. The file at `stations_path` overrides `sites`."""
    from analytics.core.series import Site
    from stations.formats.station_list import read_stations

    if stations_path:
        station_list = read_stations(stations_path)
        sites = sites | station_list.sites
        if unlisted_stations := sorted({record.key.station for record in records} - sites.keys()):
            ellipsis = ", ..." if len(unlisted_stations) > MAX_PRINTED_ITEMS else ""
            station_list.add_note(
                f"not in the list: {', '.join(unlisted_stations[:MAX_PRINTED_ITEMS])}{ellipsis}"
            )
        print_file_report(station_list, format_count(len(station_list.sites), "station"))
    return [
        replace(record.to_series(), site=sites.get(record.key.station, Site()))
        for record in records
    ]


def load_settings(path: Path | None) -> Settings:
    """Return the network settings in the JSON file at `path`, or the defaults for None."""
    from pydantic import ValidationError

    from analytics.core.settings import Settings

    try:
        return Settings.model_validate_json(path.read_text("utf-8-sig")) if path else Settings()
    except UnicodeError as error:
        raise FormatError(f"{path}: save the settings as JSON in UTF-8") from error
    except ValidationError as error:
        first_error = error.errors()[0]
        raise FormatError(
            f"{path}: {'.'.join(map(str, first_error['loc']))} {first_error['msg']}"
        ) from error


def print_parse_result(result: ParseResult) -> None:
    """Print the row counts, problems and provider's flags of one parsed file."""
    # The cells or depths of one station and variable count as one series.
    series_keys = {record.key[:2] for record in result.records} | {
        grid[:2] for grid in result.grids
    }
    counts = [
        f"{format_count(result.row_count, 'row')} of {format_count(len(series_keys), 'series')}"
    ]
    if result.malformed_count:
        counts.append(f"{format_count(result.malformed_count, 'value')} malformed")
    if result.duplicate_count:
        duplicates = format_count(result.duplicate_count, "repeat")
        counts.append(f"{duplicates} ({result.conflict_count:,} in conflict)")
    summary = ", ".join(counts)
    if result.format != "table":
        summary += f" ({result.format})"
    print_file_report(result, summary)
    flag_counts = Counter(
        flag
        for record in result.records
        if record.flags is not None
        for flag in record.flags.tolist()
    )
    del flag_counts[""]
    if flag_counts:
        most_common_flags = ", ".join(
            f"{quote_value(flag)} {count:,}"
            for flag, count in flag_counts.most_common(MAX_PRINTED_ITEMS)
        )
        echo(f"  The provider's flags: {most_common_flags}")


def print_file_report(report: ParseReport, summary: str) -> None:
    """Print the file name with `summary`, then the problems, unused columns and notes."""
    if report.rejected_count:
        summary += f", {format_count(report.rejected_count, 'row')} rejected"
    echo(f"{report.file_name}: {summary}")
    for problem in report.problems[:MAX_PRINTED_ITEMS]:
        echo(f"  {problem}{' (row rejected)' if problem.is_rejected else ''}")
    if len(report.problems) > MAX_PRINTED_ITEMS:
        echo("  ... and more")
    if report.unused_columns:
        ellipsis = ", ..." if len(report.unused_columns) > MAX_PRINTED_COLUMNS else ""
        column_names = ", ".join(report.unused_columns[:MAX_PRINTED_COLUMNS])
        echo(f"  Columns not used: {column_names}{ellipsis}")
    for note in report.notes[:MAX_PRINTED_ITEMS]:
        echo(f"  Note: {note}")
