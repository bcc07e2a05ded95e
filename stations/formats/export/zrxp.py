"""The writer of KISTERS ZRXP, with a header and rows for each series."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.assessment import Flag
from stations.formats.errors import FormatError
from stations.formats.export.arrow_utils import (
    concatenate_columns,
    encode_rows,
    format_cells,
    format_iso_times,
    get_series_metadata,
    is_text_column,
    iterate_batches,
    require_scalar_series,
)
from stations.formats.export.flag_names import FLAG_NAMES
from stations.formats.review_columns import QUALIFIER_PREFIX

# A lower ZRXP status is better, so QARTOD's 4 (fail) would be read as one of the best.
_STATUS_BY_FLAG = {
    Flag.PASS: 40,
    Flag.SUSPECT: 120,
    Flag.FAIL: 160,
    Flag.NOT_EVALUATED: 200,
    Flag.MISSING: 255,
}
_STATUS_LEGEND = ", ".join(f"{code} {FLAG_NAMES[flag]}" for flag, code in _STATUS_BY_FLAG.items())
_DEFAULT_MISSING_CODE = -777


def stream_zrxp(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a ZRXP file. The flag is a row's status; approval and text columns are its remark."""
    return (
        chunk for table in require_scalar_series(tables, "ZRXP") for chunk in _stream_series(table)
    )


def _stream_series(table: pa.Table) -> Iterator[bytes]:
    missing_code = _DEFAULT_MISSING_CODE
    while pc.any(pc.equal(table["value"], missing_code)).as_py():
        missing_code = missing_code * 10 - 7  # -7777, -77777, ... until no value equals the code
    remark_columns = ["approved"] if "approved" in table.column_names else []
    remark_columns += [
        name
        for name in table.column_names
        if name not in ("station", "variable", "time") and is_text_column(table[name])
    ]
    has_flags = "flag" in table.column_names
    layout = ["timestamp", "value"]
    if has_flags:
        layout.append("status")
    if remark_columns:
        layout.append("remark")
    series = get_series_metadata(table)
    is_utc = format_iso_times(table["time"][:1])[0].as_py().endswith("Z")
    header_fields = [
        {"ZRXPVERSION": "3014.03", "ZRXPCREATOR": "qcportal"},
        {"SANR": series.station, "SNAME": series.site.name, "CNAME": series.variable},
        {"CUNIT": series.unit, "RINVAL": str(missing_code), "TZ": "UTC0" if is_utc else ""},
        {"LAYOUT": f"({','.join(layout)})"},
    ]
    header = (
        "".join(f"{key}{_sanitise_field(text)}|*|" for key, text in line.items() if text)
        for line in header_fields
    )
    legend = f"## Status: {_STATUS_LEGEND}\n" if has_flags else ""
    yield (legend + "".join(f"#{line}\n" for line in header)).encode()
    for batch in iterate_batches([table]):
        parts = [
            _format_timestamps(batch["time"]),
            " ",
            batch["value"].cast(pa.string()).fill_null(str(missing_code)),
        ]
        if has_flags:
            parts += [
                format_cells(batch["flag"], lambda flag: f" {_STATUS_BY_FLAG[Flag(int(flag))]}")
            ]
        if remark_columns:
            texts = (
                format_cells(batch[name], partial(_format_remark, name)) for name in remark_columns
            )
            remark = pc.utf8_rtrim_whitespace(
                concatenate_columns(*(column.fill_null("") for column in texts))
            )
            parts += [' "', pc.replace_substring(remark, '"', "'"), '"']
        yield encode_rows(*parts, "\n")


def _format_remark(column_name: str, text: str) -> str:
    """Format one cell as part of a remark, with a trailing space unless it is empty."""
    if column_name == "approved":
        text = "approved" if text == "True" else ""
    elif column_name == "qualifier":
        text = " ".join(QUALIFIER_PREFIX + quote(code) for code in text.split(",") if code)
    return f"{_sanitise_field(text)} ".lstrip()


def _format_timestamps(times: pa.ChunkedArray) -> pa.ChunkedArray:
    text = format_iso_times(times)
    if pc.any(pc.match_substring(text, ".")).as_py():
        raise FormatError("ZRXP cannot represent fractions of a second: choose CSV")
    for character in "-:TZ":
        text = pc.replace_substring(text, character, "")
    return text


def _sanitise_field(text: str) -> str:
    """Remove line breaks and the field separators `|*|` and `;*;` from `text`."""
    return " ".join(re.sub(r"(?<=[|;])\*|\*(?=[|;])", " ", text).split())
