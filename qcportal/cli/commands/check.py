"""`qcportal check`: assess files without a server."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analytics.core.formatting import format_list
from analytics.core.progress import ProgressCallback, iterate_with_progress
from qcportal.cli import input_files
from qcportal.cli.console import echo, handle_cli_errors, show_progress_bars
from qcportal.cli.options import add_file_options
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from analytics.core.assessment import Assessment
    from analytics.core.series import Key, Series
    from analytics.core.settings import Settings
    from analytics.partitioned_pipeline import PartitionedModel
    from stations.formats.records import Record

MODEL_FILENAME = "model.qcportal"
MAX_TITLE_FILES = 3


@add_file_options
def run_check_command(
    files: input_files.FilesArgument,
    output_path: Annotated[
        Path,
        typer.Option(
            "--out", metavar="RESULT", help="The result table: .csv, .parquet, .json, .xlsx or .nc."
        ),
    ],
    stations_path: input_files.StationsOption = None,
    settings_path: input_files.SettingsOption = None,
    history_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--history",
            metavar="FILE",
            help="Reviewed history to learn from, as for `import --reviewed`. Repeatable.",
        ),
    ] = None,
    report_path: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write an HTML report."),
    ] = None,
    include_bands: Annotated[
        bool, typer.Option("--bands", help="Add each estimator's band.")
    ] = False,
    save_directory: Annotated[
        Path | None,
        typer.Option(
            "--save-model", metavar="DIR", help="Save the fitted model in this directory."
        ),
    ] = None,
    model_directory: Annotated[
        Path | None,
        typer.Option("--model", metavar="DIR", help="Use a saved model instead of fitting."),
    ] = None,
    live_from: Annotated[
        str,
        typer.Option(
            "--live-from",
            metavar="TIME",
            help="Fit on earlier values; assess the rest without looking ahead.",
        ),
    ] = "",
    *,
    options: ParseOptions,
) -> None:
    """Check files and write a table of flags and suggestions. Needs no server."""
    from analytics.core.channels import is_ancillary, is_cell
    from qcportal.cli import history_files, output_files, summary

    with handle_cli_errors():
        if model_directory and save_directory:
            raise FormatError("give --model or --save-model, not both")
        if model_directory and settings_path:
            raise FormatError("a saved model keeps its own settings: give --model or --settings")
        if model_directory and history_paths:
            raise FormatError("a saved model is not fitted again: give --model or --history")
        input_paths = [*files, *(history_paths or []), stations_path, settings_path]
        settings = input_files.load_settings(settings_path)
        output_files.validate_table_path(output_path, input_paths)
        if report_path:
            output_files.validate_output_path(report_path, [*input_paths, output_path])
        if save_directory:
            save_directory.mkdir(parents=True, exist_ok=True)
            output_files.require_writable(save_directory / MODEL_FILENAME)
        model = _load_model(model_directory) if model_directory else None
        if model and live_from and not model.supports_live:
            raise FormatError(f"the model in {model_directory} was not fitted for live mode")
        stored_units = model.stated_units if model else None
        records, sites = input_files.read_input_files(files, options, stored_units)
        if all(is_ancillary(record.key) for record in records):
            raise FormatError("the files hold no values")
        history_records: list[Record] = []
        if history_paths:
            history_records, history_sites = history_files.read_history_files(
                history_paths, options, records
            )
            sites = history_sites | sites
        all_series = input_files.build_series_with_sites(
            records + history_records, sites, stations_path
        )
        network = all_series[: len(records)]
        sites = {series.key.station: series.site for series in all_series}
        # Share the arrays between records and series, so that a large grid is in memory once.
        records = [
            replace(
                record, times=series.times, values=series.values, is_malformed=series.is_malformed
            )
            for record, series in zip(records, network, strict=True)
        ]
        _validate_grid_sizes(network)
        live_start = _parse_live_start(live_from, records, options) if live_from else None

        with show_progress_bars() as progress:
            from analytics.partitioned_pipeline import assess_partitioned

            if model is None:
                training_series = history_files.merge_history(network, history_records, sites)
                model = _fit_model(
                    training_series, settings, live_start, progress, will_save=bool(save_directory)
                )
            if save_directory:
                output_files.write_file_atomically(
                    save_directory / MODEL_FILENAME, [model.to_bytes()]
                )
            assessments = assess_partitioned(
                model, network, progress=progress, live_start=live_start
            )
            records = [record for record in records if record.key in assessments]
            records_with_progress = iterate_with_progress(
                records, f"Writing {output_path.name}", progress
            )
            tables = _iterate_result_tables(
                records_with_progress, assessments, network, include_bands
            )
            output_files.write_table(output_path, tables, records)
            if report_path:
                html = _render_report(files, network, assessments, records)
                output_files.write_file_atomically(report_path, [html])

        notes = []
        if new_keys := sorted(key for key in assessments.keys() - model.keys if not is_cell(key)):
            names = format_list([summary.format_series_key(key) for key in new_keys])
            notes.append(f"New to the model, so only limits are checked: {names}.")
        summary.print_check_summary(assessments, records, notes + model.diagnostics)
        written_paths = filter(
            None, [output_path, report_path, save_directory and save_directory / MODEL_FILENAME]
        )
        echo(f"\nWrote {' and '.join(map(str, written_paths))}")


def _validate_grid_sizes(network: list[Series]) -> None:
    """Raise `FormatError` if a grid of surface currents exceeds the size limit."""
    from analytics.currents.grid import Grid, group_grid_series

    try:
        for cell_series in group_grid_series(network).values():
            Grid.from_series(cell_series, 0)
    except ValueError as error:
        raise FormatError(str(error)) from error


def _iterate_result_tables(
    records: Iterable[Record],
    assessments: dict[Key, Assessment],
    network: list[Series],
    include_bands: bool,
) -> Iterator[pa.Table]:
    """Yield each record's result table, with its ancillary variables (such as GDOP) as columns."""
    from analytics.core.channels import ANCILLARY_VARIABLES, is_ancillary
    from stations.formats.export.arrow_utils import attach_series_metadata
    from stations.formats.export.result_tables import append_ancillary_columns, build_result_table

    band_names = []
    if include_bands:
        band_names = sorted(
            {name for assessment in assessments.values() for name in assessment.bands}
        )
    ancillary_series = {series.key: series for series in network if is_ancillary(series.key)}
    ancillary_variables = sorted(
        {key.variable for key in ancillary_series}, key=ANCILLARY_VARIABLES.index
    )
    sites = {series.key: series.site for series in network}
    for record in records:
        keys = (record.key._replace(variable=name) for name in ancillary_variables)
        series_by_variable = {
            key.variable: ancillary_series[key] for key in keys if key in ancillary_series
        }
        table = build_result_table(
            record.key, assessments[record.key], record.time_basis, band_names
        )
        yield attach_series_metadata(
            append_ancillary_columns(table, series_by_variable, ancillary_variables),
            sites[record.key],
            record.unit,
        )


