"""Middleware that returns clear errors for oversized requests and during database outages."""

import logging
from collections.abc import Callable

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from qcportal.disk import is_disk_full_error

MAX_UPLOAD_BYTES = 500_000_000
OUTAGE_RETRY_SECONDS = 5

type ViewFunction = Callable[[HttpRequest], HttpResponse]

logger = logging.getLogger(__name__)


def build_error_response(
    request: HttpRequest, status: int, reason: str, retry_after_seconds: int = 0
) -> HttpResponse:
    """Return `reason` as an HTML page if the client accepts HTML, otherwise as JSON."""
    if "text/html" in request.headers.get("Accept", ""):
        response = render(request, "error.html", {"reason": reason}, status=status)
    else:
        response = JsonResponse({"detail": reason}, status=status)
    if retry_after_seconds:
        response["Retry-After"] = retry_after_seconds
    return response


def limit_request_size(get_response: ViewFunction) -> ViewFunction:
    """Return middleware that rejects an oversized request before any of its body is read."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        if "Transfer-Encoding" in request.headers:  # Django would treat the body as empty
            return build_error_response(request, 411, "State the request's size in Content-Length.")
        content_length = request.headers.get("Content-Length", "")
        size_bytes = int(content_length) if content_length.isdecimal() else 0
        max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if size_bytes > max_bytes and _can_upload_files(request):
            max_bytes = MAX_UPLOAD_BYTES
        if size_bytes > max_bytes:
            advice = f"Send at most {max_bytes // 10**6} MB at a time, or use `qcportal import`."
            return build_error_response(request, 413, advice)
        return get_response(request)

    return handle_request


def _can_upload_files(request: HttpRequest) -> bool:
    """Return whether the larger limit for file uploads applies to `request`.

    The API authenticates before it reads the body. The CSRF check of the HTML views reads the body
    first, so there the user must already be logged in.
    """
    is_authenticated_before_read = request.path.startswith("/api/") or request.user.is_authenticated
    return is_authenticated_before_read and request.content_type == "multipart/form-data"


class OutageMiddleware(MiddlewareMixin):
    """Turns a full disk or a database outage into a retryable response and a one-line log entry."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Return status 507 or 503 for an outage, or None to let `error` propagate."""
        if is_disk_full_error(error):
            status, cause = 507, "The server's disk is full."
        elif isinstance(error, InterfaceError | OperationalError):
            status, cause = 503, "The database is unavailable."
        else:
            return None
        logger.error("%s %s", cause, error)
        advice = "A request is stored completely or not at all, so send it again later."
        return build_error_response(request, status, f"{cause} {advice}", OUTAGE_RETRY_SECONDS)
