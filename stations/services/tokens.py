"""API tokens. They are long and random, so an unsalted hash is sufficient."""

import hashlib
import secrets

from django.contrib.auth.models import User
from django.db.models import Q

from stations.models import Token


def issue_token(user: User) -> str:
    """Create a token and return its secret, which cannot be read again later."""
    return assign_token_secret(Token(user=user))


def assign_token_secret(token: Token) -> str:
    """Generate and return a new secret for `token`, which is saved with only its hash."""
    secret = secrets.token_hex(32)
    token.digest = _hash_secret(secret)
    token.save()
    return secret


def find_token(secret: str) -> Token | None:
    """Return the token with this `secret`, or None if no active user has one."""
    valid = Token.objects.filter(user__is_active=True).select_related("user")
    return valid.filter(digest=_hash_secret(secret)).first()


def revoke_tokens(name: str) -> int:
    """Delete the token with the secret `name`, or all of the user `name`. Return the count."""
    return Token.objects.filter(Q(digest=_hash_secret(name)) | Q(user__username=name)).delete()[0]


def _hash_secret(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
