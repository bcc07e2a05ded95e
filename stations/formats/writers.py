"""The export formats by file extension. A writer streams tables of one schema as bytes."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from stations.formats.export.excel import stream_excel
from stations.formats.export.tabular import stream_csv, stream_json, stream_parquet
from stations.formats.export.waterml import stream_waterml
from stations.formats.export.zrxp import stream_zrxp
from stations.formats.netcdf.writer import stream_netcdf

type Writer = Callable[[Iterable[pa.Table]], Iterator[bytes]]

_FORMATS: dict[str, tuple[Writer, str]] = {
    "csv": (stream_csv, "text/csv; charset=utf-8"),
    "json": (stream_json, "application/json"),
    "parquet": (stream_parquet, "application/vnd.apache.parquet"),
    "xlsx": (stream_excel, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "nc": (stream_netcdf, "application/x-netcdf"),
    "xml": (stream_waterml, "application/xml"),
    "zrx": (stream_zrxp, "text/plain; charset=utf-8"),
}
WRITERS = {extension: writer for extension, (writer, _) in _FORMATS.items()}
CONTENT_TYPES = {extension: content_type for extension, (_, content_type) in _FORMATS.items()}
SELF_DESCRIBING_FORMATS = ("nc", "xml", "zrx")  # require station, variable, time and value columns
