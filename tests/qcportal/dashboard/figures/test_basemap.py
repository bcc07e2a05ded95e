"""Tests of the built-in base map."""

import shapely

from qcportal.dashboard.figures.basemap import build_basemap_geojson


def build_layer_geometries(*bounding_box):
    return {
        feature["properties"]["layer"]: shapely.geometry.shape(feature["geometry"])
        for feature in build_basemap_geojson(*bounding_box)["features"]
    }


def test_layers_locate_land_sea_rivers_and_lakes():
    layers = build_layer_geometries(0, 45, 15, 56)
    cologne, sea = shapely.Point(6.96, 50.94), shapely.Point(3, 54)
    assert layers["land"].contains(cologne)
    assert not layers["land"].contains(sea)
    assert layers["river"].distance(cologne) < 0.05
    assert layers["lake"].contains(shapely.Point(9.35, 47.62))  # Lake Constance


def test_open_ocean_has_no_layers():
    assert build_layer_geometries(-40, 30, -39, 31) == {}


def test_world_map_is_simplified():
    assert (
        shapely.get_num_coordinates(list(build_layer_geometries(-400, -90, 400, 90).values())).sum()
        < 20_000
    )
