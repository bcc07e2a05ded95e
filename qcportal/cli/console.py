"""Terminal output of the commands: text, error messages and progress bars."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from analytics.core.progress import ProgressCallback
from stations.formats.errors import FormatError


def echo(text: str = "", to_stderr: bool = False) -> None:
    """Print `text` with its control characters replaced."""
    typer.echo(_sanitise_text(text), err=to_stderr)


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Turn a `FormatError` or `OSError` into a message without a traceback, and exit status 1."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer exits silently on this error
    except (FormatError, OSError) as error:
        echo(f"Error: {error}", to_stderr=True)
        raise typer.Exit(1) from error


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    """Yield a callback that shows a bar per stage on stderr, or a line without a terminal."""
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskID,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
    )

    console = Console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task_ids: dict[str, TaskID] = {}

    def update_progress(stage: str, completed: int, total: int) -> None:
        if stage not in task_ids:
            task_ids[stage] = bars.add_task(_sanitise_text(stage))
            if not console.is_terminal:
                echo(f"{stage}...", to_stderr=True)
        bars.update(task_ids[stage], completed=completed, total=total)

    if console.is_terminal:
        with bars:
            yield update_progress
    else:
        yield update_progress


def _sanitise_text(text: str) -> str:
    """Replace control characters (except newline) and surrogates, to block terminal escapes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
