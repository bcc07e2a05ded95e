"""The parsing options shared by all commands that read files. They supply what a file omits."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from qcportal.cli.console import handle_cli_errors
from stations.formats.options import ParseOptions, parse_column_mappings


def add_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `ParseOptions` parameter of `command` with the options that build it."""
    parameters = dict(inspect.signature(command, eval_str=True).parameters)
    shared_parameters = inspect.signature(_build_parse_options, eval_str=True).parameters
    [options_name] = (name for name in parameters if parameters[name].annotation is ParseOptions)
    del parameters[options_name]

    @wraps(command, assigned=("__name__", "__doc__"))
    def run_command(**arguments: Any) -> None:
        with handle_cli_errors():
            options = _build_parse_options(
                **{name: arguments.pop(name) for name in shared_parameters}
            )
        command(**arguments, **{options_name: options})

    signature = inspect.Signature([*parameters.values(), *shared_parameters.values()])
    run_command.__signature__ = signature  # type: ignore[attr-defined]
    return run_command


def _build_parse_options(
    station: Annotated[
        str, Option("--station", metavar="CODE", help="For a file that names no station.")
    ] = "",
    variable: Annotated[
        str, Option("--variable", metavar="NAME", help="For a file that names no variable.")
    ] = "",
    unit: Annotated[
        str, Option("--unit", metavar="SYMBOL", help="For values without a unit: cm, cfs...")
    ] = "",
    timezone: Annotated[
        str,
        Option(
            "--timezone", metavar="ZONE", help="For times without a zone: Europe/Madrid, +01:00..."
        ),
    ] = "",
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="For dates like 01/02/2024.")
    ] = None,
    decimal: Annotated[
        str, Option("--decimal", metavar="MARK", help="For numbers like 1,234: '.' or ','.")
    ] = "",
    sheet: Annotated[
        str, Option("--sheet", metavar="NAME", help="For a workbook with several tables.")
    ] = "",
    column_specs: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="HEADING=USE",
            help="A column's role: Zeit=time, Ort=station, 'W=water_level (cm)', x=ignore.",
        ),
    ] = None,
) -> ParseOptions:
    """Build `ParseOptions`. This signature declares the command-line options for Typer."""
    columns = parse_column_mappings(column_specs)
    return ParseOptions(
        station=station,
        variable=variable,
        unit=unit,
        timezone=timezone,
        dayfirst=dayfirst,
        decimal=decimal,
        sheet=sheet,
        columns=columns,
    )
