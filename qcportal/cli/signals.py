"""Signal and error handling for the commands that start services."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import typer

from qcportal.cli.console import echo, handle_cli_errors
from qcportal.errors import SiteError
from stations.services.errors import InvalidRequestError

SIGNAL_EXIT_STATUS_BASE = 128  # shells report an exit by signal N as status 128 + N


@contextmanager
def handle_shutdown(*, exit_zero_on_signal: bool = False) -> Iterator[None]:
    """Turn SIGINT, SIGTERM and SIGHUP into one `SystemExit`, which unwinds and stops the services.

    Expected errors are printed without a traceback, with exit status 1.
    """
    handled_signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores SIGHUP
        handled_signals.append(signal.SIGHUP)

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        for handled_signal in handled_signals:  # a second Ctrl-C must not interrupt the shutdown
            signal.signal(handled_signal, signal.SIG_IGN)
        raise SystemExit(0 if exit_zero_on_signal else SIGNAL_EXIT_STATUS_BASE + signal_number)

    for handled_signal in handled_signals:
        signal.signal(handled_signal, handle_signal)
    try:
        with handle_cli_errors():
            yield
    except (SiteError, InvalidRequestError) as error:
        echo(f"Error: {error}", to_stderr=True)
        raise typer.Exit(1) from None
