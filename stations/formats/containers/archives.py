"""Extraction of gzip and zip archives, with limits on size and member count."""

import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from stations.formats.containers import text
from stations.formats.errors import FormatError

MAX_COMPRESSION_RATIO = 300  # tables compress by a factor of 5 to 50
MAX_MEMBERS = 10_000
_ALWAYS_ALLOWED_BYTES = 1 << 20  # allowed regardless of the compression ratio
_CHUNK_BYTES = 1 << 20
_PREFIX_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MEMBER_SIGNATURE = b"PK\x03\x04"
_ZIP_END_SIGNATURE = b"PK\x05\x06"
_MAX_ZIP_END_RECORD_BYTES = 22 + (1 << 16)  # the fixed fields and the archive comment
_MAX_ZIP_DIRECTORY_BYTES = 1000 * MAX_MEMBERS
_ZIP_ENCRYPTED_FLAG = 1
_SUPPORTED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_WORKBOOK_MEMBER_NAMES = ("[Content_Types].xml", "mimetype")  # of XLSX and ODS files
_CORRUPTION_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


def read_file_prefix(path: Path) -> bytes:
    """Return the first bytes of a file. Raise `FormatError` if it is unreadable or too large."""
    try:
        if path.exists() and not path.is_file():
            hint = f". Name its files, as in {path.name}/*" if path.is_dir() else ""
            raise FormatError(f"{path.name}: this is a directory or a pipe, not a file{hint}")
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            return file.read(_PREFIX_BYTES)
    except OSError as error:
        raise FormatError(f"{path.name}: {error.strerror}") from error


@contextmanager
def extract_archive(path: Path) -> Iterator[list[Path]]:
    """Provide an archive's members as temporary files, or `[path]` for any other file.

    A workbook is a zip file too, but is not extracted.
    """
    prefix = read_file_prefix(path)
    with tempfile.TemporaryDirectory(prefix="qcportal-") as directory:
        try:
            if prefix.startswith(_GZIP_MAGIC):
                files = [_extract_gzip(path, Path(directory, path.name))]
            elif prefix.startswith((_ZIP_MEMBER_SIGNATURE, _ZIP_END_SIGNATURE)):
                files = _extract_zip(path, Path(directory))
            else:
                files = [path]
        except _CORRUPTION_ERRORS as error:
            raise FormatError(f"{path.name}: the archive is damaged or cut short") from error
        yield files


def _extract_gzip(path: Path, target: Path) -> Path:
    with (
        path.open("rb") as archive_file,
        gzip.GzipFile(fileobj=archive_file) as source,
        target.open("wb") as target_file,
    ):
        while chunk := source.read(_CHUNK_BYTES):
            _check_size(path, target_file.tell() + len(chunk), archive_file.tell())
            target_file.write(chunk)
    return target


def _extract_zip(path: Path, directory: Path) -> list[Path]:
    with path.open("rb") as archive_file:
        _check_central_directory(path, archive_file)
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not (member.is_dir() or _is_macos_metadata(member.filename))
        ]
        # zipfile never extracts more than a member's declared `file_size`.
        _check_size(path, sum(member.file_size for member in members), path.stat().st_size)
        if any(member.filename in _WORKBOOK_MEMBER_NAMES for member in members):
            return [path]
        if len(members) > MAX_MEMBERS:
            raise FormatError(f"{path.name}: over {MAX_MEMBERS:,} files; split the archive")
        if any(
            member.flag_bits & _ZIP_ENCRYPTED_FLAG
            or member.compress_type not in _SUPPORTED_COMPRESSION
            for member in members
        ):
            raise FormatError(f"{path.name}: it has a password or a rare compression; unpack it")
        if len({member.filename for member in members}) < len(members):
            raise FormatError(f"{path.name}: two of its files have one name; unpack it")
        try:
            return [Path(archive.extract(member, directory)) for member in members]
        except OSError as error:
            raise FormatError(f"{path.name}: it cannot be unpacked: {error.strerror}") from error


def _check_central_directory(path: Path, archive_file: IO[bytes]) -> None:
    """Check the declared size of the member list before zipfile loads all of it into memory."""
    archive_file.seek(max(path.stat().st_size - _MAX_ZIP_END_RECORD_BYTES, 0))
    _, signature, end_record = archive_file.read().rpartition(_ZIP_END_SIGNATURE)
    directory_bytes = int.from_bytes(end_record[8:12], "little")
    if signature and directory_bytes > _MAX_ZIP_DIRECTORY_BYTES:
        raise FormatError(f"{path.name}: over {MAX_MEMBERS:,} files; split the archive")


def _is_macos_metadata(name: str) -> bool:
    return any(part.startswith(("._", ".DS", "__MACOSX")) for part in PurePosixPath(name).parts)


def _check_size(path: Path, size: int, compressed_size: int | None = None) -> None:
    if compressed_size is not None and size > max(
        compressed_size * MAX_COMPRESSION_RATIO, _ALWAYS_ALLOWED_BYTES
    ):
        raise FormatError(f"{path.name}: unpacks to over {MAX_COMPRESSION_RATIO} times its size")
    if size > text.MAX_BYTES:
        raise FormatError(f"{path.name}: over {text.MAX_BYTES / 1e9:g} GB; split the file")
