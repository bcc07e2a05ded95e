"""The base class and helpers of the view sets."""

from collections.abc import Callable
from typing import Any, cast

from django.contrib.auth.models import User
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.viewsets import GenericViewSet, ReadOnlyModelViewSet

from stations.api.serializers import requests
from stations.api.serializers.requests import validate_parameters
from stations.models import Series
from stations.services.publication import channels

JsonObject = dict[str, Any]


class BaseViewSet(ReadOnlyModelViewSet):
    lookup_value_regex = "[0-9]{1,18}"

    @property
    def user(self) -> User:
        return cast(User, self.request.user)

    def parse_post_parameters(self, serializer_class: type[Serializer]) -> JsonObject:
        """Return a POST's validated parameters. The body takes precedence over the query string."""
        query = serializer_class(data=self.request.query_params.dict(), partial=True)
        query.is_valid(raise_exception=True)
        return query.validated_data | validate_parameters(serializer_class, self.request.data)

    def resolve_channel_id(self, series: Series, parameters: JsonObject) -> int | None:
        """Return the id of the depth or cell in `parameters`, or None if they name neither."""
        if "depth" in parameters:
            return channels.resolve_depth_channel(self.user, series, parameters["depth"])
        return (
            channels.resolve_cell_channel(self.user, series, parameters["cell"])
            if "cell" in parameters
            else None
        )


def build_geojson_response(
    view: GenericViewSet, build_geometry: Callable[[Any], JsonObject | None]
) -> Response | None:
    """Return the unpaginated list as a feature collection, or None if `format` is not geojson."""
    if (
        validate_parameters(requests.ListFormatParameters, view.request.query_params)["format"]
        == "json"
    ):
        return None
    rows = view.filter_queryset(view.get_queryset())
    features = [
        {"type": "Feature", "id": row.pk, "geometry": build_geometry(row), "properties": properties}
        for row, properties in zip(rows, view.get_serializer(rows, many=True).data, strict=True)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    return Response(collection, content_type="application/geo+json")
