"""`qcportal internal-waves`: detect internal waves in a thermistor chain's temperatures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analytics.core.formatting import format_count
from qcportal.cli import input_files
from qcportal.cli.console import echo, handle_cli_errors, show_progress_bars
from qcportal.cli.options import add_file_options
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions

if TYPE_CHECKING:
    from analytics.core.series import Series
    from stations.formats.records import Record, TimeBasis


@add_file_options
def run_internal_waves_command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="files", help="One chain: CF NetCDF, or tables with a depth column."
        ),
    ],
    output_path: Annotated[
        Path, typer.Option("--out", metavar="EVENTS", help="The waves: .csv, .parquet or .json.")
    ],
    onnx_path: Annotated[
        Path | None,
        typer.Option("--onnx", metavar="FILE", help="Also save the trained classifier as ONNX."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            "--threshold",
            metavar="DEGC",
            help="Use no classifier: report where a depth's temperature range exceeds this.",
        ),
    ] = None,
    *,
    options: ParseOptions,
) -> None:
    """List the internal waves in a thermistor chain's record. Needs no labels and no server."""
    from analytics.internal_waves import detector, events
    from analytics.internal_waves.profiles import ChainProfiles
    from qcportal.cli import output_files
    from stations.formats.export.result_tables import build_internal_waves_table

    with handle_cli_errors():
        if threshold is not None and (onnx_path or not threshold > 0):
            raise FormatError(
                "--threshold must be above zero, and it trains no classifier for --onnx"
            )
        if output_path.suffix.lower() == ".nc":
            raise FormatError(f"cannot write {output_path}: give a .csv, .parquet or .json file")
        output_files.validate_table_path(output_path, files)
        if onnx_path:
            output_files.validate_output_path(onnx_path, [*files, output_path])
        records, _ = input_files.read_input_files(files, options)
        station, series, time_basis = _select_chain(records, options.station)
        if threshold:
            waves = events.detect_waves_by_threshold(ChainProfiles.from_series(series), threshold)
        else:
            with show_progress_bars() as progress:
                classifiers, _ = detector.fit_wave_classifiers(series, None, progress)
            waves = detector.detect_internal_waves(classifiers, series)[station]
            min_amplitude = classifiers[station].min_amplitude
            echo(f"Isotherms that move {min_amplitude:.2g} m or more count as a wave.")
        table = build_internal_waves_table(waves, time_basis)
        output_files.write_file_atomically(
            output_path, output_files.get_table_writer(output_path)([table])
        )
        if onnx_path:
            from analytics.internal_waves.onnx_export import export_to_onnx

            output_files.write_file_atomically(onnx_path, [export_to_onnx(classifiers[station])])
        written_paths = f"{output_path} and {onnx_path}" if onnx_path else str(output_path)
        echo(f"{format_count(len(waves), 'internal wave')}.\n\nWrote {written_paths}")


def _select_chain(
    records: list[Record], requested_station: str
) -> tuple[str, list[Series], TimeBasis]:
    """Return the station, series and time basis of the only chain, or else of the requested one."""
    from analytics.internal_waves.detector import get_unsupported_reason
    from analytics.internal_waves.profiles import ChainProfiles, group_chain_series

    chains = group_chain_series(record.to_series() for record in records)
    if not chains:
        raise FormatError("there is no chain here: it needs water temperatures with their depths")
    if len(chains) > 1 and requested_station not in chains:
        names = ", ".join(list(chains)[: input_files.MAX_PRINTED_ITEMS])
        raise FormatError(f"there are several chains ({names}): choose one with --station")
    station = requested_station if requested_station in chains else next(iter(chains))
    if cause := get_unsupported_reason(ChainProfiles.from_series(chains[station])):
        raise FormatError(f"{station} has {cause}, so it cannot show internal waves")
    series = chains[station]
    time_basis = next(record.time_basis for record in records if record.key == series[0].key)
    return station, series, time_basis
