"""The admin page of a station: its position, importance and excluded neighbours."""

from typing import Any, cast

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import FilteredSelectMultiple
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from stations.admin.base import NetworkScopedAdmin, is_administrator, list_administered_networks
from stations.admin.location import LocationField
from stations.models import Station
from stations.services import configuration


class _WrappedSelectMultiple(FilteredSelectMultiple):
    def render(self, *args: Any, **kwargs: Any) -> SafeString:
        """Wrap the widget in a div.

        Django's script inserts the two lists at the start of the parent element, which would
        otherwise put them before the label.
        """
        return format_html("<div>{}</div>", super().render(*args, **kwargs))


class StationForm(forms.ModelForm):
    """The model's fields, and the neighbours that must not be used to estimate the station."""

    location = LocationField()
    excluded = forms.ModelMultipleChoiceField(
        Station.objects.none(),
        required=False,
        label="Excluded neighbours",
        help_text="These never help to estimate this station. A change refits the model.",
        widget=_WrappedSelectMultiple("stations", is_stacked=False),
    )

    class Meta:
        model = Station
        fields = ["network", "code", "name", "location", "elevation", "importance"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            # The station's uploads and runs belong to its network, so it cannot be moved.
            self.fields["network"].disabled = True
            other_stations = self.instance.network.stations.exclude(pk=self.instance.pk)
            cast(forms.ModelMultipleChoiceField, self.fields["excluded"]).queryset = other_stations
            self.initial["excluded"] = [
                exclusion.source for exclusion in self.instance.exclusions.all()
            ]
            self.fields["location"].widget.other_stations = [
                (station.label, station.latitude, station.longitude)
                for station in other_stations
                if station.location
            ]


@admin.register(Station)
class StationAdmin(NetworkScopedAdmin):
    """Administrators manage the stations of their networks."""

    form = StationForm
    list_display = ["code", "name", "network", "latitude", "longitude", "elevation"]
    list_filter = [
        ("network", admin.RelatedOnlyFieldListFilter),
        ("location", admin.EmptyFieldListFilter),
    ]
    search_fields = ["code", "name"]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        # Omit the admin's related-object buttons, one of which deletes the network.
        if db_field.name == "network":
            return db_field.formfield(queryset=list_administered_networks(request))
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: Station, form: Any, change: bool) -> None:
        """Save the station, then each exclusion that was added or removed."""
        configuration.save_station(request.user, obj)
        old_exclusions, new_exclusions = (
            set(form.initial.get("excluded", ())),
            set(form.cleaned_data["excluded"]),
        )
        for neighbour in old_exclusions ^ new_exclusions:
            configuration.set_neighbour_exclusion(
                request.user, obj, neighbour, neighbour in new_exclusions
            )

    def _has_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)

    has_add_permission = has_change_permission = has_delete_permission = _has_permission
