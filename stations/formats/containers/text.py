"""Decoding of a text file into blocks of complete lines."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from charset_normalizer import from_bytes

from analytics.core.arrays import Ints
from analytics.core.progress import ProgressCallback
from stations.formats.errors import FormatError, NoDataError

MAX_BYTES = 2_000_000_000  # uncompressed
MAX_LINES = 50_000_000
BLOCK_CHARACTERS = 1 << 21  # also the maximum length of a line
_MAX_QUOTED_CELL_LINES = (
    100  # lines by which a block may grow so that it ends outside a quoted cell
)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_NON_ASCII_BYTES = bytes(range(128, 256))
_SECTION_END_PATTERN = re.compile(r"^[^#\s].*\n\s*(?=#)", re.MULTILINE)  # data, then a comment
_MAX_SECTION_HEADER_LINES = 1000
_MAX_COMMENT_CHARACTERS = 999

DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())


class TextBlock(NamedTuple):
    """Consecutive complete lines of a file, each ending in a line feed."""

    first_row_number: int
    text: str


EMPTY_BLOCK = TextBlock(1, "")


def read_text_blocks(path: Path, progress: ProgressCallback) -> Iterator[TextBlock]:
    """Yield a file in blocks of about `BLOCK_CHARACTERS`, detecting its encoding."""
    try:
        size = path.stat().st_size
        with (
            path.open("rb") as binary_file,
            io.TextIOWrapper(binary_file, _detect_encoding(path)) as text_file,
        ):
            row_number = 1
            while block := _read_block(text_file, path.name):
                yield TextBlock(row_number, block.removeprefix("\ufeff"))
                row_number += block.count("\n")
                if row_number > MAX_LINES + 1:
                    raise FormatError(f"{path.name}: over {MAX_LINES:,} rows; split the file")
                progress(f"Reading {path.name}", binary_file.tell(), size)
    except UnicodeError as error:
        raise FormatError(f"{path.name}: the text mixes encodings; save it as UTF-8") from error
    except OSError as error:
        raise FormatError(f"{path.name}: {error.strerror}") from error


def split_sections(blocks: Iterator[TextBlock]) -> Iterator[list[TextBlock]]:
    """Yield the blocks of each section. A `#` line that follows data starts a new section."""
    section: list[TextBlock] = []
    for row_number, text in blocks:
        if section and text.startswith("#") and not _ends_with_comment(section[-1].text):
            yield section
            section = []
        elif len(section) == 1 and section[0].text.count("\n") < _MAX_SECTION_HEADER_LINES:
            # Merge the blocks, because the section's header may span both.
            previous_block = section.pop()
            row_number, text = previous_block.first_row_number, previous_block.text + text
        start = 0
        for match in _SECTION_END_PATTERN.finditer(text):
            section_text = text[start : match.end()]
            yield [*section, TextBlock(row_number, section_text)]
            section = []
            start = match.end()
            row_number += section_text.count("\n")
        section.append(TextBlock(row_number, text[start:]))
    if section:
        yield section


def _ends_with_comment(text: str) -> bool:
    return bool(re.search(r"(?m)^#.*\s*\Z", text[-_MAX_COMMENT_CHARACTERS:]))


def factorise_cells(cells: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """Return the unique texts of a column, and each row's index into them."""
    encoded = cells.dictionary_encode().cast(DICTIONARY_TYPE).combine_chunks()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _detect_encoding(path: Path) -> str:
    """Detect the encoding from the first chunk that is not pure ASCII."""
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(BLOCK_CHARACTERS), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    if len(sample) >= BLOCK_CHARACTERS:
        sample = sample.rstrip(_NON_ASCII_BYTES)  # the chunk may end inside a multi-byte character
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
    if not matches:
        raise NoDataError(f"{path.name}: this is not text in UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _read_block(file: io.TextIOWrapper, file_name: str) -> str:
    """Read one block, extended to a line end outside quotation marks. Empty at end of file."""
    block = file.read(BLOCK_CHARACTERS)
    quote_count = block.count('"')
    for _ in range(_MAX_QUOTED_CELL_LINES):
        line = file.readline(BLOCK_CHARACTERS)
        if len(line) == BLOCK_CHARACTERS:
            raise FormatError(f"{file_name}: a row has over {BLOCK_CHARACTERS:,} characters")
        block += line
        quote_count += line.count('"')
        if quote_count % 2 == 0:
            break
    return block if block.endswith("\n") or not block else block + "\n"
