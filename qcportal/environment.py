"""Parsing and validation of the environment variables that configure a site.

Error messages never quote a URL, because it may contain a password.
"""

from urllib.parse import urlsplit

from environ import Env
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from qcportal.errors import SiteError

# With these keepalives either end detects a dead peer within about two minutes. The kernel's
# default is two hours, during which a lost worker would keep its locks.
DEFAULT_DATABASE_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 60,
    "keepalives_interval": 10,
    "tcp_user_timeout": 120_000,
    "options": "-c tcp_keepalives_idle=60 -c tcp_keepalives_interval=10",
}
DEFAULT_SMTP_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
SMTP_TIMEOUT_SECONDS = 30

_env = Env()


def parse_database_url(url: str) -> dict[str, object]:
    """Return the connection settings of a `DATABASES` entry for a PostgreSQL `url`.

    This uses libpq's parser, because django-environ's does not decode a percent-encoded socket
    directory and drops empty parameters such as `?options=`.
    """
    try:
        parameters = conninfo_to_dict(url.replace("postgis://", "postgresql://", 1))
    except ProgrammingError:
        raise SiteError(
            "DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME"
        ) from None
    server = {key.upper(): parameters.pop(key, "") for key in ("user", "password", "host", "port")}
    database_name = parameters.pop("dbname", server["USER"])
    return {**server, "NAME": database_name, "OPTIONS": DEFAULT_DATABASE_OPTIONS | parameters}


def build_mailers(url: str) -> dict[str, dict[str, object]]:
    """Return the `MAILERS` setting for an SMTP `url`. An empty `url` disables mail."""
    if not url:
        return {}
    if not _is_server_url(url, *DEFAULT_SMTP_PORTS):
        raise SiteError(
            "QCPORTAL_MAIL_URL must look like smtp+tls://USER:PASSWORD@HOST:PORT, "
            "or begin with smtp+ssl:// or smtp://"
        )
    config = Env.email_url_config(url)
    options = {
        "host": config["EMAIL_HOST"],
        "port": config["EMAIL_PORT"] or DEFAULT_SMTP_PORTS[urlsplit(url).scheme],
        "username": config["EMAIL_HOST_USER"] or "",
        "password": config["EMAIL_HOST_PASSWORD"] or "",
        "use_tls": config.get("EMAIL_USE_TLS", False),
        "use_ssl": config.get("EMAIL_USE_SSL", False),
        "timeout": SMTP_TIMEOUT_SECONDS,
    }
    return {"default": {"BACKEND": config["EMAIL_BACKEND"], "OPTIONS": options}}


def parse_site_origin(url: str) -> str:
    """Return `url` in the form of a browser's `Origin` header. An empty `url` stays empty."""
    if url and not _is_server_url(url, "http", "https"):
        raise SiteError(
            "QCPORTAL_URL must look like https://HOST or http://HOST:PORT, with no path"
        )
    url = url.lower().rstrip("/")
    return url.removesuffix(":443" if url.startswith("https") else ":80")


def get_int_variable(name: str, default: int) -> int:
    """Return the variable `name` as a non-negative integer, or `default` if unset or empty."""
    error = SiteError(f"{name} must be a non-negative integer")
    try:
        value = _env.int(name, default=None)
    except ValueError:
        raise error from None
    if value is None:
        return default
    if value < 0:
        raise error
    return value


def get_list_variable(name: str) -> list[str]:
    """Return the items of the variable `name`, which commas or whitespace separate."""
    return [item for group in _env.list(name, default=[]) for item in group.split()]


def _is_server_url(url: str, *schemes: str) -> bool:
    """Return whether `url` has one of `schemes`, a host, a valid port, and no path or query."""
    try:
        parts = urlsplit(url)
        has_valid_authority = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_valid_authority and parts.scheme in schemes and parts.path + parts.query in ("", "/")
