"""Creation of users and of the initial administrator."""

import pytest
from django.contrib.auth import authenticate

from qcportal.accounts import create_initial_admin, get_or_create_user
from qcportal.errors import SiteError

pytestmark = pytest.mark.django_db


def test_initial_admin_is_created_once():
    name, password = create_initial_admin()
    assert create_initial_admin() is None
    assert authenticate(username=name, password=password).is_superuser


def test_initial_admin_is_created_if_existing_admin_has_no_password():
    get_or_create_user("admin", grant_admin=True)
    name, password = create_initial_admin()
    assert authenticate(username=name, password=password).username == "admin"


def test_initial_admin_does_not_promote_user_named_admin():
    user = get_or_create_user("admin", grant_admin=False)
    assert create_initial_admin()[0] == "admin1"
    user.refresh_from_db()
    assert not user.is_superuser


def test_new_user_has_no_privileges_and_no_password():
    user = get_or_create_user("ada", grant_admin=False)
    assert not any([user.is_staff, user.is_superuser, user.has_usable_password()])


def test_existing_admin_keeps_privileges():
    get_or_create_user("ada", grant_admin=True)
    assert get_or_create_user("ada", grant_admin=False).is_superuser


@pytest.mark.parametrize("name", ["", "two words", "x" * 151])
def test_invalid_username_is_rejected(name):
    with pytest.raises(SiteError, match="is not a valid username"):
        get_or_create_user(name, grant_admin=False)


def test_deactivated_user_is_rejected(django_user_model):
    django_user_model.objects.create(username="ada", is_active=False)
    with pytest.raises(SiteError, match="deactivated"):
        get_or_create_user("ada", grant_admin=False)
