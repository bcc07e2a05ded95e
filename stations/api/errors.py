"""Conversion of service errors to HTTP responses."""

from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from stations.formats.errors import FormatError
from stations.services.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    PeriodLockedError,
)

_STATUS_CODES: dict[type, int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    PeriodLockedError: 409,
}


def handle_api_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Return a response in DRF's error format for a service or format error."""
    if isinstance(error, InvalidRequestError | FormatError):
        return Response({"detail": str(error)}, _STATUS_CODES.get(type(error), 400))
    return exception_handler(error, context)
