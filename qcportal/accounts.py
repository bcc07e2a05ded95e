"""Creation of user accounts from the command line."""

from itertools import chain, count

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX, make_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.utils.crypto import get_random_string

from qcportal.errors import SiteError

GENERATED_PASSWORD_LENGTH = 16


def get_or_create_user(name: str, *, grant_admin: bool) -> User:
    """Return the active user `name`. A new user has no password, and so cannot log in."""
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError as error:
        raise SiteError(f"{name!r} is not a valid username. {error.messages[0]}") from None
    user, _ = User.objects.get_or_create(username=name, defaults={"password": make_password(None)})
    if not user.is_active:
        raise SiteError(f"The user {name} is deactivated. Activate the account in the admin first.")
    if grant_admin:
        user.is_staff = user.is_superuser = True
        user.save(update_fields=["is_staff", "is_superuser"])
    return user


def create_initial_admin() -> tuple[str, str] | None:
    """Create an administrator and return (username, password), or None if one has a password."""
    administrators = User.objects.filter(is_superuser=True)
    if administrators.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists():
        return None
    # Never promote an ordinary user who happens to be called "admin".
    used_names = set(User.objects.filter(is_superuser=False).values_list("username", flat=True))
    candidates = chain(["admin"], (f"admin{number}" for number in count(1)))
    name = next(candidate for candidate in candidates if candidate not in used_names)
    user = get_or_create_user(name, grant_admin=True)
    password = get_random_string(GENERATED_PASSWORD_LENGTH)
    user.set_password(password)
    user.save(update_fields=["password"])
    return name, password
