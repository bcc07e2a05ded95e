"""Tests for reading station lists from tables, workbooks, GeoJSON and shapefiles."""

import json

import numpy as np
import pyogrio.raw
import pytest
import shapely

from analytics.core.series import Site
from stations.formats.errors import FormatError
from stations.formats.station_list import read_stations

EXPECTED_SITES = {"007": Site("Köln, Dom", 50.937, -6.963, 30.48), "B": Site("Nowhere")}


@pytest.mark.parametrize(
    "content",
    [
        'station,name,latitude,longitude,elev\n007,"Köln, Dom",50.937,-6.963,30.48\nB,Nowhere,,,',
        "List\n\nID;Lon;Lat;Name;Altitude\n007;-6,963;50,937;Köln, Dom;30,480\nB;;;Nowhere;-9999",
        "code\tname\tlat\tlong\telev (ft)\n007\tKöln, Dom\t50.937 N\t6.963°W\t100\nB\tNowhere",
        "site|name|lat|lon|elevation\n||deg|deg|ft\n007|Köln, Dom|50.937|353.037|100\nB|Nowhere",
    ],
)
def test_table_variants_parse_to_identical_sites(write_file, content):
    result = read_stations(write_file(content.encode("cp1252")))
    assert (result.sites, result.problems) == (EXPECTED_SITES, [])


def test_station_column_alone_is_sufficient(write_file):
    assert read_stations(write_file("station\n007\n")).sites == {"007": Site()}


def test_station_with_invalid_position_is_kept_without_position(write_file):
    result = read_stations(write_file("station,lat,lon\nA,5650000,350000\nB,50,\nC,north,7\n"))
    assert result.sites == dict.fromkeys("ABC", Site())
    assert {problem.row_number for problem in result.problems} == {2, 3, 4}
    assert result.rejected_count == 0


def test_conflicting_empty_and_total_rows_are_rejected(write_file):
    result = read_stations(write_file("station,name\nA,Ford\nA,Ford\nA,Mill\n,Weir\nTotal,\n"))
    assert result.sites == {"A": Site("Ford")}
    assert [problem.row_number for problem in result.problems] == [4, 5, 6]


def test_missing_station_column_raises_error(write_file):
    with pytest.raises(FormatError, match="row 1: there is no station column among 'name'"):
        read_stations(write_file("name,lat,lon\nFord,50,7\n"))


# On UTM zone 32N's central meridian, 9 degrees east, this northing is 50 degrees north.
UTM_POINT = 500_000, 5_538_630.703


def get_positions(result):
    return {code: (site.latitude, site.longitude) for code, site in result.sites.items()}


@pytest.mark.parametrize(
    ("crs_name", "point"), [(None, (9, 50)), ("urn:ogc:def:crs:EPSG::32632", UTM_POINT)]
)
def test_geojson_is_reprojected_to_wgs84(write_file, crs_name, point):
    features = [
        {
            "id": 1,
            "properties": {"code": "007", "lat": 1},
            "geometry": {"type": "Point", "coordinates": point},
        },
        {"id": 2, "properties": {"code": "B"}, "geometry": None},
    ]
    crs = crs_name and {"type": "name", "properties": {"name": crs_name}}
    content = json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    assert get_positions(read_stations(write_file(content))) == {"007": (50, 9), "B": (None, None)}


def test_shapefile_is_read_unzipped_or_zipped_and_requires_prj(tmp_path, write_file, build_zip):
    path, shapes = tmp_path / "gauges.shp", shapely.to_wkb([shapely.MultiPoint([UTM_POINT])])
    pyogrio.raw.write(
        path,
        shapes,
        [np.array([216.0])],
        ["STATION_NO"],
        geometry_type="MultiPoint",
        crs="EPSG:32632",
    )
    archive = write_file(
        build_zip({f"gis/{file.name}": file.read_bytes() for file in tmp_path.iterdir()})
    )
    assert (
        get_positions(read_stations(path))
        == get_positions(read_stations(archive))
        == {"216": (50, 9)}
    )
    path.with_suffix(".prj").unlink()
    with pytest.raises(FormatError, match=r"its \.prj is needed"):
        read_stations(path)


def test_projected_and_degree_minute_positions_are_converted(write_file, build_workbook):
    sheet = {"A1": "Site", "B1": "Lat", "C1": "Lon", "A2": "A", "B2": 50, "C2": "8°59'60.0\"E"}
    for content in (
        f"id,x,y,epsg\nA,{UTM_POINT[0]},{UTM_POINT[1]},32632",
        build_workbook(Notes={"A1": "x"}, List=sheet),
    ):
        assert get_positions(read_stations(write_file(content))) == {"A": (50, 9)}
