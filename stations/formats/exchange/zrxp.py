"""The reader of KISTERS ZRXP. Each series has `#` lines of KEYWORDvalue fields, then its rows."""

import re
from collections.abc import Iterator
from datetime import timezone, tzinfo

import numpy as np

from stations.formats.containers.text import TextBlock, split_sections
from stations.formats.errors import NoDataError, quote_value
from stations.formats.exchange.series_parts import (
    PointBuffer,
    SeriesPart,
    add_series_parts,
    parse_header_number,
    parse_site,
)
from stations.formats.options import ParseOptions
from stations.formats.parsing.timezones import (
    is_unambiguous_timezone,
    parse_named_offset,
    parse_timezone,
)
from stations.formats.records import ParseResult

ZRXP_SEPARATOR_PATTERN = r"\|\*\||;\*;"
_KEYWORD_PATTERN = re.compile(
    r"#?\s*(SANR|SNAME|CNAME|CNR|CUNIT|RINVAL|TZ|LAYOUT|REXCHANGE|TSPATH|TSNAME|RTYPE|CMW)(.*)",
    re.IGNORECASE,
)
_CELL_PATTERN = re.compile(r'"([^"]*)"|(\S+)')
_FLAG_COLUMNS = ("status", "primary_status", "system_status", "additional_status", "remark")
_EXTREME_STATISTIC_PATTERN = r"(?i)\b(min|max)|(tages|day)(min|max)"
_DEFAULT_LAYOUT = "timestamp,value,status,remark"
_DEFAULT_MISSING_CODE = "-777"


def read_zrxp(blocks: Iterator[TextBlock], options: ParseOptions, result: ParseResult) -> None:
    """Parse the text of a ZRXP file into `result`."""
    result.format = "ZRXP"
    add_series_parts(_iterate_series(blocks, result), options, result)


def _iterate_series(blocks: Iterator[TextBlock], result: ParseResult) -> Iterator[SeriesPart]:
    zone_name = ""  # a time zone applies to all following series too
    for section in split_sections(blocks):
        header: dict[str, str] = {}
        points = PointBuffer()
        column_names = None
        for first_row_number, text in section:
            for row_number, line in enumerate(map(str.strip, text.split("\n")), first_row_number):
                if line.startswith("#"):
                    _add_keywords(header, line)
                elif line:
                    column_names = column_names or _parse_layout(header, row_number, result)
                    _add_point(points, row_number, line, column_names, result)
        zone_name = header.get("TZ", zone_name)
        yield _build_series_part(header, points, _parse_zone_name(zone_name, result))


def _add_keywords(header: dict[str, str], line: str) -> None:
    """Add the fields of one `#` line to `header`. A `##` line is a comment."""
    if line.startswith("##"):
        return
    for match in filter(None, map(_KEYWORD_PATTERN.match, re.split(ZRXP_SEPARATOR_PATTERN, line))):
        keyword, value = match[1].upper(), match[2].strip()
        if keyword != "TZ" and header.get(keyword, value) != value:
            # A keyword repeats with a new value, so the previous series had no rows.
            for stale_keyword in header.keys() - {"TZ"}:
                del header[stale_keyword]
        header[keyword] = value


def _parse_layout(header: dict[str, str], row_number: int, result: ParseResult) -> list[str]:
    """Return the column names from the LAYOUT keyword."""
    names = re.findall(r"\w+", header.get("LAYOUT", _DEFAULT_LAYOUT).lower())
    if not header or not {"timestamp", "value"} <= set(names):
        cause = "the row has no header with a timestamp and value"
        raise NoDataError(str(result.build_row_error(row_number, cause)))
    if {"forecast", "member"} & set(names):
        raise result.build_row_error(row_number, "the series is a forecast, not a record")
    return names


def _add_point(
    points: PointBuffer, row_number: int, line: str, column_names: list[str], result: ParseResult
) -> None:
    """Append one data row to `points`. Extra cells extend a final remark, or reject the row."""
    texts = (
        [quoted or unquoted for quoted, unquoted in _CELL_PATTERN.findall(line)]
        if '"' in line
        else line.split()
    )
    if len(texts) > len(column_names):
        if column_names[-1] != "remark":
            result.row_count += 1
            cause = f"the row has {len(texts)} cells but the layout has {len(column_names)}"
            result.add_problems(np.array([row_number]), [cause])
            return
        texts[len(column_names) - 1 :] = [" ".join(texts[len(column_names) - 1 :])]
    cells = dict(zip(column_names, texts, strict=False))
    time = cells.get("timestamp", "")
    flag = (
        " ".join(cells[name] for name in _FLAG_COLUMNS if cells.get(name)) if len(texts) > 2 else ""
    )
    if len(time) == len("yyyymmddhh"):
        time += "00"
    points.append_point(row_number, time, cells.get("value", ""), flag)


def _build_series_part(
    header: dict[str, str], points: PointBuffer, local_timezone: tzinfo | None
) -> SeriesPart:
    # TSPATH is /site/station/parameter/series. The padding covers shorter paths.
    *_, station, parameter, series = ["", "", "", *header.get("TSPATH", "").split("/")]
    name = header.get("CNAME") or parameter
    exchange_id = header.get("REXCHANGE", "")
    series_name = header.get("TSNAME") or series or header.get("RTYPE", "")
    qualified_name = " ".join(
        filter(None, [name or header.get("CNR"), series_name, header.get("CMW")])
    )
    names = (
        [qualified_name]
        if re.search(_EXTREME_STATISTIC_PATTERN, series_name)
        else [name, header.get("CNR", "")]
    )
    station = header.get("SANR") or station
    missing_code = parse_header_number(header.get("RINVAL", _DEFAULT_MISSING_CODE))
    return SeriesPart(
        station=station or header.get("SNAME") or exchange_id,
        parameter=qualified_name or (exchange_id if station else ""),
        variable_names=names,
        unit=header.get("CUNIT", ""),
        points=points.to_table(),
        timezone=local_timezone,
        missing_codes=[] if missing_code is None else [missing_code],
        site=parse_site(header.get("SNAME", "")),
    )


def _parse_zone_name(name: str, result: ParseResult) -> tzinfo | None:
    if (offset := parse_named_offset(name)) is not None:
        return timezone(offset)
    if is_unambiguous_timezone(name):
        return parse_timezone(name)
    if name:
        result.add_note(
            f"the file's {quote_value(name)} is not used as a zone; --timezone sets one"
        )
    return None
