"""Staged uploads: files from the upload page, kept until their parse options are confirmed.

A worker then imports them.
"""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from django.contrib.auth.models import User
from django.core.files import File
from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone
from psycopg.errors import DiskFull

from stations import task_names
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.preview import FilePreview, preview_file
from stations.formats.station_list import StationList, read_stations
from stations.models import Network, Role, Source, StagedFile, StagedUpload
from stations.services import locks, permissions
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.ingestion import importer
from stations.services.scheduling import runs
from stations.storage import original_files

RETENTION_PERIOD = timedelta(days=7)

logger = logging.getLogger(__name__)


def create_staged_upload(
    user: User,
    network: Network,
    files: Sequence[File],
    stations: File | None = None,
    source: Source | None = None,
) -> StagedUpload:
    """Stage `files` and the station list `stations`, with the parse options of `source`.

    Also deletes the network's staged uploads that are older than `RETENTION_PERIOD`.
    """
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    if not (files or stations):
        raise InvalidRequestError("Choose at least one file.")
    with transaction.atomic():
        expired = network.staged_uploads.filter(
            created__lt=timezone.now() - RETENTION_PERIOD, is_queued=False
        )
        expired.filter(inbox_file=None).delete()  # this may be the only copy of a quarantined file
        staged_upload = network.staged_uploads.create(
            user=user, options=source.options if source else {}
        )
        for file in (*files, *([stations] if stations else [])):
            content = original_files.compress_file(file)
            staged_upload.files.create(
                name=file.name or "", lists_stations=file is stations, content=content
            )
    return staged_upload


def preview_staged_file(user: User, file: StagedFile) -> FilePreview:
    """Parse the start of `file` with the options that its import would use."""
    staged_upload = file.staged_upload
    permissions.require_role(user, staged_upload.network, Role.ADMINISTRATOR)
    options = ParseOptions.from_json(staged_upload.options)
    with _open_temporary_copy(file) as path:
        return preview_file(
            path, replace(options, timezone=options.timezone or staged_upload.network.timezone)
        )


def read_staged_station_list(user: User, file: StagedFile) -> StationList:
    """Parse `file` as a station list."""
    permissions.require_role(user, file.staged_upload.network, Role.ADMINISTRATOR)
    with _open_temporary_copy(file) as path:
        return read_stations(path)


def save_import_options(
    user: User, staged_upload: StagedUpload, options: ParseOptions, replaces: bool
) -> None:
    """Save the options for the import. Raises ConflictError if it is already queued or done."""
    permissions.require_role(user, staged_upload.network, Role.ADMINISTRATOR)
    editable = StagedUpload.objects.filter(pk=staged_upload.pk, is_queued=False, upload=None)
    if not editable.update(options=options.to_json(), replace=replaces, error=""):
        raise ConflictError("These files are already being imported.")
    staged_upload.refresh_from_db()


def enqueue_import(user: User, staged_upload: StagedUpload, source: str = "") -> None:
    """Enqueue the import. If `source` is set, also save the parse options under that name."""
    permissions.require_role(user, staged_upload.network, Role.ADMINISTRATOR)
    with transaction.atomic():
        if source:
            staged_upload.network.sources.update_or_create(
                name=source, defaults={"options": staged_upload.options}
            )
        unqueued = StagedUpload.objects.filter(pk=staged_upload.pk, is_queued=False, upload=None)
        unqueued.update(is_queued=True, user=user, attempts=0, stage="", done=0, total=0, error="")
        transaction.on_commit(
            partial(runs.send_task, task_names.IMPORT_STAGED_UPLOAD, staged_upload.pk)
        )


def process_staged_upload(pk: int) -> None:
    """Import a queued staged upload unless another worker has locked it. Store any error on it."""
    with locks.try_staged_upload_lock(StagedUpload(pk=pk)) as is_acquired:
        if not is_acquired:
            return
        staged_upload = StagedUpload.objects.filter(pk=pk, is_queued=True).first()
        if not staged_upload:
            return
        staged_upload.attempts += 1
        staged_upload.save(update_fields=["attempts"])
        try:
            _import_staged_files(staged_upload)
        except (InterfaceError, OperationalError) as error:
            if not isinstance(error.__cause__, DiskFull):
                raise  # the database is unavailable; `resume_runs` sends the task again
            staged_upload.error = "The server's disk is full. Import again when there is room."
        except OSError as error:
            staged_upload.error = f"The server could not write its working copy: {error.strerror}."
        except (FormatError, InvalidRequestError) as error:
            staged_upload.error = str(error)
        except Exception as error:
            logger.exception("The import of %s failed", staged_upload)
            staged_upload.error = f"{type(error).__name__}: {error}"
        staged_upload.is_queued = False
        staged_upload.save()
        if staged_upload.upload:
            staged_upload.files.all().delete()


def _import_staged_files(staged_upload: StagedUpload) -> None:
    if staged_upload.attempts > runs.MAX_ATTEMPTS:
        raise InvalidRequestError(
            "The worker stopped several times in this import. It may be out of memory."
        )
    with ExitStack() as stack:
        data_paths = []
        station_list_path = None
        for file in staged_upload.files.iterator(chunk_size=1):
            path = stack.enter_context(_open_temporary_copy(file))
            if file.lists_stations:
                station_list_path = station_list_path or path
            else:
                data_paths.append(path)
        result = importer.import_files(
            staged_upload.user,
            staged_upload.network,
            data_paths,
            options=ParseOptions.from_json(staged_upload.options),
            station_list_path=station_list_path,
            replace=staged_upload.replace,
            progress=runs.make_progress_recorder(staged_upload),
        )
        staged_upload.upload = result.upload


def _open_temporary_copy(file: StagedFile) -> AbstractContextManager[Path]:
    return original_files.open_temporary_copy(
        file.name, original_files.open_compressed(file.content)
    )
