"""`qcportal service`: run or health-check a single service."""

import os
from typing import Annotated, Literal

import typer

from qcportal.cli.commands.serve import HostOption, PortOption
from qcportal.cli.signals import handle_shutdown
from qcportal.errors import SiteError


def run_service_command(
    name: Annotated[Literal["web", "worker", "live", "beat"], typer.Argument(metavar="name")],
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
    process_count: Annotated[
        int | None,
        typer.Option("--processes", min=1, help="Process count of the web server or a worker."),
    ] = None,
    check_health: Annotated[
        bool,
        typer.Option(
            "--check", help="Only check its health on this machine; exit with 0 if healthy."
        ),
    ] = False,
) -> None:
    """Run one service, for a container or another machine."""
    from qcportal.embedded import standalone

    with handle_shutdown():
        if unset_variables := [
            variable for variable in ("DATABASE_URL", "BROKER_URL") if not os.getenv(variable)
        ]:
            raise SiteError(f"Set {' and '.join(unset_variables)}, or use `qcportal serve`.")
        service = standalone.SERVICE_CLASSES[name]()
        if not check_health:
            standalone.exec_service(service, host, port, process_count)
        if not standalone.is_healthy(service, host, port):
            raise SiteError(f"The {service.name} does not respond.")
