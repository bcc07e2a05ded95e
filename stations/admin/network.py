"""The admin page of a network: its members, sources and settings, and actions that queue runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pydantic
from django import forms
from django.contrib import admin, messages
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from analytics.core.settings import Settings
from stations.admin import settings_form
from stations.admin.base import EditableInline, NetworkScopedAdmin, is_administrator
from stations.models import Membership, Network, Run, Source
from stations.services import configuration, permissions
from stations.services.approval import guards
from stations.services.errors import InvalidRequestError, PeriodLockedError

MODEL_FIELDS = ("name", "timezone", "review_from", "refit_days")


class NetworkForm(forms.ModelForm):
    """The model's fields, and a field for each entry of the JSON column `Network.settings`."""

    class Meta:
        model = Network
        fields = MODEL_FIELDS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(settings_form.flatten_settings(self.instance.settings))

    def clean(self) -> None:
        """Validate the settings as a whole, keeping those that other pages edit."""
        stored_settings = self.instance.settings
        new_settings = settings_form.unflatten_settings(self.cleaned_data)
        new_settings |= {
            name: stored_settings[name]
            for name in settings_form.OMITTED_SETTINGS
            if name in stored_settings
        }
        try:
            Settings.model_validate(new_settings)
        except pydantic.ValidationError as error:
            for details in error.errors():
                self._add_settings_error([str(part) for part in details["loc"]], details["msg"])
        else:
            self.instance.settings = new_settings
            if self.instance.pk and "timezone" in self.cleaned_data:
                self._require_same_day_boundaries()

    def _add_settings_error(self, path: list[str], message: str) -> None:
        """Add `message` to the field of the setting at `path`, or to the form if there is none."""
        field_name = settings_form.PATH_SEPARATOR.join(path[:2])
        if field_name in self.fields:
            self.add_error(field_name, ": ".join([*path[2:], message]))
        else:
            self.add_error(None, ": ".join([*path, message]))

    def _require_same_day_boundaries(self) -> None:
        """Reject a time zone or rain day that would change the daily values of approved periods."""
        self.instance.timezone = self.cleaned_data["timezone"]
        try:
            guards.require_same_day_boundaries(
                Network.objects.get(pk=self.instance.pk), self.instance
            )
        except PeriodLockedError as error:
            raise forms.ValidationError(str(error)) from error


class MembershipInline(EditableInline):
    """The users of a network, with their roles."""

    model = Membership


class SourceInline(EditableInline):
    """The saved column mappings, which only the upload page creates."""

    model = Source
    readonly_fields = ["options"]
    verbose_name_plural = "Sources, whose mappings were saved on the upload page"
    max_num = extra = 0


@admin.register(Network)
class NetworkAdmin(NetworkScopedAdmin):
    """Administrators edit their networks; only operators add and delete networks."""

    network_lookup = "pk"
    # Django collects a form's fields when the class is created, so they cannot be added later.
    form = type("SettingsForm", (NetworkForm,), dict(settings_form.SETTINGS_FIELDS))
    fieldsets = [(None, {"fields": MODEL_FIELDS}), *settings_form.build_settings_fieldsets()]
    inlines = [MembershipInline, SourceInline]
    list_display = ["name", "get_station_count", "timezone", "simulated"]
    actions = ["recheck_networks", "refit_networks", "tune_networks"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return (
            super().get_queryset(request).annotate(station_count=Count("stations")).order_by("name")
        )

    @admin.display(description="stations", ordering="station_count")
    def get_station_count(self, network: Any) -> int:
        """Return the count that `get_queryset` annotated."""
        return network.station_count

    @admin.action(description="Check again", permissions=["change"])
    def recheck_networks(self, request: HttpRequest, networks: QuerySet[Network]) -> None:
        """Queue a check of all values of each network."""
        self._enqueue_runs(request, networks, configuration.request_recheck)

    @admin.action(description="Fit again and rebuild the links", permissions=["change"])
    def refit_networks(self, request: HttpRequest, networks: QuerySet[Network]) -> None:
        """Queue a new fit and a check of each network."""
        self._enqueue_runs(request, networks, partial(configuration.request_recheck, refit=True))

    @admin.action(description="Tune the buoy models (takes minutes)", permissions=["change"])
    def tune_networks(self, request: HttpRequest, networks: QuerySet[Network]) -> None:
        """Queue a hyperparameter search for the buoy models of each network."""
        self._enqueue_runs(request, networks, configuration.request_tuning)

    def _enqueue_runs(
        self,
        request: HttpRequest,
        networks: QuerySet[Network],
        request_run: Callable[..., Run | None],
    ) -> None:
        """Call `request_run(user, network)` for each network, and show the run or the error."""
        for network in networks:
            try:
                run = request_run(request.user, network)
                if run is None:
                    raise InvalidRequestError("There are no values to check.")
            except InvalidRequestError as error:
                self.message_user(request, f"{network}: {error}", messages.WARNING)
            else:
                run_url = reverse("admin:stations_run_change", args=[run.pk])
                message = '{}: queued as <a href="{}">{}</a>, which shows its progress.'
                self.message_user(request, format_html(message, network, run_url, run))

    def save_model(self, request: HttpRequest, obj: Network, form: Any, change: bool) -> None:
        configuration.save_network(request.user, obj)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return permissions.is_operator(request.user)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return permissions.is_operator(request.user)
