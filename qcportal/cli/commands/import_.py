"""`qcportal import`: store files in the site's database and queue their check."""

import dataclasses
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from analytics.core.formatting import format_count
from qcportal.cli import input_files
from qcportal.cli.console import echo, show_progress_bars
from qcportal.cli.options import add_file_options
from qcportal.cli.signals import handle_shutdown
from qcportal.errors import SiteError
from stations.formats.options import ParseOptions

if TYPE_CHECKING:
    from qcportal.embedded.managed_process import ManagedProcess
    from stations.formats.parse_report import ParseReport
    from stations.models import Run
    from stations.services.ingestion.importer import ImportResult


PROGRESS_MESSAGE_COUNT = 10  # `--wait` prints the progress after each tenth of the run


@add_file_options
def run_import_command(
    network_name: Annotated[
        str, typer.Option("--network", help="The network's name; a new one is created.")
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="files", help=f"Files of values: {input_files.SUPPORTED_FORMATS_HELP}."
        ),
    ] = None,
    stations_path: input_files.StationsOption = None,
    visits_path: Annotated[
        Path | None, typer.Option("--visits", metavar="FILE", help="A table of field visits.")
    ] = None,
    reviewed: Annotated[
        bool,
        typer.Option(
            "--reviewed", help="Reviewed history: import its corrections, qualifiers and approval."
        ),
    ] = False,
    review_start: Annotated[
        datetime | None,
        typer.Option(
            "--review-from",
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="Keep earlier episodes out of the queue.",
        ),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the check finishes.")] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Let new values supersede stored ones, which are kept."),
    ] = False,
    *,
    options: ParseOptions,
) -> None:
    """Store files in the portal, and queue their check."""
    from django.db import transaction

    from qcportal.embedded.bootstrap import open_site

    if not (files or stations_path or visits_path):
        raise typer.BadParameter("name files of values, --stations or --visits")
    options = dataclasses.replace(options, reviewed=reviewed)
    with handle_shutdown(), open_site() as services:
        from stations.services import configuration
        from stations.services.ingestion import importer
        from stations.services.ingestion.visits import import_visits
        from stations.services.scheduling import runs

        import_result = visit_result = None
        # One transaction, so that a rejected file does not leave an empty network behind.
        with show_progress_bars() as progress, transaction.atomic():
            network = configuration.get_or_create_network(network_name)
            if review_start:
                configuration.set_review_start(None, network, review_start.date())
            if files or stations_path:
                import_result = importer.import_files(
                    None, network, files or [], options, stations_path, replace, progress
                )
            if visits_path:
                visit_result = import_visits(None, network, visits_path, options)
            run = runs.find_pending_run(network)
        if import_result:
            _print_import_result(import_result)
        if visit_result:
            new_visits = format_count(visit_result.new_count, "new visit")
            input_files.print_file_report(
                visit_result.report, f"{new_visits}, {visit_result.repeated_count:,} repeated"
            )
        if run and wait:
            _wait_for_check(run, services)
        elif run:
            echo("The check is queued. It runs while `qcportal serve` does.")


def _print_import_result(result: ImportResult) -> None:
    for parse_result in result.parse_results:
        input_files.print_parse_result(parse_result)
    reports: list[ParseReport] = [*result.parse_results]
    if station_list := result.station_list:
        input_files.print_file_report(
            station_list, format_count(len(station_list.sites), "station")
        )
        reports.append(station_list)
    upload = result.upload
    counts = (
        f"{upload.new:,} new, {upload.repeated:,} repeated, "
        f"{upload.conflicting:,} conflicting, {upload.rejected:,} rejected"
    )
    if upload.held:
        counts += f", {upload.held:,} held"
    echo(f"{upload.network.name}: {counts}")

    # The upload repeats the notes and problems of its files, which were printed above.
    file_prefixes = tuple(f"{report.file_name}: " for report in reports)
    upload_notes = [note for note in upload.notes if not note.startswith(file_prefixes)]
    for note in upload_notes[: input_files.MAX_PRINTED_ITEMS]:
        echo(f"  {note}")
    file_problems = {str(problem) for report in reports for problem in report.problems}
    conflicts = [line for line in upload.problems if line not in file_problems]
    for line in conflicts[: input_files.MAX_PRINTED_ITEMS]:
        echo(f"  {line}")
    if conflicts and upload.replace:
        echo("  The new values apply; the earlier ones are kept in their uploads.")
    elif conflicts:
        echo("  The stored values still apply. To supersede them, import again with --replace.")


def _wait_for_check(run: Run, services: list[ManagedProcess]) -> None:
    """Wait for `run`, sharing a running server's workers and scheduler or else starting them."""
    from qcportal.embedded.app_processes import build_background_services
    from stations.models import Episode, RunState
    from stations.services.ingestion import uploads
    from stations.services.scheduling import runs

    with ExitStack() as stack, show_progress_bars() as progress:
        services = [*services, *map(stack.enter_context, build_background_services())]
        last_printed_step = 0

        def handle_progress(stage: str, completed: int, total: int) -> None:
            """Restart any stopped service, and report the progress of the run."""
            nonlocal last_printed_step
            for service in services:
                service.ensure_running()
            progress(stage, completed, total)
            step = int(PROGRESS_MESSAGE_COUNT * run.completed_fraction)
            if run.remaining_time and step > last_printed_step:
                last_printed_step = step
                echo(uploads.format_run_progress(run), to_stderr=True)

        run = runs.wait_for_run(run, handle_progress)
    if run.state == RunState.FAILED:
        raise SiteError(f"The values are stored, but their check failed: {run.error}")
    episodes = Episode.objects.filter(series__station__network=run.network).filter_open()
    faults = format_count(episodes.filter_faults().count(), "fault")
    gaps = format_count(episodes.filter_gaps().count(), "gap")
    echo(f"Checked: {faults} and {gaps} await review.")
    for note in runs.list_model_notes(run.network)[: input_files.MAX_PRINTED_ITEMS]:
        echo(f"  Note: {note}")
