"""Conversion of a Parquet table to a CSV file with the same rows."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from stations.formats.containers import text
from stations.formats.errors import FormatError
from stations.formats.export.tabular import stream_csv

MAX_ROW_GROUP_BYTES = 500_000_000  # uncompressed
_BATCH_CELLS = 1_000_000


@contextmanager
def convert_parquet_to_csv(path: Path) -> Iterator[Path]:
    """Provide the table in `path` as a temporary CSV file with the same name."""
    with tempfile.TemporaryDirectory(prefix="qcportal-") as directory:
        target = Path(directory, path.name)
        try:
            with target.open("wb") as file:
                for chunk in stream_csv(_read_batches(path)):
                    file.write(chunk)
                    if file.tell() > text.MAX_BYTES:
                        raise FormatError(f"{path.name}: over 2 GB as text; split the file")
        except (pa.ArrowException, OSError) as error:
            raise FormatError(f"{path.name}: this is not a plain Parquet table") from error
        yield target


def _read_batches(path: Path) -> Iterator[pa.Table]:
    """Yield batches of rows. Strings stay dictionary-encoded until their size is checked."""
    with pyarrow.parquet.ParquetFile(path) as file:
        metadata, names = file.metadata, file.schema.names
    group_sizes = (
        metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)
    )
    if metadata.num_rows > text.MAX_LINES or max(group_sizes, default=0) > MAX_ROW_GROUP_BYTES:
        raise FormatError(f"{path.name}: over {text.MAX_LINES:,} rows or too wide; split the file")
    with pyarrow.parquet.ParquetFile(path, read_dictionary=names) as file:
        for batch in file.iter_batches(max(_BATCH_CELLS // max(len(names), 1), 1)):
            dictionaries = [
                column.dictionary for column in batch.columns if pa.types.is_dictionary(column.type)
            ]
            max_lengths = (
                pc.max(pc.binary_length(dictionary)).as_py() or 0 for dictionary in dictionaries
            )
            if sum(max_lengths) * len(batch) > MAX_ROW_GROUP_BYTES:
                raise FormatError(f"{path.name}: its texts are too long")
            yield pa.table(batch)
