"""The reader of OGC WaterML 2.0: observations whose results are series of time-value pairs."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analytics.core.progress import ProgressCallback
from analytics.core.series import Site
from stations.formats.errors import FormatError, quote_value
from stations.formats.exchange.series_parts import (
    PointBuffer,
    SeriesPart,
    add_series_parts,
    parse_site,
)
from stations.formats.exchange.xml_stream import (
    Element,
    get_element_attribute,
    get_element_text,
    get_line_number,
    iterate_elements,
)
from stations.formats.options import ParseOptions
from stations.formats.parsing.rain_gauges import CUMULATIVE_RAINFALL
from stations.formats.parsing.variable_names import find_catalogue_name
from stations.formats.records import ParseResult
from stations.formats.review_columns import QUALIFIER_PREFIX

_ISO_DURATION_PATTERN = re.compile(
    r"P(?:(\d{1,4})D)?(?:T(?:(\d{1,4})H)?(?:(\d{1,6})M)?(?:([\d.]{1,8})S)?)?"
)
_GEOGRAPHIC_CRS_PATTERN = r"^$|\b(4326|4258|4269|4283)$"  # EPSG codes with the latitude first
_EXTREME_STATISTIC_PATTERN = r"(?i)\b(min|max)(imum|prec|succ)?\b"


def read_waterml(
    path: Path, options: ParseOptions, progress: ProgressCallback, result: ParseResult
) -> None:
    """Parse a WaterML 2.0 file into `result`."""
    result.format = "WaterML 2.0"
    add_series_parts(_iterate_series(path, progress, result), options, result)


def _iterate_series(
    path: Path, progress: ProgressCallback, result: ParseResult
) -> Iterator[SeriesPart]:
    points = PointBuffer()
    parsed_series = []
    features = {}  # monitoring points, by reference
    point_units: dict[int, str] = {}  # by point index, for points that override the default unit
    point_count = 0
    for element in iterate_elements(path, ("point",), progress):
        if element.tag == "MeasurementTVP":
            cells = {child.tag: child for child in element}
            time, value = (get_element_text(cells.get(name)) for name in ("time", "value"))
            metadata = cells.get("metadata")
            if unit := get_element_attribute(cells.get("value"), "uom") or _extract_unit(metadata):
                point_units[point_count] = unit
            points.append_point(get_line_number(element), time, value, _extract_flags(metadata))
            point_count += 1
        elif element.tag in ("MeasurementTimeseries", "MeasurementTimeSeries", "Timeseries"):
            parsed_series.append((element, points.to_table(), point_units))
            points, point_units, point_count = PointBuffer(), {}, 0
        elif element.tag == "MonitoringPoint":
            features[f"#{get_element_attribute(element, 'id')}"] = element
    for (
        series,
        table,
        point_units,
    ) in parsed_series:  # a feature may be described after its observations
        yield from _build_series_parts(series, table, point_units, features, result)


def _build_series_parts(
    series: Element,
    points: pa.Table,
    point_units: dict[int, str],
    features: dict[str, Element],
    result: ParseResult,
) -> Iterator[SeriesPart]:
    """Yield a part for each unit in `series`, with the defaults applied to its points."""
    observation = next(
        (element for element in series.iterancestors() if element.tag != "result"), series
    )
    default_metadata = series.find("defaultPointMetadata")
    station, site = _extract_station(observation, features)
    names, statistic = _extract_property_names(observation, series)
    flags = pc.if_else(
        pc.equal(points["flag"], ""), _extract_flags(default_metadata), points["flag"]
    )
    points = points.set_column(points.column_names.index("flag"), "flag", flags)
    times = _get_time_cells(series, points, result)
    points = points.set_column(points.column_names.index("time"), "time", times)
    units = np.full(len(points), _extract_unit(default_metadata), object)
    units[list(point_units)] = list(point_units.values())
    has_content = pc.or_(
        pc.not_equal(points["time"], ""), pc.not_equal(points["value"], "")
    ).to_numpy()
    parameter = f"{names[0]} {statistic}".strip()
    has_start_timestamps = bool(re.search(r"(?i)totalsucc|succeeding ?total", statistic))
    if re.search(_EXTREME_STATISTIC_PATTERN, statistic):
        names = [parameter]
    for unit in dict.fromkeys(units[has_content]):
        rows = points.filter(has_content & (units == unit))
        yield SeriesPart(
            station,
            parameter,
            names,
            unit,
            rows,
            site=site,
            has_start_timestamps=has_start_timestamps,
        )


def _get_time_cells(
    series: Element, points: pa.Table, result: ParseResult
) -> pa.ChunkedArray | pa.Array:
    """Return the time cells, generated from `baseTime` and `spacing` for a regular series."""
    base_time, spacing = (
        get_element_text(series, ".//baseTime"),
        get_element_text(series, ".//spacing"),
    )
    if not (base_time and spacing) or pc.any(pc.not_equal(points["time"], "")).as_py():
        return points["time"]
    cause = f"steps of {quote_value(spacing)} from {quote_value(base_time)} cannot be read"
    if not (duration := _ISO_DURATION_PATTERN.fullmatch(spacing)):
        raise FormatError(f"{result.file_name}: {cause}")
    try:
        days, hours, minutes, seconds = map(float, duration.groups("0"))
        start = datetime.fromisoformat(base_time)
        step = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
        length = None if "T" in base_time else len("yyyy-mm-dd")
        times = [(start + index * step).isoformat()[:length] for index in range(len(points))]
    except (ValueError, OverflowError) as error:
        raise FormatError(f"{result.file_name}: {cause}") from error
    return pa.array(times, pa.string())


def _extract_station(observation: Element, features: dict[str, Element]) -> tuple[str, Site]:
    """Return the station code and the site of an observation."""
    feature = observation.find("featureOfInterest")
    point = features.get(get_element_attribute(feature, "href"), feature)
    title = get_element_attribute(feature, "title") or get_element_text(point, ".//name")
    usgs_match = re.search(r"\bUSGS\.(\d{8,})", get_element_attribute(observation, "id"))
    code = (
        usgs_match[1]
        if usgs_match
        else get_element_text(point, ".//identifier")
        or get_element_attribute(feature, "href")
        or title
    )
    position = None if point is None else point.find(".//pos")
    geometry = None if position is None else position.getparent()
    crs = get_element_attribute(position, "srsName") or get_element_attribute(geometry, "srsName")
    coordinates = (
        get_element_text(position).split()[:2] if re.search(_GEOGRAPHIC_CRS_PATTERN, crs) else []
    )
    return _get_last_uri_segment(code), parse_site(title, *coordinates)


def _extract_property_names(observation: Element, series: Element) -> tuple[list[str], str]:
    """Return the candidate names of the observed property, and the statistic of the values."""
    observed_property = observation.find("observedProperty")
    title = get_element_attribute(observed_property, "title")
    uri_name = _get_last_uri_segment(get_element_attribute(observed_property, "href"))
    names = list(filter(None, [title, title.split(",")[0], uri_name]))
    names = names or [get_element_attribute(series, "id")]
    is_cumulative = get_element_text(series, ".//cumulative") == "true"
    if is_cumulative and "rainfall" in map(find_catalogue_name, names):
        names = [CUMULATIVE_RAINFALL]
    parameter_names = [
        _get_reference_name(element) for element in observation.iterfind(".//NamedValue/name")
    ][:1]
    return names, " ".join(
        filter(None, [*parameter_names, _get_reference_name(series.find(".//interpolationType"))])
    )


def _extract_unit(metadata: Element | None) -> str:
    unit = None if metadata is None else metadata.find(".//uom")
    return (
        get_element_attribute(unit, "code")
        or get_element_attribute(unit, "uom")
        or _get_reference_name(unit)
    )


def _extract_flags(metadata: Element | None) -> str:
    """Return the quality, qualifiers and nil reason in `metadata`, joined with spaces."""
    elements = () if metadata is None else metadata.iter("quality", "qualifier", "nilReason")
    return " ".join(filter(None, map(_extract_flag_text, elements)))


def _extract_flag_text(element: Element) -> str:
    uri = get_element_attribute(element, "href")
    if uri.startswith(f"urn:qcportal:{QUALIFIER_PREFIX}"):
        return uri.removeprefix("urn:qcportal:")
    return get_element_text(element, ".//value") or _get_reference_name(element)


def _get_reference_name(element: Element | None) -> str:
    """Return the element's `title`, or else the last segment of its `href`."""
    return get_element_attribute(element, "title") or _get_last_uri_segment(
        get_element_attribute(element, "href")
    )


def _get_last_uri_segment(uri: str) -> str:
    """Return the last segment of a URI, or any other text unchanged."""
    is_uri = re.match(r"https?://|urn:|#", uri)
    return re.split(r"[/:#=]", uri.rstrip("/"))[-1] if is_uri else uri
