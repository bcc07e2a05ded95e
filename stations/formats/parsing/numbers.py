"""Parsing of numbers with either decimal mark and optional thousands separators."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.arrays import Floats, Ints, Mask
from stations.formats.errors import quote_value
from stations.formats.parse_report import ParseReport

BLANK_PATTERN = r"^(-{0,3}|na|#?n/a|nan|null|none|missing|mm)$"
MAX_MAGNITUDE = 1e30  # larger magnitudes are infinities or fill values
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal mark
AMBIGUOUS_DECIMAL_PATTERN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be 1.234 or 1234


def parse_numbers(
    cells: pa.ChunkedArray,
    row_numbers: Ints,
    report: ParseReport,
    separator: str,
    decimal: str = "",
) -> tuple[Floats, Mask]:
    """Return the values (NaN if blank or malformed) and a mask of the malformed cells.

    Malformed cells are added to `report`. `separator` is the table's column separator. If `decimal`
    is empty, the decimal mark is inferred; `FormatError` is raised if that is not possible.
    """
    if decimal != "," and separator != ";":
        values = _parse_standard_numbers(cells)
        if values is not None:
            return values, np.zeros(len(values), bool)
    encoded = cells.dictionary_encode().combine_chunks()
    source_texts, text_indices = encoded.dictionary, encoded.indices.to_numpy()
    texts = _normalise_texts(source_texts)
    values_by_mark = {mark: _parse_with_decimal_mark(texts, mark) for mark in _THOUSANDS_SEPARATORS}
    is_ambiguous = _match_pattern(texts, AMBIGUOUS_DECIMAL_PATTERN)
    values = np.where(np.isnan(values_by_mark["."]), values_by_mark[","], values_by_mark["."])

    def describe_text(index: int) -> str:
        return _describe_error(source_texts[index].as_py(), is_ambiguous[index])

    if is_ambiguous.any():
        # For each decimal mark, the texts that are valid with that mark only.
        requires_mark = {
            mark: np.isnan(values_by_mark[_THOUSANDS_SEPARATORS[mark]])
            & ~np.isnan(values_by_mark[mark])
            for mark in _THOUSANDS_SEPARATORS
        }
        mark = decimal or _infer_decimal_mark(texts, requires_mark, is_ambiguous, separator)
        if not mark:
            first_row = is_ambiguous[text_indices].argmax()
            raise report.build_row_error(
                row_numbers[first_row], describe_text(text_indices[first_row])
            )
        values[is_ambiguous] = values_by_mark[mark][is_ambiguous]
        has_thousands_separator = _match_pattern(texts, f"[{_THOUSANDS_SEPARATORS[mark]}]")
        if not decimal and (
            requires_mark[_THOUSANDS_SEPARATORS[mark]].any()
            or not (has_thousands_separator & requires_mark[mark]).any()
        ):
            # No cell such as 1,234.5 confirms that the file uses a thousands separator.
            values[is_ambiguous & has_thousands_separator] = np.nan
    values[np.abs(values) > MAX_MAGNITUDE] = np.nan
    is_malformed = (np.isnan(values) & ~_match_pattern(texts, BLANK_PATTERN))[text_indices]
    report.add_problems(
        row_numbers[is_malformed], map(describe_text, text_indices[is_malformed]), is_rejected=False
    )
    return values[text_indices], is_malformed


def _parse_standard_numbers(cells: pa.ChunkedArray) -> Floats | None:
    """Parse with Arrow's fast cast. Return None unless each cell is a float literal or empty."""
    values = np.empty(len(cells))
    start = 0
    try:
        for chunk in cells.chunks:
            rows = slice(start, start + len(chunk))
            values[rows] = pc.if_else(pc.equal(chunk, ""), "nan", chunk).cast(pa.float64())
            start = rows.stop
    except pa.ArrowInvalid:
        return None
    return None if (values > MAX_MAGNITUDE).any() or (values < -MAX_MAGNITUDE).any() else values


def _normalise_texts(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(texts, r"\p{No}", "?")  # NFKC would turn 10² into 102
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.ascii_lower(texts)


def _parse_with_decimal_mark(texts: pa.Array, mark: str) -> Floats:
    """Parse `texts` with `mark` as the decimal mark, with NaN for those that do not conform."""
    integer_pattern = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_THOUSANDS_SEPARATORS[mark]} ']\d{{3}})+)"
    number_pattern = rf"^[+-]?(?:{integer_pattern}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?$"
    digits = pc.if_else(pc.match_substring_regex(texts, number_pattern), texts, "nan")
    for old, new in ((_THOUSANDS_SEPARATORS[mark], ""), (" ", ""), ("'", ""), (mark, ".")):
        digits = pc.replace_substring(digits, old, new)
    return digits.cast(pa.float64()).to_numpy()


def _infer_decimal_mark(
    texts: pa.Array, requires_mark: dict[str, Mask], is_ambiguous: Mask, separator: str
) -> str:
    """Return the decimal mark of most unambiguous texts, or an empty string if undetermined."""
    point_count, comma_count = (
        (requires_mark[mark] & _match_pattern(texts, "[.,]")).sum() for mark in ".,"
    )
    if point_count or comma_count:
        return "." if point_count >= comma_count else ","
    if separator == ";" and _match_pattern(texts, r"^[+-]?[1-9]\d{0,2}$").any():
        return ""  # with decimal commas, a spreadsheet may save 987 and 1234 as 987 and 1.234
    return "" if (is_ambiguous & _match_pattern(texts, ",")).any() else "."


def _describe_error(text: str, is_ambiguous: bool) -> str:
    if not is_ambiguous:
        return f"{quote_value(text)} is not a number"
    as_decimal, as_integer = text.replace(",", "."), text.replace(",", "").replace(".", "")
    cause = f"{quote_value(text)} may be {as_decimal} or {as_integer}"
    return f"{cause}: give the decimal mark with --decimal"


def _match_pattern(texts: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, pattern))
