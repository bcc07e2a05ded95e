"""`qcportal evaluate`: measure fault detection and gap filling on the user's own data."""

from qcportal.cli import input_files
from qcportal.cli.console import echo, handle_cli_errors, show_progress_bars
from qcportal.cli.options import add_file_options
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions


@add_file_options
def run_evaluate_command(
    files: input_files.FilesArgument,
    stations_path: input_files.StationsOption = None,
    settings_path: input_files.SettingsOption = None,
    *,
    options: ParseOptions,
) -> None:
    """Inject simulated faults and gaps, and report what the checks detect."""
    with handle_cli_errors():
        settings = input_files.load_settings(settings_path)
        records, sites = input_files.read_input_files(files, options)
        network = input_files.build_series_with_sites(records, sites, stations_path)
        with show_progress_bars() as progress:
            from analytics.evaluation.network import build_evaluation_tables

            tables = build_evaluation_tables(network, settings, progress)
        if not tables:
            raise FormatError(
                "nothing to evaluate: that takes a series with some hundred values, or rain gauges "
                "that share two months; radar grids are not covered"
            )
        for table in tables:
            echo(f"\n{table.to_markdown()}")
