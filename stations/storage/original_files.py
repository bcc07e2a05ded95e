"""Storage of imported files, byte for byte."""

import hashlib
import shutil
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from stations.models import Original

COMPRESSION_LEVEL = 1  # the fastest standard level: imports wait for it
READ_BLOCK_BYTES = 1 << 20


def store_original(path: Path) -> str:
    """Store the file at `path` unless its content is stored already, and return its SHA-256."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if not Original.objects.filter(pk=sha256).exists():
            file.seek(0)
            original = Original(sha256, path.stat().st_size, compress_file(file))
            Original.objects.bulk_create([original], ignore_conflicts=True)
    return sha256


def compress_file(file: IO[bytes]) -> bytes:
    """Compress the rest of `file` into one Zstandard frame."""
    # Unlike `ZstdFile`, the compressor also writes a frame for an empty file.
    compressor = zstd.ZstdCompressor(COMPRESSION_LEVEL)
    content = BytesIO()
    while block := file.read(READ_BLOCK_BYTES):
        content.write(compressor.compress(block))
    content.write(compressor.flush())
    return content.getvalue()


def open_compressed(content: bytes | memoryview) -> IO[bytes]:
    """Open the output of `compress_file` for reading."""
    return cast(IO[bytes], zstd.open(BytesIO(content)))


@contextmanager
def open_temporary_copy(name: str, file: IO[bytes]) -> Iterator[Path]:
    """Copy `file` to a temporary path that keeps `name`, which may supply the station's code."""
    with TemporaryDirectory(prefix="qcportal-") as directory:
        safe_name = Path(name).name.encode()[-200:].decode(errors="ignore").strip(".") or "file"
        with (path := Path(directory, safe_name)).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield path
