"""Rate limits on the login forms."""

import pytest
from django.test import Client

from qcportal.web import login_throttling
from stations.services import rate_limits

PASSWORD = "correct horse"
DENIED = 200  # a wrong password renders the form again
LOGGED_IN = 302
THROTTLED = 429


@pytest.fixture(autouse=True)
def user(django_user_model):
    return django_user_model.objects.create_superuser("ada", password=PASSWORD)


def post_login(
    password, username="ada", *, client=None, client_ip="127.0.0.1", path="/login/", **headers
):
    form = {"username": username, "password": password, "next": "/"}
    return (client or Client()).post(path, form, REMOTE_ADDR=client_ip, **headers)


def post_wrong_passwords(count, **login_options):
    """Return the status codes of `count` failed logins."""
    return [post_login("wrong", **login_options).status_code for _ in range(count)]


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_ten_failures_block_correct_password_for_five_minutes(path):
    statuses = post_wrong_passwords(5) + post_wrong_passwords(6, path=path)
    assert statuses == [DENIED] * 10 + [THROTTLED]
    response = post_login(PASSWORD, path=path, HTTP_ACCEPT="text/html")
    assert response.status_code == THROTTLED
    assert 0 < int(response["Retry-After"]) <= 301
    assert "Too many attempts to log in" in response.text
    assert "sessionid" not in response.cookies


def test_limit_ignores_forwarding_headers_and_username_variants():
    post_wrong_passwords(10)
    headers = {"HTTP_X_FORWARDED_FOR": "127.0.0.9", "HTTP_X_REAL_IP": "127.0.0.9"}
    assert post_wrong_passwords(1, **headers) == [THROTTLED]
    assert post_wrong_passwords(1, username=" \N{FULLWIDTH LATIN SMALL LETTER A}da ") == [THROTTLED]


def test_limit_uses_address_appended_by_declared_proxy(settings):
    settings.REST_FRAMEWORK = settings.REST_FRAMEWORK | {"NUM_PROXIES": 1}
    post_wrong_passwords(10, HTTP_X_FORWARDED_FOR="127.0.0.2")
    assert post_wrong_passwords(1, HTTP_X_FORWARDED_FOR="127.0.0.9, 127.0.0.2") == [THROTTLED]
    assert post_wrong_passwords(1, HTTP_X_FORWARDED_FOR="127.0.0.3") == [DENIED]


def test_single_address_cannot_exhaust_username_limit(monkeypatch):
    monkeypatch.setattr(login_throttling, "MAX_TOTAL_ATTEMPTS", 15)
    post_wrong_passwords(20, client_ip="127.0.0.2")
    assert post_login(PASSWORD).status_code == LOGGED_IN


def test_address_limit_applies_across_usernames(monkeypatch):
    monkeypatch.setattr(login_throttling, "MAX_TOTAL_ATTEMPTS", 3)
    statuses = [post_login("wrong", f"user{index}").status_code for index in range(4)]
    assert statuses == [DENIED, DENIED, DENIED, THROTTLED]


def test_username_limit_applies_across_addresses_except_with_device_cookie(monkeypatch):
    monkeypatch.setattr(login_throttling, "MAX_TOTAL_ATTEMPTS", 3)
    device_client = Client()
    post_login(PASSWORD, client=device_client)
    device_client.post("/logout/")
    statuses = [post_login("wrong", client_ip=f"127.0.0.{host}").status_code for host in (2, 3, 4)]
    assert statuses == [DENIED, DENIED, THROTTLED]
    assert post_login(PASSWORD, client=device_client).status_code == LOGGED_IN


def test_device_cookie_is_valid_for_one_username_only(django_user_model):
    django_user_model.objects.create_user("ben", password=PASSWORD)
    other_user_client = Client()
    post_login(PASSWORD, "ben", client=other_user_client)
    post_wrong_passwords(10)
    assert post_wrong_passwords(1, client=other_user_client) == [THROTTLED]


def test_successful_login_resets_failure_count():
    post_wrong_passwords(9)
    post_login(PASSWORD)
    assert post_wrong_passwords(10) == [DENIED] * 10


def test_limit_applies_during_broker_outage(settings, tmp_path, request):
    settings.CELERY_BROKER_URL = f"redis+socket://{tmp_path}/none.sock"
    rate_limits.get_shared_limiter.cache_clear()
    request.addfinalizer(rate_limits.get_shared_limiter.cache_clear)
    assert post_wrong_passwords(11, client_ip="127.0.0.7") == [DENIED] * 10 + [THROTTLED]
    assert post_login(PASSWORD).status_code == LOGGED_IN
