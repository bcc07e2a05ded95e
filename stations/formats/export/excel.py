"""A streaming writer of Excel workbooks (XLSX).

It writes the XML directly, because workbook libraries take a minute per million rows and round
numbers to 16 digits.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stations.formats.containers.workbook_subprocess import UTC_SHEET_SUFFIX
from stations.formats.export.arrow_utils import (
    StreamBuffer,
    concatenate_columns,
    encode_rows,
    escape_xml,
    format_cells,
    format_iso_times,
    is_text_column,
    iterate_batches,
)

MAX_SHEET_ROWS = 1_048_575  # below the header; further rows continue on another sheet
_MAX_CELL_CHARACTERS = 32_767
_EPOCH = np.datetime64("1899-12-30")
_FIRST_VALID_DAY = 61  # 1 March 1900: Excel treats 1900 as a leap year
_SCHEMA_BASE_URI = "http://schemas.openxmlformats.org"
_SPREADSHEET_XMLNS = f'xmlns="{_SCHEMA_BASE_URI}/spreadsheetml/2006/main"'
_RELATIONSHIPS_URI = f"{_SCHEMA_BASE_URI}/officeDocument/2006/relationships"
_CONTENT_TYPE_PREFIX = "application/vnd.openxmlformats-"
_EMPTY_CELL = "<c/>"
_DATE_STYLE = ' s="1"'  # these are indices into <cellXfs>
_TIME_STYLE = ' s="2"'
_BOLD_STYLE = ' s="3"'
_STYLES_XML = (
    f'<styleSheet {_SPREADSHEET_XMLNS}><numFmts count="2">'
    '<numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/>'
    '<numFmt numFmtId="165" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>'
    '<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
    '<cellXfs count="4"><xf/><xf numFmtId="164" applyNumberFormat="1"/>'
    '<xf numFmtId="165" applyNumberFormat="1"/><xf fontId="1" applyFont="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
    "</styleSheet>"
)


def stream_excel(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a workbook. Text is stored as inline strings, so it is never a formula.

    Excel's date cells have no time zone, so the sheet name marks times in UTC.
    """
    buffer = StreamBuffer()
    sheet_names: list[str] = []
    batches = iterate_batches(tables)
    batch = next(batches)
    is_utc = any(
        pa.types.is_timestamp(column_type) and column_type.tz for column_type in batch.schema.types
    )
    name_suffix = UTC_SHEET_SUFFIX if is_utc else ""
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        while batch is not None:
            sheet_names.append(f"values {len(sheet_names) + 1}".removesuffix(" 1") + name_suffix)
            with archive.open(f"xl/worksheets/sheet{len(sheet_names)}.xml", "w") as sheet:
                sheet.write(_build_sheet_header(batch.column_names).encode())
                remaining_rows = MAX_SHEET_ROWS
                while batch is not None and remaining_rows:
                    rows, batch = batch[:remaining_rows], batch[remaining_rows:]
                    if len(rows):
                        sheet.write(
                            encode_rows("<row>", *map(_format_column, rows.columns), "</row>")
                        )
                    remaining_rows -= len(rows)
                    batch = batch if len(batch) else next(filter(len, batches), None)
                    yield buffer.drain_bytes()
                sheet.write(b"</sheetData></worksheet>")
        for name, content in _build_package_files(sheet_names).items():
            archive.writestr(name, content)
    yield buffer.drain_bytes()


def _build_sheet_header(column_names: list[str]) -> str:
    return (
        f'<worksheet {_SPREADSHEET_XMLNS}><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        f'</sheetView></sheetViews><cols><col min="1" max="{len(column_names)}" width="19" '
        'customWidth="1"/></cols><sheetData>'
        f"<row>{''.join(_format_text_cell(name, _BOLD_STYLE) for name in column_names)}</row>"
    )


def _format_column(column: pa.ChunkedArray) -> pa.Array:
    """Return the `<c>` element of each row."""
    if is_text_column(column):
        cells = format_cells(column, _format_text_cell)
    elif pa.types.is_temporal(column.type):
        cells = _format_time_column(column)
    elif pa.types.is_boolean(column.type):
        cells = concatenate_columns('<c t="b"><v>', pc.if_else(column, "1", "0"), "</v></c>")
    else:
        cells = concatenate_columns("<c><v>", column.cast(pa.string()), "</v></c>")
    return cells.fill_null(_EMPTY_CELL)


def _format_time_column(column: pa.ChunkedArray) -> pa.Array:
    """Format as date cells, but as text before March 1900 and for fractions of a second."""
    times = column.to_numpy()
    days = (times - _EPOCH) / np.timedelta64(1, "D")
    style = _DATE_STYLE if pa.types.is_date(column.type) else _TIME_STYLE
    cells = concatenate_columns(f"<c{style}><v>", pa.array(days).cast(pa.string()), "</v></c>")
    is_representable = (days >= _FIRST_VALID_DAY) & (times == times.astype("M8[s]"))
    if is_representable.all():
        return cells
    return pc.if_else(
        is_representable, cells, format_cells(format_iso_times(column), _format_text_cell)
    )


def _format_text_cell(text: str, style: str = "") -> str:
    if not text:
        return _EMPTY_CELL
    # Excel decodes _xHHHH_ as a character, so a literal one needs its underscore escaped.
    literal = re.sub(r"_(?=x[\dA-Fa-f]{4}_)", "_x005F_", escape_xml(text[:_MAX_CELL_CHARACTERS]))
    return f'<c t="inlineStr"{style}><is><t xml:space="preserve">{literal}</t></is></c>'


def _build_package_files(sheet_names: list[str]) -> dict[str, str]:
    """Return the contents of all files of the workbook except its worksheets, by path."""
    sheet_paths = {
        number: f"worksheets/sheet{number}.xml" for number in range(1, len(sheet_names) + 1)
    }
    content_types = {"workbook.xml": "sheet.main", "styles.xml": "styles"}
    content_types |= dict.fromkeys(sheet_paths.values(), "worksheet")
    overrides = (
        f'<Override PartName="/xl/{part}" '
        f'ContentType="{_CONTENT_TYPE_PREFIX}officedocument.spreadsheetml.{content_type}+xml"/>'
        for part, content_type in content_types.items()
    )
    sheet_elements = (
        f'<sheet name="{sheet_names[number - 1]}" sheetId="{number}" r:id="r{number}"/>'
        for number in sheet_paths
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMA_BASE_URI}/package/2006/content-types">'
        f'<Default Extension="rels" ContentType="{_CONTENT_TYPE_PREFIX}package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{"".join(overrides)}</Types>',
        "_rels/.rels": _build_relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/_rels/workbook.xml.rels": _build_relationships(
            dict.fromkeys(sheet_paths.values(), "worksheet") | {"styles.xml": "styles"}
        ),
        "xl/workbook.xml": f'<workbook {_SPREADSHEET_XMLNS} xmlns:r="{_RELATIONSHIPS_URI}">'
        f"<bookViews><workbookView/></bookViews><sheets>{''.join(sheet_elements)}</sheets></workbook>",
        "xl/styles.xml": _STYLES_XML,
    }


def _build_relationships(types_by_target: dict[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="r{number}" Type="{_RELATIONSHIPS_URI}/{relationship_type}" '
        f'Target="{target}"/>'
        for number, (target, relationship_type) in enumerate(types_by_target.items(), 1)
    )
    namespace = f"{_SCHEMA_BASE_URI}/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{links}</Relationships>'
