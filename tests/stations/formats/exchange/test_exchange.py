"""Tests for the readers of ZRXP, FEWS PI-XML and WaterML 2.0."""

import pytest

from analytics.core.series import Site
from stations.formats.containers import text
from stations.formats.errors import FormatError
from stations.formats.exchange import xml_stream
from stations.formats.options import ColumnMapping

ZRXP = """\
#ZRXPVERSION2209.265|*|TZMEZ|*|
## A comment|*|CUNITft|*|
#SANR007|*|SNAMEMühle|*|CNAMEW|*|CUNITcm|*|RINVAL-777|*|
#LAYOUT(timestamp,value,status,remark)|*|
20210701234500 174 200 "gauge cleaned"
20210701240000 -777 255
never 1
#SANR008|*|CNAMEW|*|CUNITcm|*|TSNAMEempty|*|
#SANR009;*;CNAMEN;*;CUNITmm;*;TZUTC-3;*;
202107010000\t0,5
"""
FEWS_TEMPLATE = """\
<?xml version="1.0" encoding="{}"?>
<TimeSeries xmlns="http://www.wldelft.nl/fews/PI"><timeZone>-3.5</timeZone>{}</TimeSeries>"""
FEWS_SERIES_TEMPLATE = """
<series><header><locationId>Brücke</locationId><parameterId>{}</parameterId>
<missVal>-5.0</missVal><lat>52.5</lat><lon>5</lon><units>{}</units></header>
<event date="2021-07-01" time="00:00:00" value="150" flag="2"/>
<event date="2021-07-01" time="01:00:00" value="-5" flag="8"/></series>"""
WATERML_TEMPLATE = """\
<w:Collection xmlns:w="http://www.opengis.net/waterml/2.0" xmlns:o="o" xmlns:x="x" xmlns:g="g">
<o:OM_Observation><o:observedProperty x:href="http://example.org/Water Course Level"/>
<o:featureOfInterest x:href="#here"/><o:result><w:MeasurementTimeseries>{}
<w:defaultPointMetadata><w:D><w:quality x:href="urn:q:good"/><w:uom code="cm"/></w:D>
</w:defaultPointMetadata>
<w:point><w:MeasurementTVP>{}<w:value>150</w:value></w:MeasurementTVP></w:point>
<w:point><w:MeasurementTVP>{}<w:value>2</w:value><w:metadata><w:M>
<w:qualifier x:title="ice"/><w:uom code="m"/></w:M></w:metadata></w:MeasurementTVP></w:point>
</w:MeasurementTimeseries></o:result></o:OM_Observation>
<w:MonitoringPoint g:id="here"><g:identifier>http://example.org/stations/007</g:identifier>
<g:name>Mill</g:name><g:pos srsName="EPSG:4326">-35 149</g:pos></w:MonitoringPoint>
</w:Collection>"""
TIME_ELEMENTS = [f"<w:time>2021-07-01T10:{minute}:00+10:00</w:time>" for minute in ("00", "15")]
SPACING_ELEMENTS = "<w:baseTime>2021-07-01T10:00:00+10:00</w:baseTime><w:spacing>PT15M</w:spacing>"


def build_fews(*series, encoding="UTF-8"):
    """Return a FEWS file with a series for each (parameter, unit) pair."""
    body = "".join(FEWS_SERIES_TEMPLATE.format(parameter, unit) for parameter, unit in series)
    return FEWS_TEMPLATE.format(encoding, body).encode(encoding)


@pytest.mark.parametrize("block_characters", [text.BLOCK_CHARACTERS, 70, 90, 130])
def test_zrxp_applies_separate_header_to_each_series(
    parse_content, summarise_records, monkeypatch, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    result = parse_content(ZRXP.encode("cp1252"))
    assert summarise_records(result) == {
        "007 water_level": ("2021-07-01T22:45Z", [1.74, None]),
        "009 rainfall": ("2021-07-01T03:00Z", [0.5]),
    }
    assert result.records[0].flags.tolist() == ["200 gauge cleaned", "255"]
    assert ([problem.row_number for problem in result.problems], result.row_count) == ([7], 4)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_fews_variables_are_detected_from_code_and_unit(parse_content, summarise_records, encoding):
    series = ("H.meting", "cm"), ("H.sim", "cm"), ("P", "hPa"), ("P.obs", "mm")
    result = parse_content(build_fews(*series, encoding=encoding))
    assert summarise_records(result) == {
        f"Brücke {name}": ("2021-07-01T03:30Z", [value, None])
        for name, value in [
            ("water_level", 1.5),
            ("H.sim", 150),
            ("air_pressure", 150),
            ("rainfall", 150),
        ]
    }
    assert result.sites == {"Brücke": Site("", 52.5, 5)}
    assert result.records[0].flags.tolist() == ["2", "8"]


def test_ambiguous_parameters_stay_separate_unless_mapped(parse_content):
    def parse_variable_names(**options):
        result = parse_content(build_fews(("H.obs", "m"), ("H.raw", "m")), **options)
        return [record.key.variable for record in result.records]

    assert parse_variable_names() == ["parameter H.obs", "parameter H.raw"]
    assert parse_variable_names(columns={"H.raw": ColumnMapping("ignore")}) == ["water_level"]


def test_series_without_unit_requires_unit_option(parse_content):
    with pytest.raises(FormatError, match="which unit 'Q' is in: give --unit"):
        parse_content(build_fews(("Q", "")))


@pytest.mark.parametrize("parts", [("", *TIME_ELEMENTS), (SPACING_ELEMENTS, "", "")])
def test_waterml_points_inherit_series_defaults(parse_content, summarise_records, parts):
    result = parse_content(WATERML_TEMPLATE.format(*parts))
    assert summarise_records(result) == {"007 water_level": ("2021-07-01T00:00Z", [1.5, 2])}
    assert str(result.records[0].times[1]).startswith("2021-07-01T00:15")
    assert result.records[0].flags.tolist() == ["good", "ice"]
    assert result.sites == {"007": Site("Mill", -35, 149)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_doctype_is_rejected_before_entity_expansion(parse_content, write_file, encoding):
    external_file = write_file("7", "other.txt")
    nested_entities = "".join(
        f'<!ENTITY e{depth + 1} "{f"&e{depth};" * 10}">' for depth in range(9)
    )
    for entities in (
        '<!ENTITY e0 "7">' + nested_entities,
        f'<!ENTITY e9 SYSTEM "{external_file.as_uri()}">',
    ):
        content = f"<!DOCTYPE c [{entities}]>" + WATERML_TEMPLATE.format("&e9;", *TIME_ELEMENTS)
        with pytest.raises(FormatError, match="DOCTYPE or entities"):
            parse_content(content.encode(encoding))


def test_unsupported_or_invalid_xml_raises_error_with_cause(parse_content, monkeypatch):
    monkeypatch.setattr(xml_stream, "MAX_ELEMENTS", 100)
    for content, cause in (
        ("<html><body/></html>", "neither WaterML"),
        (WATERML_TEMPLATE.format("", *TIME_ELEMENTS)[:-30], "cut short"),
        (WATERML_TEMPLATE.format("<a/>" * 100, *TIME_ELEMENTS), "over 100 elements"),
    ):
        with pytest.raises(FormatError, match=cause):
            parse_content(content)
