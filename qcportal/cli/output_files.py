"""Validation and atomic writing of the commands' output files."""

import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from analytics.core.channels import list_coordinate_columns
from stations.formats.errors import FormatError
from stations.formats.export.arrow_utils import format_iso_times
from stations.formats.export.result_tables import append_position_columns
from stations.formats.records import Record
from stations.formats.writers import WRITERS, Writer

TIME_COLUMN_INDEX = 2  # after station and variable


def validate_table_path(path: Path, other_paths: Iterable[Path | None]) -> None:
    """Apply `validate_output_path`, and require a supported table format."""
    get_table_writer(path)
    validate_output_path(path, other_paths)


def validate_output_path(path: Path, other_paths: Iterable[Path | None]) -> None:
    """Raise `FormatError` if `path` is one of `other_paths` or is not writable.

    Commands call this before their slow work, so that they fail early.
    """
    for other_path in filter(None, other_paths):
        if (
            path.samefile(other_path)
            if path.exists() and other_path.exists()
            else path == other_path
        ):
            raise FormatError(f"{path} is also an input or another output; choose another name")
    require_writable(path)


def require_writable(path: Path) -> None:
    """Raise `FormatError` unless `write_file_atomically` can write `path`."""
    if not path.parent.is_dir():
        raise FormatError(f"cannot write {path}: there is no directory {path.parent}")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise FormatError(f"cannot write {path}: it is read-only, or not a file")
    try:
        _get_temporary_path(path).touch()
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror}") from error
    _get_temporary_path(path).unlink()


def write_table(path: Path, tables: Iterable[pa.Table], records: list[Record]) -> None:
    """Write `tables`, one per record, to `path` as a single table.

    A column has one type, so times are written as text if the records' time bases differ.
    """
    if not records:
        raise FormatError(f"cannot write {path}: there are no values")
    coordinate_columns = list_coordinate_columns(record.key for record in records)
    tables = (
        append_position_columns(table, record.key.channel, coordinate_columns)
        for table, record in zip(tables, records, strict=True)
    )
    if len({record.time_basis for record in records}) > 1:
        tables = (
            table.set_column(TIME_COLUMN_INDEX, "time", format_iso_times(table["time"]))
            for table in tables
        )
    write_file_atomically(path, get_table_writer(path)(tables))


def write_file_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to a temporary file and rename it, so that a failure leaves `path` intact."""
    temporary_path = _get_temporary_path(path)
    try:
        with temporary_path.open("wb") as file:
            file.writelines(chunks)
        temporary_path.replace(path.resolve())
    finally:
        temporary_path.unlink(missing_ok=True)


def _get_temporary_path(path: Path) -> Path:
    return path.resolve().with_name(f".qcportal-{os.getpid()}.part")


def get_table_writer(path: Path) -> Writer:
    """Return the writer for the extension of `path`."""
    if writer := WRITERS.get(path.suffix.lower().removeprefix(".")):
        return writer
    extensions = ", ".join(f".{extension}" for extension in WRITERS)
    raise FormatError(f"cannot write {path}: its name must end in one of {extensions}")
