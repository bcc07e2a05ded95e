"""Imports from the watched directory: NETWORK/FILE, or NETWORK/SOURCE/FILE for a saved mapping.

The directory is never written to. A file is recorded as imported in the import's own transaction,
so neither a crash nor a second machine imports it twice. A file that cannot be imported is
quarantined: its error and a copy are kept for an administrator.
"""

import hashlib
import logging
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from io import BytesIO
from zlib import crc32

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from stations.formats.appended_rows import find_appended_rows
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file
from stations.formats.records import ParseResult
from stations.models import InboxFile, Network, Role
from stations.services import locks, permissions
from stations.services.errors import InvalidRequestError
from stations.services.ingestion import importer, inbox_files
from stations.services.ingestion.inbox_files import DirectoryEntry
from stations.services.scheduling import runs
from stations.storage import original_files
from stations.storage.hashing import hash_json

MIN_FILE_AGE = timedelta(seconds=2)  # since its last change, before a file is read
# After this time, an unterminated last line counts as complete, and a file that keeps changing is
# read anyway.
WRITE_TIMEOUT = timedelta(seconds=60)
MAX_FILE_BYTES = 500_000_000
MAX_QUICK_SCAN_FILE_BYTES = 8_000_000
MAX_QUICK_SCAN_SECONDS = 2
_MAX_HEADER_LINES = 4  # so many complete lines may contain no data row yet
_ADVISORY_LOCK_KIND = 0x1B0C  # distinguishes the inbox's advisory locks from all others
_BINARY_PROBE_BYTES = 4096
_BINARY_MAGIC_NUMBERS = (b"PAR1", b"PK", b"\x1f\x8b")  # Parquet, ZIP, gzip

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _ImportTarget:
    """The network and parse options that a directory's path specifies for its files."""

    network: Network | None
    options: ParseOptions | None
    error: str = ""  # why `network` or `options` is None

    @property
    def signature(self) -> str:
        """A hash of the target. Quarantined files are retried when it changes."""
        network_name = self.network.name if self.network else None
        overrides = self.options.to_json(exclude_defaults=True) if self.options else None
        return hash_json({"network": network_name, "options": overrides})[:16]


def scan_inbox(now: datetime | None = None, quick: bool = False) -> bool:
    """Import new and changed files, oldest first. One worker at a time scans each network.

    A `quick` scan skips large files, and all files after `MAX_QUICK_SCAN_SECONDS`. Returns whether
    it skipped any.
    """
    if not settings.INBOX_DIRECTORY.is_dir():
        return False
    now = now or timezone.now()
    files_by_directory = defaultdict(list)
    for file in inbox_files.iterate_files(settings.INBOX_DIRECTORY):
        files_by_directory[file.path.rpartition("/")[0]].append(file)

    has_skipped_files = False
    elapsed_seconds = 0.0
    for directory, files in sorted(files_by_directory.items()):
        network_hash = crc32(directory.partition("/")[0].encode())
        with locks.try_advisory_lock(_ADVISORY_LOCK_KIND, network_hash) as is_acquired:
            if not is_acquired:
                continue
            target = _resolve_target(directory)
            for file in _select_changed_files(files, target):
                is_large = file.stat_result.st_size > MAX_QUICK_SCAN_FILE_BYTES
                if quick and (is_large or elapsed_seconds > MAX_QUICK_SCAN_SECONDS):
                    has_skipped_files = True
                    continue
                start_time = time.monotonic()
                _process_file(file, target, now)
                elapsed_seconds += time.monotonic() - start_time
    return has_skipped_files


def list_quarantined_files(user: permissions.Actor) -> QuerySet[InboxFile]:
    """Return the files whose import failed. Only the operator sees those without a network."""
    quarantined = (
        InboxFile.objects.exclude(error="")
        .filter(staged_upload__upload=None)
        .select_related("network")
    )
    if permissions.is_operator(user):
        return quarantined
    administered = permissions.list_accessible_networks(user, Role.ADMINISTRATOR)
    return quarantined.filter(network__in=administered)


def dismiss_quarantined_file(user: permissions.Actor, pk: int) -> None:
    """Delete a file's error and its staged copy. The file is read again when it changes."""
    with transaction.atomic():
        if inbox_file := list_quarantined_files(user).filter(pk=pk).first():
            _clear_quarantine(inbox_file)
            inbox_file.save(update_fields=["error", "staged_upload"])


