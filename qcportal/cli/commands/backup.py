"""`qcportal backup` and `qcportal restore`: save and load a site's database."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analytics.core.formatting import format_count
from qcportal.cli.console import echo, show_progress_bars
from qcportal.cli.signals import handle_shutdown
from qcportal.errors import SiteError

if TYPE_CHECKING:
    from qcportal.backup.archive import Manifest


def run_backup_command(
    output_path: Annotated[
        Path,
        typer.Argument(
            metavar="to", help="The file, or a directory for a file with a timestamped name."
        ),
    ],
) -> None:
    """Write a backup of the site to one file, even while it runs."""
    from qcportal.embedded.bootstrap import open_database

    if output_path.is_dir():
        output_path /= f"qcportal-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    with handle_shutdown():
        if not output_path.parent.is_dir():
            raise SiteError(f"There is no directory {output_path.parent}.")
        with open_database(), show_progress_bars() as progress:
            from qcportal.backup.dump import create_backup

            manifest = create_backup(output_path, progress)
        megabytes = output_path.stat().st_size / 1e6
        row_counts = _format_row_counts(manifest)
        echo(f"Wrote and verified {output_path} ({megabytes:,.1f} MB): {row_counts}.")


def run_restore_command(
    backup_path: Annotated[
        Path, typer.Argument(metavar="file", exists=True, dir_okay=False, help="A backup.")
    ],
) -> None:
    """Restore a backup into a site that has no networks yet."""
    from qcportal.backup.archive import verify_backup
    from qcportal.embedded.bootstrap import apply_migrations, open_database

    with handle_shutdown():
        verify_backup(backup_path)
        with open_database(), show_progress_bars() as progress:
            from qcportal.backup.restore import restore_backup

            manifest = restore_backup(backup_path, progress)
            apply_migrations()
        timestamp = f"{manifest.created_at:%Y-%m-%d %H:%M} UTC"
        echo(f"Restored the site as of {timestamp}: {_format_row_counts(manifest)}.")


def _format_row_counts(manifest: Manifest) -> str:
    row_counts = {table.name: table.row_count for table in manifest.tables}
    model_names = ("network", "series", "upload", "decision")
    return ", ".join(format_count(row_counts[f"stations_{name}"], name) for name in model_names)
