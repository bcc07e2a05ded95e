"""The admin page of API tokens."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.response import TemplateResponse

from stations.models import Token
from stations.services import permissions, tokens


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin):
    """Superusers create tokens here. Deleting a token revokes it."""

    list_display = ["__str__", "created"]
    list_select_related = ["user"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.secret = tokens.assign_token_secret(obj)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> Any:
        """Show the secret in the response itself, since a message would store it in a cookie."""
        context = {**self.admin_site.each_context(request), "token": obj, "title": "New token"}
        return TemplateResponse(request, "stations/token.html", context)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return permissions.is_operator(request.user)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