def _resolve_target(directory: str) -> _ImportTarget:
    """Look up the network and source of `directory`, which is NETWORK or NETWORK/SOURCE."""
    network_name, _, subdirectories = directory.partition("/")
    source_name = subdirectories.partition("/")[0]
    if not (network := Network.objects.filter(name=network_name).first()):
        cause = (
            f"There is no network called {network_name}."
            if network_name
            else "It names no network."
        )
        error = f"{cause} A file belongs in a directory with its network's name."
        return _ImportTarget(None, None, error)
    source = network.sources.filter(name=source_name).first()
    if source_name and not source:
        return _ImportTarget(network, None, f"{network} has no saved mapping called {source_name}.")
    options = ParseOptions.from_json(source.options) if source else ParseOptions()
    return _ImportTarget(network, importer.apply_network_timezone(options, network))


def _select_changed_files(
    files: list[DirectoryEntry], target: _ImportTarget
) -> list[DirectoryEntry]:
    """Return the files whose metadata or target changed since their last scan, oldest first."""
    scanned = InboxFile.objects.filter(path__in=[file.path for file in files]).order_by("pk")
    signatures = dict(scanned.values_list("path", "signature"))
    target_signature = target.signature
    changed = [
        file
        for file in files
        if signatures.get(file.path) != f"{file.signature} {target_signature}"
    ]
    return sorted(changed, key=lambda file: (file.stat_result.st_mtime_ns, file.parts))


def _process_file(file: DirectoryEntry, target: _ImportTarget, now: datetime) -> None:
    """Import `file` unless it is still being written. Transient errors leave it for a retry."""
    inbox_file = InboxFile.objects.filter(path=file.path).first()
    inbox_file = inbox_file or InboxFile.objects.create(path=file.path, scanned_at=now)
    age = timedelta(seconds=now.timestamp() - file.stat_result.st_ctime)
    if age < MIN_FILE_AGE and now - inbox_file.scanned_at < WRITE_TIMEOUT:
        return
    stored = InboxFile.objects.filter(pk=inbox_file.pk)
    try:
        _import_or_quarantine(inbox_file, target, file, now, is_complete=age >= WRITE_TIMEOUT)
    except FileNotFoundError:
        stored.update(attempts=0)
    except (InterfaceError, OperationalError, OSError) as error:  # not caused by the file
        message = f"It will be tried again: {getattr(error, 'strerror', None) or error}"
        stored.update(attempts=0, network=target.network, error=message.partition("\n")[0])


def _import_or_quarantine(
    inbox_file: InboxFile,
    target: _ImportTarget,
    file: DirectoryEntry,
    now: datetime,
    is_complete: bool,
) -> None:
    """Import `file`. Unless it `is_complete`, an unterminated last line is left for later."""
    # Saved first and reset with the result, so that only a crashed worker leaves it incremented.
    inbox_file.attempts += 1
    inbox_file.save(update_fields=["attempts"])
    attempt_count = inbox_file.attempts
    inbox_file.attempts = 0
    inbox_file.signature = f"{file.signature} {target.signature}"
    inbox_file.scanned_at = now
    inbox_file.network = target.network
    content: bytes | None = None
    try:
        if attempt_count > runs.MAX_ATTEMPTS:
            raise InvalidRequestError(
                "The worker stopped several times in this file. It may be out of memory."
            )
        content = _read_stable_content(file, is_complete)
        if content is None:
            inbox_file.signature = ""  # makes the next scan read the file again
        elif target.network and target.options:
            importable = content if is_complete else _trim_partial_line(content, inbox_file)
            is_trimmed = len(importable) != len(content)
            if is_trimmed:
                inbox_file.signature = ""
            if not inbox_file.staged_upload_id:
                inbox_file.error = ""
            if not is_trimmed or importable.count(b"\n") > _MAX_HEADER_LINES:
                _import_content(inbox_file, target.network, target.options, file.name, importable)
        else:
            raise InvalidRequestError(target.error)
        inbox_file.save()
    except InterfaceError, OperationalError, OSError:
        raise
    except (FormatError, InvalidRequestError) as error:
        _quarantine_file(inbox_file, target, file.name, content or b"", str(error))
    except Exception as error:
        logger.exception("The import of %s failed", inbox_file)
        message = f"{type(error).__name__}: {error}"
        _quarantine_file(inbox_file, target, file.name, content or b"", message)


