"""Tests for encoding detection and size limits when reading text blocks."""

import gzip

import pytest

from analytics.core.progress import ignore_progress
from stations.formats.containers import text
from stations.formats.containers.archives import extract_archive
from stations.formats.errors import FormatError


def read_all_text(path):
    with extract_archive(path) as [text_file]:
        return "".join(block for _, block in text.read_text_blocks(text_file, ignore_progress))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("line_count", range(14, 18))
def test_encoding_is_detected_from_non_ascii_text_after_first_block(
    write_file, monkeypatch, encoding, line_count
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 64)
    content = "A,1\n" * line_count + "Köé,2\n" * 30
    assert read_all_text(write_file(content.encode(encoding))) == content


@pytest.mark.parametrize(
    ("limit", "size", "message"),
    [
        ("MAX_BYTES", 100, "split the file"),
        ("MAX_LINES", 50, "over 50 rows"),
        ("BLOCK_CHARACTERS", 2, "a row"),
    ],
)
def test_file_exceeding_limit_raises_error(write_file, monkeypatch, limit, size, message):
    monkeypatch.setattr(text, limit, size)
    with pytest.raises(FormatError, match=message):
        read_all_text(write_file("A,1.25\n" * 51))


def test_gzip_with_excessive_compression_ratio_raises_error(write_file):
    with pytest.raises(FormatError, match="unpacks to over 300 times its size"):
        read_all_text(write_file(gzip.compress(b"\n" * 10_000_000) * 1000))


def test_missing_file_and_directory_raise_errors(tmp_path):
    with pytest.raises(FormatError, match="absent: No such file"):
        read_all_text(tmp_path / "absent")
    with pytest.raises(FormatError, match="a directory"):
        read_all_text(tmp_path)
