"""Base classes that grant admin access by a user's role in a network, not by Django permissions."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from stations.models import Network, Role
from stations.services import permissions


def list_administered_networks(request: HttpRequest) -> QuerySet[Network]:
    """Return the networks in which the user has the administrator role."""
    return permissions.list_accessible_networks(request.user, Role.ADMINISTRATOR)


def is_administrator(request: HttpRequest) -> bool:
    """Return whether the user is an operator or an administrator of any network."""
    return permissions.is_operator(request.user) or list_administered_networks(request).exists()


class NetworkScopedAdmin(admin.ModelAdmin):
    """Read-only access to the rows of the user's administered networks. Subclasses may allow more.

    `network_lookup` is the ORM lookup from the model to its network.
    """

    network_lookup = "network"

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        network_filter = {f"{self.network_lookup}__in": list_administered_networks(request)}
        return super().get_queryset(request).filter(**network_filter)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return is_administrator(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class EditableInline(admin.TabularInline):
    """An inline that every administrator with access to the parent page may edit."""

    extra = 1

    def _has_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)

    has_view_permission = has_add_permission = _has_permission
    has_change_permission = has_delete_permission = _has_permission