def _read_stable_content(file: DirectoryEntry, is_complete: bool) -> bytes | None:
    """Return the file's content up to its listed size, or None if it was rewritten meanwhile."""
    size = file.stat_result.st_size
    if size > MAX_FILE_BYTES:
        raise InvalidRequestError(
            f"It has over {MAX_FILE_BYTES // 10**6} MB. Use `qcportal import`."
        )
    with inbox_files.open_inbox_file(settings.INBOX_DIRECTORY, file) as stream:
        content = stream.read(size)
        stream.seek(0)
        is_stable = len(content) == size and stream.read(size) == content
        current = DirectoryEntry(file.parts, os.fstat(stream.fileno()))
    if not is_stable or (is_complete and current.signature != file.signature):
        return None
    return content


def _trim_partial_line(content: bytes, inbox_file: InboxFile) -> bytes:
    """Remove an unterminated last line from plain text, because it may end within a number."""
    is_binary = b"\0" in content[:_BINARY_PROBE_BYTES] or content.startswith(_BINARY_MAGIC_NUMBERS)
    is_terminated = content.endswith((b">", b"\r"))  # XML, or lines that end with CR
    if is_binary or is_terminated or _hash_content(content) == inbox_file.sha256:
        return content
    return content[: max(content.rfind(b"\n") + 1, _count_imported_bytes(content, inbox_file))]


def _import_content(
    inbox_file: InboxFile, network: Network, options: ParseOptions, name: str, content: bytes
) -> None:
    """Import `content`. If the file was only appended to, store only its new rows and bytes."""
    offset = _count_imported_bytes(content, inbox_file)
    if len(content) == offset:
        return
    parse_results = [_parse_content(name, content, options)]
    if offset:
        try:
            previous_result = _parse_content(name, content[:offset], options)
            parse_results = list(find_appended_rows(parse_results[0], previous_result))
        except FormatError:  # the mapping has changed since the previous import
            offset = 0
    with (
        locks.lock_network(network),
        original_files.open_temporary_copy(name, BytesIO(content[offset:])) as path,
    ):
        # A second result holds rows that replace those read from an incomplete last line.
        for replace, parse_result in zip((False, True), parse_results, strict=False):
            if parse_result.records:
                upload = importer.import_parse_results(
                    None, network, [parse_result], options, replace=replace
                )
                upload.files.create(
                    name=name, original_id=original_files.store_original(path), offset=offset
                )
        _supersede_failure(inbox_file, content)
        inbox_file.size = len(content)
        inbox_file.sha256 = _hash_content(content)
        inbox_file.save()


def _parse_content(name: str, content: bytes, options: ParseOptions) -> ParseResult:
    with original_files.open_temporary_copy(name, BytesIO(content)) as path:
        return parse_file(path, options)


def _quarantine_file(
    inbox_file: InboxFile, target: _ImportTarget, name: str, content: bytes, error: str
) -> None:
    """Record `error` and stage a copy of `content`, because the sender may delete the file."""
    inbox_file.refresh_from_db(fields=["size", "sha256", "staged_upload", "error"])
    with transaction.atomic():
        _supersede_failure(inbox_file, content)
        inbox_file.error = error.replace("\0", "")
        if target.network and content:
            options = target.options.to_json() if target.options else {}
            inbox_file.staged_upload = target.network.staged_uploads.create(
                options=options, error=inbox_file.error
            )
            inbox_file.staged_upload.files.create(
                name=name, content=original_files.compress_file(BytesIO(content))
            )
        inbox_file.save()
    logger.warning("%s is quarantined: %s", inbox_file, error)


def _supersede_failure(inbox_file: InboxFile, content: bytes) -> None:
    """Clear an earlier failure of this path if `content` starts with its staged copy.

    Otherwise the failure stays listed, and saving `inbox_file` inserts a new row.
    """
    copy = inbox_file.staged_upload and inbox_file.staged_upload.files.first()
    if copy and not content.startswith(original_files.open_compressed(copy.content).read()):
        inbox_file.pk = None
        inbox_file.staged_upload = None
        inbox_file.error = ""
    else:
        _clear_quarantine(inbox_file)


def _clear_quarantine(inbox_file: InboxFile) -> None:
    """Reset the error, and delete the staged copy unless its import is queued."""
    if inbox_file.staged_upload and not inbox_file.staged_upload.is_queued:
        inbox_file.staged_upload.delete()
    inbox_file.staged_upload = None
    inbox_file.error = ""


def _count_imported_bytes(content: bytes, inbox_file: InboxFile) -> int:
    """Return the size of the content imported so far if `content` starts with it, else 0."""
    is_prefix = _hash_content(content[: inbox_file.size]) == inbox_file.sha256
    return inbox_file.size if is_prefix else 0


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
