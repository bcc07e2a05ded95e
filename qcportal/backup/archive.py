"""The backup file format: a zip of `manifest.json` and each table in binary COPY format."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Literal
from zipfile import BadZipFile, ZipFile

from psycopg.sql import SQL, Composed, Identifier
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from qcportal.errors import SiteError

MANIFEST_FILENAME = "manifest.json"
BLOCK_SIZE_BYTES = 2**20
_MANIFEST_CONFIG = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class TableManifest(BaseModel):
    """One table's entry in the manifest. The JSON keys are part of the file format."""

    model_config = _MANIFEST_CONFIG

    name: str
    columns: list[str]
    row_count: int = Field(default=0, validation_alias="rows", serialization_alias="rows")

    def build_copy_statement(self, direction: Literal["TO STDOUT", "FROM STDIN"]) -> Composed:
        """Return the binary COPY statement for this table's columns."""
        columns = SQL(", ").join(map(Identifier, self.columns))
        return SQL(f"COPY {{}} ({{}}) {direction} (FORMAT binary)").format(
            Identifier(self.name), columns
        )


class Manifest(BaseModel):
    """The content of `manifest.json`. The JSON keys are part of the file format."""

    model_config = _MANIFEST_CONFIG

    format: Literal[1] = 1
    created_at: datetime = Field(validation_alias="made", serialization_alias="made")
    migrations: list[tuple[str, str]]  # (app label, name) of each applied migration
    tables: list[TableManifest]
    sequences: dict[str, int]  # last value by sequence name


def verify_backup(path: Path) -> Manifest:
    """Read every table in the backup at `path` to verify its CRC, and return the manifest."""
    with open_backup(path) as (archive, manifest):
        for table in manifest.tables:
            for _ in read_table_blocks(archive, table):
                pass
    return manifest


@contextmanager
def write_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file (mode 0600) that durably replaces `path` if the block succeeds."""
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        try:
            yield file
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    os.fsync(directory_descriptor)
    os.close(directory_descriptor)


@contextmanager
def open_backup(path: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    """Yield the archive and its manifest. Read errors, in the block too, become `SiteError`."""
    try:
        with ZipFile(path) as archive:
            yield archive, Manifest.model_validate_json(archive.read(MANIFEST_FILENAME))
    except (BadZipFile, KeyError, EOFError, zlib.error) as error:
        raise SiteError(f"{path} is damaged, or not a qcportal backup: {error}") from error
    except ValidationError as error:
        raise SiteError(f"{path} is not in a backup format that this release supports.") from error


def is_backup(path: Path) -> bool:
    """Return whether `path` is a zip archive with a valid manifest."""
    try:
        with open_backup(path):
            return True
    except SiteError:
        return False


def read_table_blocks(archive: ZipFile, table: TableManifest) -> Iterator[bytes]:
    """Yield the COPY data of `table` in blocks of `BLOCK_SIZE_BYTES`."""
    with archive.open(table.name) as member:
        while block := member.read(BLOCK_SIZE_BYTES):
            yield block
