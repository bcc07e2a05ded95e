"""The writer of OGC WaterML 2.0: a collection with an observation for each series."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.assessment import Flag
from analytics.core.variables import get_unit, get_variable
from stations.formats.export.arrow_utils import (
    SeriesMetadata,
    concatenate_columns,
    encode_rows,
    escape_xml,
    format_cells,
    format_iso_times,
    get_series_metadata,
    is_text_column,
    iterate_batches,
    require_scalar_series,
)
from stations.formats.review_columns import QUALIFIER_PREFIX

_OGC_URI = "http://www.opengis.net"
_VOCABULARY_URI = f"{_OGC_URI}/def/waterml/2.0"
_NAMESPACES = {
    "wml2": f"{_OGC_URI}/waterml/2.0",
    "gml": f"{_OGC_URI}/gml/3.2",
    "om": f"{_OGC_URI}/om/2.0",
    "sa": f"{_OGC_URI}/sampling/2.0",
    "sams": f"{_OGC_URI}/samplingSpatial/2.0",
    "xlink": "http://www.w3.org/1999/xlink",
    "xsi": "http://www.w3.org/2001/XMLSchema-instance",
}
_QUALITY_BY_FLAG = {
    Flag.PASS: "good",
    Flag.NOT_EVALUATED: "unchecked",
    Flag.SUSPECT: "suspect",
    Flag.FAIL: "poor",
    Flag.MISSING: "missing",
}
_NIL_VALUE = '<wml2:value xsi:nil="true"/>'


def stream_waterml(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Yield a document. The flag is a point's quality; approval and text are its qualifiers."""
    return _stream_document(require_scalar_series(tables, "WaterML"))


def _stream_document(tables: Iterator[pa.Table]) -> Iterator[bytes]:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    namespaces = " ".join(f'xmlns:{name}="{uri}"' for name, uri in _NAMESPACES.items())
    yield f"""<?xml version="1.0" encoding="UTF-8"?>
<wml2:Collection {namespaces} gml:id="collection">
<wml2:metadata><wml2:DocumentMetadata gml:id="document">
<wml2:generationDate>{now}</wml2:generationDate>
<wml2:generationSystem>qcportal</wml2:generationSystem>
</wml2:DocumentMetadata></wml2:metadata>
""".encode()
    for number, table in enumerate(tables, 1):
        period = format_iso_times(table["time"].take([0, len(table) - 1])).to_pylist()
        yield _format_observation_header(number, get_series_metadata(table), period, now).encode()
        yield from map(_encode_points, iterate_batches([table]))
        yield b"</wml2:MeasurementTimeseries></om:result></om:OM_Observation>"
        yield b"</wml2:observationMember>\n"
    yield b"</wml2:Collection>\n"


def _format_observation_header(
    number: int, series: SeriesMetadata, period: list[str], now: str
) -> str:
    """Format an observation up to its first point. `period` is its first and last time."""
    site = series.site
    name = escape_xml(site.name or series.station)
    shape = ""
    if site.has_coordinates:
        shape = (
            f'<gml:Point gml:id="point.{number}"><gml:pos srsName="urn:ogc:def:crs:EPSG::4326">'
            f"{site.latitude} {site.longitude}</gml:pos></gml:Point>"
        )
    unit = escape_xml(get_unit(series.unit).ucum_code or series.unit)
    is_valid_code = unit and " " not in unit and ":" not in unit
    uom = f'<wml2:uom code="{unit}"/>' if is_valid_code else f'<wml2:uom xlink:title="{unit}"/>'
    interpolation_type = "AverageSucc" if series.aggregation_period else "Continuous"
    if get_variable(series.variable).value_type == "total":
        # A time marks the end of a total's period, and a date marks its start.
        interpolation_type = "TotalPrec" if "T" in period[0] else "TotalSucc"
    return f"""<wml2:observationMember><om:OM_Observation gml:id="observation.{number}">
<om:phenomenonTime><gml:TimePeriod gml:id="period.{number}">
<gml:beginPosition>{period[0]}</gml:beginPosition><gml:endPosition>{period[1]}</gml:endPosition>
</gml:TimePeriod></om:phenomenonTime>
<om:resultTime><gml:TimeInstant gml:id="made.{number}">
<gml:timePosition>{now}</gml:timePosition></gml:TimeInstant></om:resultTime>
<om:procedure xlink:href="{_VOCABULARY_URI}/processType/Unknown"/>
<om:observedProperty xlink:title="{escape_xml(series.variable)}"/>
<om:featureOfInterest xlink:title="{name}"><wml2:MonitoringPoint gml:id="station.{number}">
<gml:identifier codeSpace="qcportal">{escape_xml(series.station)}</gml:identifier>
<gml:name>{name}</gml:name><sa:sampledFeature xlink:title="{name}"/>
<sams:shape>{shape}</sams:shape>
</wml2:MonitoringPoint></om:featureOfInterest>
<om:result><wml2:MeasurementTimeseries gml:id="series.{number}">
<wml2:defaultPointMetadata><wml2:DefaultTVPMeasurementMetadata>{uom}
<wml2:interpolationType xlink:href="{_VOCABULARY_URI}/interpolationType/{interpolation_type}"/>
</wml2:DefaultTVPMeasurementMetadata></wml2:defaultPointMetadata>
"""


def _encode_points(batch: pa.Table) -> bytes:
    value = concatenate_columns(
        "<wml2:value>", batch["value"].cast(pa.string()), "</wml2:value>"
    ).fill_null(_NIL_VALUE)
    metadata = (
        [format_cells(batch["flag"], _format_quality)] if "flag" in batch.column_names else []
    )
    if "approved" in batch.column_names:
        metadata.append(pc.if_else(batch["approved"], _format_qualifier("approved"), ""))
    metadata += [
        format_cells(column, _format_qualifier_codes if name == "qualifier" else _format_qualifier)
        for name, column in zip(batch.column_names, batch.columns, strict=True)
        if is_text_column(column) and name not in ("station", "variable", "time")
    ]
    if metadata:
        metadata = [
            "<wml2:metadata><wml2:TVPMeasurementMetadata>",
            *(column.fill_null("") for column in metadata),
            "</wml2:TVPMeasurementMetadata></wml2:metadata>",
        ]
    return encode_rows(
        "<wml2:point><wml2:MeasurementTVP><wml2:time>",
        format_iso_times(batch["time"]),
        "</wml2:time>",
        value,
        *metadata,
        "</wml2:MeasurementTVP></wml2:point>\n",
    )


def _format_quality(flag: str) -> str:
    quality = _QUALITY_BY_FLAG[Flag(int(flag))]
    return f'<wml2:quality xlink:href="{_VOCABULARY_URI}/quality/{quality}"/>'


def _format_qualifier_codes(codes: str) -> str:
    return "".join(
        f'<wml2:qualifier xlink:href="urn:qcportal:{QUALIFIER_PREFIX}{quote(code)}" '
        f'xlink:title="{escape_xml(code)}"/>'
        for code in codes.split(",")
        if code
    )


def _format_qualifier(text: str) -> str:
    return f'<wml2:qualifier xlink:title="{escape_xml(text)}"/>' if text else ""
