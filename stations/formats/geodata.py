"""Readers of point features from GeoJSON files and shapefiles, reprojected to WGS 84."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import pyproj
import shapely

from analytics.core.arrays import Floats
from stations.formats.errors import FormatError

SHAPEFILE_MAGIC = b"\x00\x00\x27\x0a"
MAX_BYTES = 50_000_000
MAX_FEATURES = 100_000
_WGS84_CRS = "EPSG:4326"
_COORDINATE_DECIMALS = 7  # about 1 cm


class PointFeatures(NamedTuple):
    """The attributes and the position in degrees of each feature."""

    attributes: list[dict[str, Any]]
    latitudes: Floats  # NaN for a geometry that is not a single point
    longitudes: Floats


def read_geojson(path: Path) -> PointFeatures:
    """Read a GeoJSON file with `json`, because GDAL would follow the links in it."""
    _check_total_size(path, path)
    try:
        document = json.loads(path.read_bytes(), parse_float=str)
        features = [document] if document["type"] == "Feature" else document["features"]
        _check_feature_count(path, len(features))
        attributes = [_extract_attributes(feature) for feature in features]
        points = [_extract_point(feature.get("geometry")) for feature in features]
        eastings, northings = np.array(points).reshape(-1, 2).T
        crs = document["crs"]["properties"]["name"] if document.get("crs") else _WGS84_CRS
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"{path.name}: this is not GeoJSON in UTF-8, or it is damaged") from error
    return PointFeatures(attributes, *reproject_to_wgs84(eastings, northings, str(crs), path.name))


def read_shapefile(path: Path) -> PointFeatures:
    """Read a shapefile, whose .shx and .dbf files must be in the same directory."""
    files_by_suffix = {
        file.suffix.lower(): file for file in path.parent.iterdir() if file.stem == path.stem
    }
    if missing_suffixes := [
        suffix for suffix in (".shp", ".shx", ".dbf") if suffix not in files_by_suffix
    ]:
        cause = f"its {' and '.join(missing_suffixes)} must lie beside it, or be zipped with it"
        raise FormatError(f"{path.name}: {cause}")
    _check_total_size(path, files_by_suffix[".shp"], files_by_suffix[".dbf"])
    try:
        metadata, table = pyogrio.read_arrow(path.resolve(), max_features=MAX_FEATURES + 1)
        shapes = shapely.from_wkb(table["wkb_geometry"].to_numpy())
        attributes = table.drop_columns("wkb_geometry").to_pylist()
    except (RuntimeError, ValueError, LookupError, OSError, shapely.errors.ShapelyError) as error:
        raise FormatError(f"{path.name}: the shapefile is damaged") from error
    _check_feature_count(path, len(attributes))
    points = np.where(shapely.get_num_coordinates(shapes) == 1, shapely.centroid(shapes), None)
    eastings, northings = shapely.get_x(points), shapely.get_y(points)
    if not metadata["crs"] and ((np.abs(northings) > 90) | (np.abs(eastings) > 360)).any():
        raise FormatError(f"{path.name}: its .prj is needed, since the points are not in degrees")
    return PointFeatures(
        attributes,
        *reproject_to_wgs84(eastings, northings, metadata["crs"] or _WGS84_CRS, path.name),
    )


def reproject_to_wgs84(
    eastings: Floats, northings: Floats, crs: str, file_name: str
) -> tuple[Floats, Floats]:
    """Return the WGS 84 latitudes and longitudes of points in the reference system `crs`."""
    try:
        transformer = pyproj.Transformer.from_crs(pyproj.CRS(crs), _WGS84_CRS, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise FormatError(f"{file_name}: the projection {crs[:40]!r} is not known") from error
    longitudes, latitudes = transformer.transform(eastings.tolist(), northings.tolist())
    return np.round(latitudes, _COORDINATE_DECIMALS), np.round(longitudes, _COORDINATE_DECIMALS)


def _extract_attributes(feature: dict[str, Any]) -> dict[str, Any]:
    identifier = {"featureid": feature["id"]} if "id" in feature else {}
    return identifier | (feature.get("properties") or {})


def _extract_point(geometry: dict[str, Any] | None) -> tuple[float, float]:
    """Return the x and y of a single-point geometry, or NaN for any other geometry."""
    geometry_type, coordinates = (
        (geometry["type"], geometry.get("coordinates", [])) if geometry else ("", [])
    )
    if geometry_type == "MultiPoint" and len(coordinates) == 1:
        geometry_type, coordinates = "Point", coordinates[0]
    return (
        (float(coordinates[0]), float(coordinates[1]))
        if geometry_type == "Point" and coordinates
        else (np.nan, np.nan)
    )


def _check_total_size(path: Path, *files: Path) -> None:
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise FormatError(f"{path.name}: over {MAX_BYTES / 1e6:g} MB, too much for a station list")


def _check_feature_count(path: Path, count: int) -> None:
    if count > MAX_FEATURES:
        raise FormatError(f"{path.name}: over {MAX_FEATURES:,} stations; split the file")
