"""Compression of original files."""

from io import BytesIO

import pyarrow as pa
import pytest

from stations.storage.original_files import compress_file, open_compressed

CONTENTS = pytest.mark.parametrize(
    "content", [b"", b"time,value\n" * 200_000], ids=["empty", "several blocks"]
)


@CONTENTS
def test_compression_round_trip_is_exact(content):
    assert open_compressed(memoryview(compress_file(BytesIO(content)))).read() == content


@CONTENTS
def test_frames_written_by_arrow_are_readable(content):
    """Databases hold such frames from release 0.1.0."""
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(content)
    assert open_compressed(sink.getvalue().to_pybytes()).read() == content
