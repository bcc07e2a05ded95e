"""`qcportal tune`: search the hyperparameters of the Transformers for weather variables."""

from pathlib import Path
from typing import Annotated

import typer

from qcportal.cli import input_files
from qcportal.cli.console import echo, handle_cli_errors, show_progress_bars
from qcportal.cli.options import add_file_options
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions


@add_file_options
def run_tune_command(
    files: input_files.FilesArgument,
    output_path: Annotated[
        Path,
        typer.Option("--out", metavar="FILE", help="The tuned settings, as JSON for --settings."),
    ],
    stations_path: input_files.StationsOption = None,
    settings_path: input_files.SettingsOption = None,
    trial_count: Annotated[
        int, typer.Option("--trials", min=1, max=1000, help="Trials for each variable.")
    ] = 20,
    *,
    options: ParseOptions,
) -> None:
    """Tune the models for air and water temperature, wind and pressure. Needs no server."""
    from qcportal.cli import output_files

    with handle_cli_errors():
        if output_path.suffix.lower() != ".json":
            raise FormatError(
                f"{output_path}: the settings are JSON, so the name must end in .json"
            )
        if output_path.resolve() in {file.resolve() for file in [*files, stations_path] if file}:
            raise FormatError(f"{output_path} is one of the input files")
        output_files.require_writable(output_path)
        settings = input_files.load_settings(settings_path)
        records, sites = input_files.read_input_files(files, options)
        network = input_files.build_series_with_sites(records, sites, stations_path)
        with show_progress_bars() as progress:
            from analytics.continuous.training import tuning

            try:
                tuned_settings = tuning.tune_hyperparameters(
                    network, settings, progress, trial_count
                )
            except ValueError as error:
                raise FormatError(str(error)) from error
        settings_json = tuned_settings.model_dump_json(indent=2, exclude_defaults=True)
        output_files.write_file_atomically(output_path, [settings_json.encode(), b"\n"])
        for variable, hyperparameters in tuned_settings.buoys.nets.items():
            overrides = hyperparameters.model_dump(exclude_defaults=True)
            description = ", ".join(f"{field} {value}" for field, value in overrides.items())
            echo(f"{variable}: {description or 'the defaults'}")
        echo(f"\nWrote {output_path}")
