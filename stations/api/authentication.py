"""Authentication by API token, with a rate limit on failed attempts."""

from typing import Any

from django.contrib.auth.models import User
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.request import Request

from stations.api.throttling import get_anonymous_counter
from stations.services import tokens


class HashedTokenAuthentication(TokenAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        try:
            return super().authenticate(request)
        except AuthenticationFailed:  # DRF responds to it before running any throttle
            if seconds := get_anonymous_counter(request).record_hit():
                raise Throttled(seconds) from None
            raise

    def authenticate_credentials(self, key: str) -> tuple[User, int]:
        if token := tokens.find_token(key):
            return token.user, token.pk
        raise AuthenticationFailed("Invalid token.")
