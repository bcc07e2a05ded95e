"""Rate limits on login attempts, designed so that a third party cannot lock a user out.

A successful login sets a signed device cookie. Attempts from a browser with that cookie have their
own counter, which other clients cannot exhaust.
"""

import logging
import math
import secrets
from functools import wraps
from http import HTTPStatus
from typing import Any
from unicodedata import normalize

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from qcportal.web.middleware import build_error_response
from stations.api.throttling import get_client_ip
from stations.services.rate_limits import RateLimitCounter

WINDOW_MINUTES = 5
MAX_CLIENT_ATTEMPTS = 10  # for one username, from one device cookie or one IP address
MAX_TOTAL_ATTEMPTS = 100  # without a device cookie: per IP address, and per username
DEVICE_COOKIE_NAME = "browser"
DEVICE_COOKIE_LIFETIME_SECONDS = 365 * 86_400

logger = logging.getLogger(__name__)


def throttle_login(login_view: Any) -> Any:
    """Wrap `login_view` so that POST requests over a limit get status 429."""

    @wraps(login_view)
    def handle_login(request: HttpRequest) -> HttpResponse:
        if request.method != "POST":
            return login_view(request)
        # The login form normalises the username in the same way.
        username = normalize("NFKC", request.POST.get("username", "").strip())
        counters = _build_counters(request, username)
        # Stop at the first exceeded limit, so that one IP address cannot exhaust a user's total.
        for counter in counters:
            if retry_after_seconds := counter.record_hit():
                logger.warning("Too many attempts to log in from %s", get_client_ip(request))
                minutes = math.ceil(retry_after_seconds / 60)
                reason = f"Too many attempts to log in. Try again in {minutes} min."
                return build_error_response(request, 429, reason, retry_after_seconds)
        response = login_view(request)
        if response.status_code == HTTPStatus.FOUND and request.user.get_username() == username:
            counters[0].reset_hits()
            response.set_signed_cookie(
                DEVICE_COOKIE_NAME,
                secrets.token_hex(8),
                salt=username,
                max_age=DEVICE_COOKIE_LIFETIME_SECONDS,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return response

    return handle_login


def _build_counters(request: HttpRequest, username: str) -> list[RateLimitCounter]:
    """Return the counters that apply to this attempt, the client's own first."""
    device_id = request.get_signed_cookie(
        DEVICE_COOKIE_NAME, None, salt=username, max_age=DEVICE_COOKIE_LIFETIME_SECONDS
    )
    if device_id:
        return [RateLimitCounter(("device", device_id), MAX_CLIENT_ATTEMPTS, WINDOW_MINUTES)]
    client_ip = get_client_ip(request)
    return [
        RateLimitCounter(("login", username, client_ip), MAX_CLIENT_ATTEMPTS, WINDOW_MINUTES),
        RateLimitCounter(("address", client_ip), MAX_TOTAL_ATTEMPTS, WINDOW_MINUTES),
        RateLimitCounter(("name", username), MAX_TOTAL_ATTEMPTS, WINDOW_MINUTES),
    ]
