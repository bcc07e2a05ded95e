"""Entry points for parsing a data file. The format is detected from the content."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

from analytics.core.progress import ProgressCallback, ignore_progress, iterate_with_progress
from stations.formats import review_columns
from stations.formats.containers import workbook
from stations.formats.containers.archives import extract_archive, read_file_prefix
from stations.formats.containers.parquet import convert_parquet_to_csv
from stations.formats.containers.text import EMPTY_BLOCK, read_text_blocks
from stations.formats.errors import FormatError, NoDataError
from stations.formats.exchange.fews import read_fews
from stations.formats.exchange.tuv import read_tuv
from stations.formats.exchange.waterml import read_waterml
from stations.formats.exchange.xml_stream import read_root_namespaces
from stations.formats.exchange.zrxp import ZRXP_SEPARATOR_PATTERN, read_zrxp
from stations.formats.netcdf.reader import read_netcdf
from stations.formats.options import ParseOptions
from stations.formats.parsing.rain_gauges import convert_to_rainfall
from stations.formats.records import ParseResult, Record, split_grids_into_records
from stations.formats.tabular.planning import build_table_plan, detect_header_and_layout
from stations.formats.tabular.reader import read_table

_NETCDF_MAGIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_XML_READERS = {"waterml/2": read_waterml, "fews/PI": read_fews}  # by namespace substring
_PARQUET_MAGIC = b"PAR1"
_NON_DATA_SUFFIXES = (".pdf", ".html", ".htm", ".png", ".jpg", ".md", ".docx")


def parse_file(
    path: Path, options: ParseOptions | None = None, progress: ProgressCallback = ignore_progress
) -> ParseResult:
    """Return the file's records and its report. Raise `FormatError` if no row can be used."""
    result = parse_file_keeping_grids(path, options, progress)
    result.records += split_grids_into_records(result.grids)
    result.grids = []
    return result


def parse_file_keeping_grids(
    path: Path, options: ParseOptions | None, progress: ProgressCallback
) -> ParseResult:
    """Parse like `parse_file`, but leave radar grids in `grids` without splitting them by cell.

    This is faster when `combine_records` joins many files afterwards.
    """
    result = ParseResult(path.name)
    parse_file_into(result, path, options or ParseOptions(), progress)
    return result


def parse_file_into(
    result: ParseResult,
    path: Path,
    options: ParseOptions,
    progress: ProgressCallback,
    max_blocks: int | None = None,
) -> None:
    """Parse a file or an archive into `result`, which keeps partial findings if this raises.

    `max_blocks` limits how many blocks of a text file are read.
    """
    with extract_archive(path) as files:
        if len(files) == 1 and files[0].name == path.name:
            _read_single_file(result, files[0], options, progress, max_blocks)
        else:
            _read_archive(result, files, options, progress, max_blocks)
    result.records = [convert_to_rainfall(record, result) for record in result.records]
    result.problems.sort()


def _read_archive(
    result: ParseResult,
    files: list[Path],
    options: ParseOptions,
    progress: ProgressCallback,
    max_blocks: int | None,
) -> None:
    """Read each data file of an archive. One invalid data file fails the whole archive."""
    skipped_files: dict[str, FormatError] = {}
    for file in iterate_with_progress(files, f"Reading {result.file_name}", progress):
        member_result = ParseResult(file.name, max_listed_problems=result.max_listed_problems)
        try:
            if file.suffix.lower() in _NON_DATA_SUFFIXES:
                raise NoDataError(f"{file.name}: this is not a table")
            is_gzip = file.suffix.lower() == ".gz"
            with extract_archive(file) if is_gzip else nullcontext([file]) as extracted_files:
                _read_single_file(
                    member_result, extracted_files[0], options, ignore_progress, max_blocks
                )
        except NoDataError as error:
            skipped_files[file.name] = error
        finally:
            if file.name not in skipped_files or len(files) == 1:
                result.merge_result(member_result)
        if max_blocks and result.records:
            result.is_partial |= file != files[-1]
            break
    if not (result.records or result.grids):
        cause = next(iter(skipped_files.values()), "the archive is empty")
        raise FormatError(f"{result.file_name}: no file in it holds values. {cause}")
    if skipped_files:
        result.add_note(f"files without a table of values are not read: {', '.join(skipped_files)}")
    result.merge_records()


def _read_single_file(
    result: ParseResult,
    path: Path,
    options: ParseOptions,
    progress: ProgressCallback,
    max_blocks: int | None = None,
) -> None:
    """Detect the format of a file that is not an archive, and parse it into `result`."""
    prefix = read_file_prefix(path)
    text = prefix.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
    if prefix.startswith(_NETCDF_MAGIC) or path.suffix.lower() == ".nc":
        result.merge_result(read_netcdf(path, options, progress))
        result.format = "CF NetCDF"
    elif re.search(r"(?m)^%(CTF|FileType|TableType)", text) or ".tuv" in path.name.lower():
        result.merge_result(read_tuv(path, options, progress))
        result.format = "CODAR totals"
    elif re.match(r"<[?!\w]", text):
        namespaces = read_root_namespaces(path)
        readers = [reader for substring, reader in _XML_READERS.items() if substring in namespaces]
        if not readers:
            raise NoDataError(f"{path.name}: this XML is neither WaterML 2.0 nor FEWS PI")
        readers[0](path, options, progress, result)
    else:
        is_zrxp = re.search(rf"(?m)^#(.*({ZRXP_SEPARATOR_PATTERN})|ZRXP|REXCHANGE)", text)
        with convert_to_text_file(path, options, result) as text_file:
            blocks = read_text_blocks(text_file, progress)
            read_blocks = read_zrxp if is_zrxp else read_table
            read_blocks(islice(blocks, max_blocks), options, result)
            result.is_partial = next(blocks, None) is not None
    if options.reviewed:
        result.records = [_attach_review(record, result) for record in result.records]
        if result.grids:
            raise FormatError(
                f"{result.file_name}: a radar grid cannot be imported with --reviewed"
            )


def _attach_review(record: Record, result: ParseResult) -> Record:
    """Return `record` with a review array that includes what its provider flags state."""
    review = record.get_review_or_default()
    review_columns.apply_provider_flags(review, record.get_flags_or_default(), result.format)
    return replace(record, review=review)


@contextmanager
def convert_to_text_file(path: Path, options: ParseOptions, result: ParseResult) -> Iterator[Path]:
    """Provide a worksheet or a Parquet file as a temporary CSV file, and any other unchanged."""

    def has_table(sheet: Path) -> bool:
        discarded_result = ParseResult(path.name)
        try:
            block = next(read_text_blocks(sheet, ignore_progress), EMPTY_BLOCK)
            header, layout = detect_header_and_layout(block, options, discarded_result)
            build_table_plan(header, layout, options, discarded_result)
        except FormatError as error:
            return not isinstance(error, NoDataError)
        return True

    prefix = read_file_prefix(path)
    source: AbstractContextManager[Path]
    if prefix.startswith(workbook.WORKBOOK_MAGIC):
        source = workbook.convert_sheet_to_csv(path, options.sheet, has_table, result.sheets)
    elif prefix.startswith(_PARQUET_MAGIC):
        source = convert_parquet_to_csv(path)
    else:
        source = nullcontext(path)
    with source as text_file:
        yield text_file
