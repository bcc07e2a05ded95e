"""Query filters of the list endpoints."""

import re

import django_filters as filters
from django import forms
from django.contrib.gis.geos import Polygon
from django.db.models import Q, QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework.exceptions import ValidationError

from analytics.core.variables import get_variable
from stations.api.serializers.requests import PeriodParameters, validate_parameters
from stations.models import Action, EpisodeStatus, EventStatus, RunState, SeriesLayout
from stations.models.episode import EpisodeQuerySet
from stations.models.period import filter_overlapping
from stations.services import permissions


@extend_schema_field(int)
class IntegerFilter(filters.Filter):
    field_class = forms.IntegerField


class IdListFilter(filters.CharFilter):
    def filter(self, queryset: QuerySet, value: str) -> QuerySet:
        if not value:
            return queryset
        if not re.fullmatch(r"[0-9]{1,18}(,[0-9]{1,18})*", value):
            raise ValidationError({"id": ["Give ids, separated by commas."]})
        return queryset.filter(pk__in=value.split(","))


class NetworkFilter(filters.CharFilter):
    def __init__(self, field_name: str) -> None:
        super().__init__(field_name, help_text="A network's name, or else its id.")

    def filter(self, queryset: QuerySet, value: str) -> QuerySet:
        if not value:
            return queryset
        accessible_networks = permissions.list_accessible_networks(self.parent.request.user)
        networks = accessible_networks.filter(name=value)
        if value.isdecimal() and len(value) < 19 and not networks.exists():
            networks = accessible_networks.filter(pk=value)
        return queryset.filter(**{f"{self.field_name}__in": networks})


class VariableFilter(filters.CharFilter):
    """Accepts every spelling of a variable's name that an import accepts."""

    def filter(self, queryset: QuerySet, value: str) -> QuerySet:
        return super().filter(queryset, value and get_variable(value).name)


def _build_station_filter(field_name: str) -> filters.CharFilter:
    return filters.CharFilter(field_name, help_text="A station's code.")


class StationFilterSet(filters.FilterSet):
    network = NetworkFilter("network")
    code = _build_station_filter("code")
    bbox = filters.CharFilter(
        method="filter_by_bbox", help_text="west,south,east,north in degrees."
    )

    def filter_by_bbox(self, queryset: QuerySet, name: str, value: str) -> QuerySet:
        try:
            west, south, east, north = map(float, value.split(","))
        except ValueError:
            raise ValidationError({name: ["Give four numbers: west,south,east,north."]}) from None
        if not (abs(west) <= 180 and abs(east) <= 180 and -90 <= south <= north <= 90):
            raise ValidationError({name: ["Give degrees in the order west,south,east,north."]})
        # a box that crosses the date line is split
        longitude_ranges = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        boxes = [Polygon.from_bbox((left, south, right, north)) for left, right in longitude_ranges]
        return queryset.filter(Q(location__intersects=boxes[0]) | Q(location__intersects=boxes[-1]))


_LAYOUTS = {
    "plain": SeriesLayout.SCALAR,
    "depths": SeriesLayout.DEPTHS,
    "cells": SeriesLayout.CELLS,
}


class SeriesFilterSet(filters.FilterSet):
    network = NetworkFilter("station__network")
    station = _build_station_filter("station__code")
    variable = VariableFilter()
    id = IdListFilter(help_text="Ids, separated by commas.")
    clock = filters.ChoiceFilter(choices=[("utc", "times"), ("date", "plain dates")])
    layout = filters.ChoiceFilter(
        choices=[(name, layout.label) for name, layout in _LAYOUTS.items()],
        method="filter_by_layout",
    )

    def filter_by_layout(self, queryset: QuerySet, name: str, value: str) -> QuerySet:
        return queryset.filter(layout=_LAYOUTS[value])


class SeriesPeriodFilterSet(filters.FilterSet):
    network = NetworkFilter("series__station__network")
    station = _build_station_filter("series__station__code")
    variable = VariableFilter("series__variable")
    series = IntegerFilter(help_text="A series' id.")
    start = filters.CharFilter(
        method="filter_by_period", help_text="Only periods that end at or after this time."
    )
    end = filters.CharFilter(
        method="filter_by_period", help_text="Only periods that start at or before this time."
    )

    def filter_by_period(self, queryset: QuerySet, name: str, value: str) -> QuerySet:
        period = validate_parameters(PeriodParameters, self.data)
        return filter_overlapping(queryset, period.get("start"), period.get("end"))


class EpisodeFilterSet(SeriesPeriodFilterSet):
    status = filters.ChoiceFilter(
        choices=EpisodeStatus.choices,
        method="filter_by_status",
        help_text="By default, all but cleared.",
    )
    kind = filters.CharFilter(help_text="Such as spike, offset or gap.")
    level = IntegerFilter(min_value=0, max_value=6)
    incident = IntegerFilter(help_text="An incident's id.")

    def filter_by_status(self, queryset: EpisodeQuerySet, name: str, value: str) -> EpisodeQuerySet:
        return queryset.filter_by_status(value)


class DecisionFilterSet(SeriesPeriodFilterSet):
    episode = IntegerFilter(help_text="An episode's id.")
    action = filters.ChoiceFilter(choices=Action.choices)
    user = filters.CharFilter("user__username")
    batch = filters.UUIDFilter()


class EventFilterSet(SeriesPeriodFilterSet):
    status = filters.ChoiceFilter(choices=EventStatus.choices)


class ExclusionFilterSet(filters.FilterSet):
    network = NetworkFilter("target__network")
    station = _build_station_filter("target__code")


class LinkFilterSet(filters.FilterSet):
    network = NetworkFilter("target__station__network")
    station = _build_station_filter("target__station__code")
    series = IntegerFilter("target", help_text="The id of the series that is estimated.")
    season = filters.CharFilter()


class RunFilterSet(filters.FilterSet):
    network = NetworkFilter("network")
    state = filters.ChoiceFilter(choices=RunState.choices)
    live = filters.BooleanFilter(help_text="Whether it only computes live results.")


class UploadFilterSet(filters.FilterSet):
    network = NetworkFilter("network")
