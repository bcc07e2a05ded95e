"""`qcportal serve` and `qcportal demo`: run all services of a site in the foreground."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from qcportal.cli.signals import handle_shutdown

HostOption = Annotated[
    str, typer.Option("--host", help="The address to listen on; 0.0.0.0 for all.")
]
PortOption = Annotated[
    int, typer.Option("--port", min=0, max=65535, help="The port; 0 for any that is free.")
]


def run_serve_command(host: HostOption = "127.0.0.1", port: PortOption = 8000) -> None:
    """Run the portal and all its services until Ctrl-C."""
    _serve_site(host, port, prepare=lambda: None)


def run_demo_command(host: HostOption = "127.0.0.1", port: PortOption = 8000) -> None:
    """Serve, with a simulated network of every kind, each with known faults."""
    _serve_site(host, port, prepare=_load_demo)


def _load_demo() -> None:
    from qcportal import demo

    if demo.load_demo_networks():
        typer.echo("Loaded the simulated networks. The dashboard shows their progress.", err=True)


def _serve_site(host: str, port: int, prepare: Callable[[], None]) -> None:
    """Start the services, print the URL and any initial credentials, and supervise them."""
    from qcportal.embedded.supervisor import start_supervisor
    from qcportal.paths import get_home_directory

    with handle_shutdown(exit_zero_on_signal=True):
        typer.echo(f"Starting qcportal in {get_home_directory()}", err=True)
        with start_supervisor(host, port, prepare) as supervisor:
            from django.conf import settings

            from qcportal.accounts import create_initial_admin

            with suppress(OSError):  # for example, a network share that is not mounted yet
                settings.INBOX_DIRECTORY.mkdir(exist_ok=True)
            lines = [
                f"qcportal is at http://{supervisor.authority}/",
                f"  Watching: {settings.INBOX_DIRECTORY}",
            ]
            if credentials := create_initial_admin():
                username, password = credentials
                lines += [f"  User:     {username}", f"  Password: {password}  (shown only once)"]
            else:
                lines += ["  Forgotten password? Run: qcportal manage changepassword USER"]
            typer.echo("\n".join([*lines, "Ctrl-C stops it."]))
            supervisor.supervise_services()
