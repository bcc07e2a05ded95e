"""Rate limits of the API, per token and per anonymous client address."""

from typing import Any

from django.conf import settings
from rest_framework.throttling import BaseThrottle

from stations.services.rate_limits import RateLimitCounter

MAX_ANONYMOUS_REQUESTS_PER_MINUTE = 100


def get_client_ip(request: Any) -> str:
    """Return the peer's address, trusting X-Forwarded-For only for the configured proxy count."""
    return BaseThrottle().get_ident(request)


def get_anonymous_counter(request: Any) -> RateLimitCounter:
    """Return the client's counter. It is separate from the users', so it blocks no valid token."""
    return RateLimitCounter(
        ("anonymous", get_client_ip(request)), MAX_ANONYMOUS_REQUESTS_PER_MINUTE
    )


class RequestRateThrottle(BaseThrottle):
    def allow_request(self, request: Any, view: Any) -> bool:
        if request.user.is_authenticated:
            key = ("user", request.user.pk, request.auth)
            counter = RateLimitCounter(key, settings.API_REQUESTS_PER_MINUTE)
        else:
            counter = get_anonymous_counter(request)
        self._retry_after_seconds = counter.record_hit()
        return not self._retry_after_seconds

    def wait(self) -> int:
        return self._retry_after_seconds
