"""`qcportal read`: parse a file and summarise its content."""

from pathlib import Path
from typing import Annotated

import typer

from analytics.core.progress import iterate_with_progress
from qcportal.cli import input_files
from qcportal.cli.console import echo, handle_cli_errors, show_progress_bars
from qcportal.cli.options import add_file_options
from stations.formats.options import ParseOptions


@add_file_options
def run_read_command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="file", help=f"A file of values: {input_files.SUPPORTED_FORMATS_HELP}."
        ),
    ],
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="TABLE", help="Write the values in canonical units to this file."
        ),
    ] = None,
    include_flags: Annotated[
        bool, typer.Option("--flags", help="Add the provider's flags to the written table.")
    ] = False,
    *,
    options: ParseOptions,
) -> None:
    """Summarise a file and list the rows that cannot be used. Needs no server."""
    from qcportal.cli import output_files, summary
    from stations.formats import readers
    from stations.formats.export.result_tables import build_record_table
    from stations.formats.stated_units import convert_stated_units

    with handle_cli_errors():
        if output_path:
            output_files.validate_table_path(output_path, [file])
        with show_progress_bars() as progress:
            parse_result = readers.parse_file(file, options, progress)
            convert_stated_units([parse_result], stored_units={})
            if output_path:
                records = iterate_with_progress(
                    parse_result.records, f"Writing {output_path.name}", progress
                )
                tables = (
                    build_record_table(
                        record, parse_result.sites.get(record.key.station), include_flags
                    )
                    for record in records
                )
                output_files.write_table(output_path, tables, parse_result.records)
        input_files.print_parse_result(parse_result)
        summary.print_record_summary(parse_result.records)
        if output_path:
            echo(f"\nWrote {output_path}")
