"""The admin page of qualifiers: the codes, such as "ice", that a network puts on time ranges."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from stations.admin.base import NetworkScopedAdmin, is_administrator, list_administered_networks
from stations.models import Qualifier
from stations.services import locks
from stations.services.review import qualifiers
from stations.services.scheduling import runs


@admin.register(Qualifier)
class QualifierAdmin(NetworkScopedAdmin):
    """Administrators manage the qualifiers of their networks."""

    list_display = fields = ("code", "network", "meaning", "representative")
    list_filter = [("network", admin.RelatedOnlyFieldListFilter)]
    actions = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_administrator(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_administrator(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Forbid deleting a qualifier that has been used, because exports contain its code."""
        return is_administrator(request) and not (obj and qualifiers.is_qualifier_used(obj))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["code", "network"] if obj else []

    def get_field_queryset(self, db: Any, db_field: Any, request: Any) -> QuerySet:
        return list_administered_networks(request)

    def save_model(self, request: HttpRequest, obj: Qualifier, form: Any, change: bool) -> None:
        """Save the qualifier, and queue a refit if it is in use and `representative` changed."""
        with locks.lock_network(obj.network):
            previous = qualifiers.get_qualifiers_by_code(obj.network).get(obj.code, obj)
            obj.save()
            if previous.representative != obj.representative and qualifiers.is_qualifier_used(obj):
                runs.enqueue_run(obj.network, refit=True)

    def delete_model(self, request: HttpRequest, obj: Qualifier) -> None:
        with locks.lock_network(obj.network):
            if not qualifiers.is_qualifier_used(obj):
                obj.delete()