def _render_report(
    files: list[Path],
    network: list[Series],
    assessments: dict[Key, Assessment],
    records: list[Record],
) -> bytes:
    from qcportal.dashboard.figures.report import render_html_report
    from stations.formats.records import TimeBasis

    title = ", ".join(file.name for file in files[:MAX_TITLE_FILES])
    if len(files) > MAX_TITLE_FILES:
        title += ", ..."
    assessed_series = [series for series in network if series.key in assessments]
    has_only_dates = all(record.time_basis is TimeBasis.DATE for record in records)
    return render_html_report(title, assessed_series, assessments, has_only_dates).encode()


def _parse_live_start(text: str, records: list[Record], options: ParseOptions) -> np.datetime64:
    """Parse `--live-from` into the time basis of `records`.

    A time without an offset is in `--timezone` if the records are in UTC, and is otherwise
    unchanged.
    """
    from datetime import UTC, datetime

    import numpy as np

    from stations.formats.parsing.timezones import parse_timezone
    from stations.formats.records import TimeBasis

    try:
        timestamp = datetime.fromisoformat(text)
        if (
            options.timezone
            and not timestamp.tzinfo
            and any(record.time_basis is TimeBasis.UTC for record in records)
        ):
            timestamp = timestamp.replace(tzinfo=parse_timezone(options.timezone))
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError) as error:
        raise FormatError(f"--live-from {text!r} is not a time like 2024-01-31T13:00Z") from error
    live_start = np.datetime64(timestamp, "us")
    if all(record.times[-1] < live_start for record in records):
        raise FormatError(f"--live-from {text} lies after the last value")
    return live_start


def _fit_model(
    network: list[Series],
    settings: Settings,
    live_start: np.datetime64 | None,
    progress: ProgressCallback,
    *,
    will_save: bool,
) -> PartitionedModel:
    """Fit on the values before `live_start`. A model that will be saved also supports live mode."""
    from analytics.partitioned_pipeline import fit_partitioned_model

    earlier_series = (series.select_time_range(None, live_start) for series in network)
    history = [series for series in earlier_series if len(series.times)]
    if not history:
        raise FormatError("no value lies before --live-from, so there is nothing to fit on")
    return fit_partitioned_model(
        history, settings, progress, include_live=will_save or live_start is not None
    )


def _load_model(directory: Path) -> PartitionedModel:
    from analytics.partitioned_pipeline import PartitionedModel

    path = directory / MODEL_FILENAME
    if not path.is_file():
        raise FormatError(f"{directory} holds no model; make one with --save-model")
    try:
        return PartitionedModel.from_bytes(path.read_bytes())
    except ValueError as error:
        raise FormatError(f"{path}: {error}") from error
