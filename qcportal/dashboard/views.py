"""The dashboard's Django views.

Every request passes through Django, so its login and CSRF protection cover all of Dash's routes.
"""

from io import BytesIO
from typing import cast
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import (
    Http404,
    HttpRequest,
    HttpResponse,
    HttpResponseBadRequest,
    HttpResponseForbidden,
    JsonResponse,
)
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from pydantic import BaseModel, ValidationError
from werkzeug.wrappers import Response

from qcportal.dashboard.app import app
from qcportal.dashboard.callbacks import REQUEST_ENVIRON_KEY
from qcportal.dashboard.client_config import build_client_config
from qcportal.dashboard.commands import Command, execute_command
from qcportal.dashboard.context import DashboardContext
from qcportal.dashboard.url_state import UrlState
from stations.models import Role
from stations.services import permissions


class CommandRequest(BaseModel):
    """The JSON body that commands.js posts."""

    url_state: UrlState
    command: Command


@login_required
@never_cache
def render_dashboard(request: HttpRequest) -> HttpResponse:
    """Render the page. Without a `network` parameter, redirect to the user's first network."""
    networks = permissions.list_accessible_networks(request.user).order_by("name")
    if "network" not in request.GET:
        if first_network := networks.first():
            query = urlencode({**request.GET.dict(), "network": first_network.name})
            return redirect(f"{request.path}?{query}")
        return render(request, "dashboard/empty.html")
    try:
        url_state = UrlState.model_validate(request.GET.dict())
    except ValidationError as error:
        raise Http404 from error
    network = DashboardContext(cast(User, request.user), url_state).network
    template_context = {
        "network": network,
        "networks": networks,
        "can_import": permissions.has_role(request.user, network, Role.ADMINISTRATOR),
        "client_config": build_client_config(),
        "dash": app.index_fragments,
    }
    return render(request, "dashboard/page.html", template_context)


@require_POST
def handle_command_request(request: HttpRequest) -> HttpResponse:
    """Execute the posted command and return its `CommandResult` as JSON.

    This is not a Dash callback: it renders nothing, and Dash's callback queue would delay the
    chart of the next episode.
    """
    if not request.user.is_authenticated:
        return HttpResponseForbidden("Log in first.")
    try:
        body = CommandRequest.model_validate_json(request.body)
    except ValidationError:
        return HttpResponseBadRequest()
    result = execute_command(DashboardContext(request.user, body.url_state), body.command)
    return JsonResponse(result.model_dump(mode="json"))


def forward_to_dash(request: HttpRequest) -> HttpResponse:
    """Pass an authenticated request to Dash's WSGI app and return its response."""
    if not request.user.is_authenticated:
        return HttpResponseForbidden("Log in first.")
    body_stream = BytesIO(request.body)  # Django has consumed the original stream
    environ = request.META | {"wsgi.input": body_stream, REQUEST_ENVIRON_KEY: request}
    response = Response.from_app(app.server, environ, buffered=True)
    return HttpResponse(response.data, status=response.status_code, headers=dict(response.headers))
