"""Factory fixtures that build input files, parse them and summarise the results."""

import io
import math
import zipfile
from string import ascii_uppercase

import pytest

from stations.formats.export import excel
from stations.formats.options import ParseOptions
from stations.formats.readers import parse_file
from stations.formats.records import TimeBasis


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a temporary file and returns its path."""

    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def parse_content(write_file):
    """A function that parses text or bytes as `data.csv`, with `ParseOptions` as keywords."""
    return lambda content, **options: parse_file(write_file(content), ParseOptions(**options))


@pytest.fixture
def parse_cells(parse_content):
    """A function that parses one series from its time cells or value cells, starting in row 2."""

    def parse_series(times=None, values=None, separator=",", variable="water_level", **options):
        times = times or [f"2024-01-01T{hour:02}:00Z" for hour in range(len(values))]
        rows = [("time", "value"), *zip(times, values or range(len(times)), strict=True)]
        text = "".join(f'"{time}"{separator}"{value}"\n' for time, value in rows)
        return parse_content(text, station="A", variable=variable, **options)

    return parse_series


@pytest.fixture
def summarise_records():
    """A function that maps each series' name to its first time and values (None if missing)."""

    def format_first_time(record):
        if record.time_basis is TimeBasis.DATE:
            return str(record.times[0].astype("M8[D]"))
        text = str(record.times[0].astype("M8[m]"))
        return f"{text}Z" if record.time_basis is TimeBasis.UTC else text

    def summarise_result(result):
        return {
            " ".join(filter(None, record.key)): (
                format_first_time(record),
                [None if math.isnan(value) else value for value in record.values.tolist()],
            )
            for record in result.records
        }

    return summarise_result


@pytest.fixture
def build_zip():
    """A function that returns the bytes of a zip archive, from contents by file name."""

    def compress_files(files):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return buffer.getvalue()

    return compress_files


@pytest.fixture
def build_workbook(build_zip):
    """A function that returns the bytes of an XLSX file, from each sheet's cells by address.

    A number in a 1-tuple is formatted as a date and time.
    """

    def format_cell(address, value):
        if isinstance(value, str):
            content = f't="inlineStr"><is><t>{value}</t></is>'
        elif isinstance(value, tuple):
            content = f's="2"><v>{value[0]}</v>'
        else:
            content = f"><v>{value}</v>"
        return f'<row r="{address.lstrip(ascii_uppercase)}"><c r="{address}" {content}</c></row>'

    def build_xlsx(**sheets):
        files = excel._build_package_files(list(sheets))
        for number, cells in enumerate(sheets.values(), 1):
            rows = "".join(format_cell(address, value) for address, value in cells.items())
            files[f"xl/worksheets/sheet{number}.xml"] = (
                f"<worksheet {excel._SPREADSHEET_XMLNS}><sheetData>{rows}</sheetData></worksheet>"
            )
        return build_zip(files)

    return build_xlsx
