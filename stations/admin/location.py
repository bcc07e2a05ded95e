"""A form field for coordinates, which are typed or clicked on a map that works without tiles."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib.gis.geos import Point
from django.core.exceptions import ValidationError


class LocationWidget(forms.MultiWidget):
    """Inputs for latitude and longitude, with a Leaflet map."""

    template_name = "stations/location.html"

    class Media:
        css = {"all": ["leaflet/leaflet.css", "stations/location.css"]}
        js = ["leaflet/leaflet.js", "stations/location.js"]

    def __init__(self) -> None:
        coordinates = ("latitude", "longitude")
        super().__init__(
            {coordinate: forms.NumberInput({"step": "any"}) for coordinate in coordinates}
        )
        # (label, latitude, longitude) of the stations that the map shows for orientation.
        self.other_stations: list[tuple[str, float | None, float | None]] = []

    def decompress(self, value: Point | None) -> list[float | None]:
        return [value.y, value.x] if value else [None, None]

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        map_config = {
            "tileUrl": settings.MAP_TILES,
            "attribution": settings.MAP_ATTRIBUTION,
            "otherStations": self.other_stations,
        }
        return super().get_context(name, value, attrs) | {"map_config": map_config}


class LocationField(forms.MultiValueField):
    """An optional WGS 84 point, entered in decimal degrees."""

    widget = LocationWidget

    def __init__(self) -> None:
        fields = [
            forms.FloatField(
                min_value=-limit,
                max_value=limit,
                error_messages=dict.fromkeys(
                    ["min_value", "max_value"],
                    f"The {coordinate} must be between -{limit} and {limit}.",
                ),
            )
            for coordinate, limit in (("latitude", 90), ("longitude", 180))
        ]
        super().__init__(fields, required=False)

    def compress(self, data_list: list[float | None]) -> Point | None:
        if not data_list:
            return None
        latitude, longitude = data_list
        if latitude is None or longitude is None:
            raise ValidationError("Give both the latitude and the longitude, or neither.")
        return Point(longitude, latitude, srid=4326)
