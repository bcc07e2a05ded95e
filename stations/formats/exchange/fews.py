"""The reader of Delft-FEWS Published Interface (PI) time series in XML."""

from collections.abc import Iterator
from datetime import timedelta, timezone, tzinfo
from pathlib import Path

from analytics.core.progress import ProgressCallback
from stations.formats.errors import FormatError, quote_value
from stations.formats.exchange.series_parts import (
    PointBuffer,
    SeriesPart,
    add_series_parts,
    parse_header_number,
    parse_site,
)
from stations.formats.exchange.xml_stream import (
    Element,
    get_element_text,
    get_line_number,
    iterate_elements,
)
from stations.formats.options import ParseOptions
from stations.formats.parsing.timezones import parse_timezone
from stations.formats.records import ParseResult

_DERIVED_SERIES_QUALIFIERS = ("min", "max", "minimum", "maximum", "sim", "simulated", "forecast")
_MAX_OFFSET_HOURS = 14


def read_fews(
    path: Path, options: ParseOptions, progress: ProgressCallback, result: ParseResult
) -> None:
    """Parse a FEWS PI-XML file into `result`."""
    result.format = "FEWS PI-XML"
    add_series_parts(_iterate_series(path, progress), options, result)


def _iterate_series(path: Path, progress: ProgressCallback) -> Iterator[SeriesPart]:
    local_timezone = None
    points = PointBuffer()
    for element in iterate_elements(path, ("event", "series"), progress):
        if element.tag == "event":
            flag = " ".join(filter(None, map(element.get, ("flag", "flagSource", "comment"))))
            time = f"{element.get('date', '')} {element.get('time', '')}".strip()
            value = element.get("value", "").strip()
            points.append_point(get_line_number(element), time, value, flag)
        elif element.tag == "series":
            yield _build_series_part(element.find("header"), points, local_timezone)
            points = PointBuffer()
        elif element.tag == "timeZone":
            local_timezone = _parse_offset_hours(get_element_text(element), path)
        elif element.tag == "daylightSavingObservingTimeZone":
            local_timezone = parse_timezone(get_element_text(element))


def _parse_offset_hours(text: str, path: Path) -> tzinfo:
    hours = parse_header_number(text)
    if hours is None or abs(hours) > _MAX_OFFSET_HOURS:
        raise FormatError(f"{path.name}: the timeZone {quote_value(text)} is not in hours from GMT")
    return timezone(timedelta(hours=hours))


def _build_series_part(
    header: Element | None, points: PointBuffer, local_timezone: tzinfo | None
) -> SeriesPart:
    name = get_element_text(header, "parameterId")
    qualifier_elements = [] if header is None else header.findall("qualifierId")
    qualifiers = [get_element_text(element) for element in qualifier_elements]
    ensemble_member = get_element_text(header, "ensembleMemberIndex") or get_element_text(
        header, "ensembleMemberId"
    )
    step = None if header is None else header.find("timeStep")
    step_text = (
        "" if step is None else f"{step.get('multiplier', '')} {step.get('unit', '')}".strip()
    )
    qualified_name = " ".join(filter(None, [name, *qualifiers, ensemble_member]))
    # An extreme, a simulation or an ensemble member must not be read as the measured variable.
    is_derived = ensemble_member or any(
        qualifier.lower() in _DERIVED_SERIES_QUALIFIERS for qualifier in qualifiers
    )
    missing_code = parse_header_number(get_element_text(header, "missVal"))
    return SeriesPart(
        station=get_element_text(header, "locationId"),
        parameter=f"{qualified_name}, {step_text}" if step_text else qualified_name,
        variable_names=[qualified_name if is_derived else name],
        unit=get_element_text(header, "units"),
        points=points.to_table(),
        timezone=local_timezone,
        missing_codes=[] if missing_code is None else [missing_code],
        site=parse_site(
            get_element_text(header, "stationName"),
            get_element_text(header, "lat"),
            get_element_text(header, "lon"),
        ),
    )
