"""`qcportal manage`: run Django's management commands with the backends started."""

import signal
from typing import Annotated

import typer

from qcportal.cli.signals import handle_shutdown


def run_manage_command(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="arguments")] = None,
) -> None:
    """Run one of Django's commands, such as changepassword."""
    from django.core.management import execute_from_command_line

    from qcportal.embedded.bootstrap import start_backends

    with handle_shutdown(), start_backends():
        # Restore the default handler, so that Ctrl-C does not exit an interactive shell.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        execute_from_command_line(["manage.py", *(arguments or [])])
