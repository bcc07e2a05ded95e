"""Django's settings. docs/operations.md lists the environment variables that change them."""

import os
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from django.http.request import split_domain_port

from qcportal import environment, log_formatting
from qcportal.embedded import paths
from qcportal.paths import get_home_directory, get_or_create_secret_key
from stations import task_names
from stations.api import settings as api_settings

django_stubs_ext.monkeypatch()  # lets annotations such as ModelAdmin[Station] run


def _find_bundled_library(package: str, pattern: str) -> str:
    """Return the path of the shared library matching `pattern` in the wheel of `package`."""
    directory = Path(str(distribution(package).locate_file(f"{package}.libs")))
    return str(next(directory.glob(pattern)))


# templates/ and static/ are inside the package in a wheel, and next to it in a checkout.
_PACKAGE_DIRECTORY = Path(__file__).parent
_ASSETS_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").is_dir() else _PACKAGE_DIRECTORY.parent
)

# Not read with django-environ, which takes a value that starts with "$" for a variable's name.
SECRET_KEY = os.getenv("QCPORTAL_SECRET_KEY") or get_or_create_secret_key()
SITE_URL = environment.parse_site_origin(os.getenv("QCPORTAL_URL", ""))
_SITE_AUTHORITY = urlsplit(SITE_URL).netloc
_SITE_HOSTNAME = split_domain_port(_SITE_AUTHORITY)[0]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if _SITE_HOSTNAME:
    ALLOWED_HOSTS.append(_SITE_HOSTNAME)
ALLOWED_HOSTS += environment.get_list_variable("QCPORTAL_HOSTS")
CSRF_TRUSTED_ORIGINS = [SITE_URL] if SITE_URL else []
if SITE_URL.startswith("https:"):  # a reverse proxy terminates TLS, and reports that in a header
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _SITE_AUTHORITY
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# The directory that is watched for files to import.
INBOX_DIRECTORY = Path(os.getenv("QCPORTAL_INBOX") or get_home_directory() / "inbox")
ROOT_URLCONF = "qcportal.urls"
TIME_ZONE = "UTC"
LANGUAGE_CODE = "en-gb"

INSTALLED_APPS = [
    "qcportal",
    "stations",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.gis",
    "django.contrib.postgres",
    "django.forms",
    "leaflet",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "qcportal.web.middleware.limit_request_size",
    "qcportal.web.middleware.OutageMiddleware",
]

_DATABASE_URL = os.getenv("DATABASE_URL")
_DATABASE_CONNECTION = (
    environment.parse_database_url(_DATABASE_URL)
    if _DATABASE_URL
    else paths.get_database_settings()
)
DATABASES = {
    "default": {
        **_DATABASE_CONNECTION,
        "ENGINE": "django.contrib.gis.db.backends.postgis",
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
GDAL_LIBRARY_PATH = _find_bundled_library("pyogrio", "libgdal*")
GEOS_LIBRARY_PATH = _find_bundled_library("shapely", "libgeos_c*")

CELERY_BROKER_URL = os.getenv("BROKER_URL") or paths.get_broker_url()
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_TRANSPORT_OPTIONS = {
    # A request must not wait for an unavailable broker. The scheduler resumes its run later.
    "max_retries": 0,
    "socket_connect_timeout": 2,
    "socket_timeout": 5,  # by default, publishing to an unreachable host blocks forever
    "socket_keepalive": True,
}
CELERY_TASK_IGNORE_RESULT = True  # the state of a run is stored in the database
CELERY_WORKER_DISABLE_PREFETCH = True  # tasks are long, so none may queue behind a busy process
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True  # no task uses acks_late
CELERY_BEAT_SCHEDULE = {
    "detect stale series": {"task": task_names.DETECT_STALE_SERIES, "schedule": 300},
    "compact changes": {"task": task_names.COMPACT_CHANGES, "schedule": 6 * 3600},
    "send digests": {"task": task_names.SEND_DIGESTS, "schedule": 300},
    "scan inbox": {"task": task_names.SCAN_INBOX, "schedule": 5, "options": {"expires": 30}},
    "resume runs": {"task": task_names.RESUME_RUNS, "schedule": 10},
    "refit old models": {"task": task_names.REFIT_OLD_MODELS, "schedule": 600},
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True  # serves from the package, so collectstatic is not needed

DATA_UPLOAD_MAX_MEMORY_SIZE = 20_000_000  # excludes files; enough for 100,000 posted values
DATA_UPLOAD_MAX_NUMBER_FILES = 1000  # a month of hourly radar maps
DATA_UPLOAD_MAX_NUMBER_FIELDS = 30_000  # the column mapping form of a wide table

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

MAP_TILES = os.getenv("QCPORTAL_MAP_TILES", "https://tile.openstreetmap.org/{z}/{x}/{y}.png")
MAP_ATTRIBUTION = os.getenv("QCPORTAL_MAP_ATTRIBUTION", "© OpenStreetMap contributors")
SECURE_REFERRER_POLICY = "strict-origin-when-cross-origin"  # tile servers require a Referer

MAILERS = environment.build_mailers(os.getenv("QCPORTAL_MAIL_URL", ""))
SILENCED_SYSTEM_CHECKS = ["mail.W001"]  # mail is optional
DEFAULT_FROM_EMAIL = os.getenv("QCPORTAL_MAIL_FROM") or f"qcportal@{_SITE_HOSTNAME or 'localhost'}"

API_REQUESTS_PER_MINUTE = environment.get_int_variable("QCPORTAL_API_RATE", 20_000)
REST_FRAMEWORK = api_settings.REST_FRAMEWORK | {
    "NUM_PROXIES": environment.get_int_variable("QCPORTAL_PROXIES", 0)
}
SPECTACULAR_SETTINGS = api_settings.SPECTACULAR_SETTINGS

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {"()": log_formatting.RedactingFormatter, "secret_key": SECRET_KEY}
    },
    "handlers": {
        "console": {
            "class": "logging.StreamHandler",
            "formatter": "redacting",
            "filters": [log_formatting.DuplicateMessageFilter()],
        }
    },
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR"},
        "django.request": {"filters": [log_formatting.should_log_response]},
        "gunicorn.error": {"level": "WARNING", "propagate": True},
        "database": {"level": "INFO"},
    },
}
