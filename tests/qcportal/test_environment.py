"""The environment variables that configure a site."""

import os
import subprocess
import sys

import pytest

from qcportal import environment
from qcportal.errors import SiteError

TLS_CHECK_SCRIPT = """
import django; django.setup()
from django.core.management import call_command
from django.test import Client
call_command("check", deploy=True, fail_level="DEBUG")
client = Client(headers={"Host": "qc.example.org"})
print(client.get("/login/")["Location"])
page = client.get("/login/", headers={"X-Forwarded-Proto": "https"})
print(page.status_code, page.cookies["csrftoken"]["secure"], page["Strict-Transport-Security"])
"""


def run_python(script, **variables):
    """Return the output of `script`, run with `variables` added to the environment."""
    child_environment = os.environ | variables
    del child_environment["DJANGO_ALLOW_ASYNC_UNSAFE"]  # set by conftest.py
    return subprocess.check_output([sys.executable, "-c", script], env=child_environment, text=True)


def test_https_site_url_passes_deployment_check():
    output = run_python(TLS_CHECK_SCRIPT, QCPORTAL_URL="https://QC.example.org/")
    assert output.splitlines() == [
        "System check identified no issues (1 silenced).",  # mail.W001: mail is optional
        "https://qc.example.org/login/",
        "200 True max-age=31536000; includeSubDomains; preload",
    ]


def test_secret_key_with_leading_dollar_is_literal():
    script = "from qcportal.settings import SECRET_KEY; print(SECRET_KEY)"
    assert run_python(script, QCPORTAL_SECRET_KEY="$abc") == "$abc\n"


@pytest.mark.parametrize("url", ["qc.example.org", "https://", "https://a/qc", "https://a:b"])
def test_invalid_site_url_is_rejected(url):
    with pytest.raises(SiteError, match="QCPORTAL_URL must look like"):
        environment.parse_site_origin(url)


def test_empty_mail_url_disables_mail():
    assert environment.build_mailers("") == {}


def test_mail_url_configures_default_mailer():
    assert environment.build_mailers("smtp+tls://qc%40example.org:a+b%2F@mail.example.org") == {
        "default": {
            "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
            "OPTIONS": {
                "host": "mail.example.org",
                "port": 587,
                "username": "qc@example.org",
                "password": "a+b/",
                "use_tls": True,
                "use_ssl": False,
                "timeout": 30,
            },
        }
    }


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://mail", {"port": 25, "use_tls": False, "use_ssl": False, "username": ""}),
        ("smtp+ssl://mail/", {"port": 465, "use_tls": False, "use_ssl": True, "password": ""}),
        ("smtp+tls://ada:007@mail:2525", {"port": 2525, "use_tls": True, "password": "007"}),
    ],
)
def test_mail_scheme_selects_port_and_encryption(url, expected):
    options = environment.build_mailers(url)["default"]["OPTIONS"]
    assert {name: options[name] for name in expected} == expected


def test_invalid_mail_url_error_omits_password():
    with pytest.raises(SiteError, match="QCPORTAL_MAIL_URL") as error:
        environment.build_mailers("smtp://ada:hu/sh@mail")
    assert "hu/sh" not in str(error.value)


def test_database_url_parameters_override_defaults():
    url = "postgresql://db/qc?connect_timeout=3&options="
    options = environment.parse_database_url(url)["OPTIONS"]
    assert (options["connect_timeout"], options["keepalives_idle"]) == ("3", 60)
    assert options["options"] == ""


@pytest.mark.parametrize(("text", "expected"), [("", 7), ("0", 0), ("12", 12)])
def test_int_variable_uses_default_only_if_empty(monkeypatch, text, expected):
    monkeypatch.setenv("QCPORTAL_PROXIES", text)
    assert environment.get_int_variable("QCPORTAL_PROXIES", 7) == expected


@pytest.mark.parametrize("text", ["-1", "1.5", "two"])
def test_invalid_int_variable_is_rejected(monkeypatch, text):
    monkeypatch.setenv("QCPORTAL_PROXIES", text)
    with pytest.raises(SiteError, match="QCPORTAL_PROXIES must be"):
        environment.get_int_variable("QCPORTAL_PROXIES", 0)


def test_list_variable_splits_on_commas_and_whitespace(monkeypatch):
    monkeypatch.setenv("QCPORTAL_HOSTS", "a, b c,,")
    assert environment.get_list_variable("QCPORTAL_HOSTS") == ["a", "b", "c"]
