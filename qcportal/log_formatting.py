"""The log formatter and filters that all services share."""

import logging
import os
import re
from typing import Any
from urllib.parse import unquote

import redis
from celery.beat import SchedulingError
from django import db
from django.core.exceptions import SuspiciousOperation

DUPLICATE_WINDOW_SECONDS = 10
REDACTED_TEXT = "***"

# These recur throughout an outage or a scan by a client, and their tracebacks add no information.
_ERRORS_WITHOUT_TRACEBACK = (
    db.OperationalError,
    db.InterfaceError,
    redis.ConnectionError,
    SchedulingError,
    SuspiciousOperation,
)

# In both patterns, group 1 is the secret.
_URL_PASSWORD_PATTERN = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_LABELLED_SECRET_PATTERN = re.compile(
    r"(?i)(?:password=|secret=|token=|\b(?:token|bearer) (?=\S{20}))([^\s&'\"]+)"
)
_URL_VARIABLES = ("DATABASE_URL", "BROKER_URL", "QCPORTAL_MAIL_URL")


class RedactingFormatter(logging.Formatter):
    """Redacts secrets, in tracebacks too, and indents the continuation lines of an entry."""

    def __init__(self, secret_key: str) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._secrets = _list_secrets(secret_key)

    def formatException(self, exc_info: Any) -> str:
        """Format the exception as one line if it is in `_ERRORS_WITHOUT_TRACEBACK`."""
        error_type, error, _ = exc_info
        if isinstance(error, _ERRORS_WITHOUT_TRACEBACK):
            return f"{error_type.__name__}: {error}"
        return super().formatException(exc_info)

    def format(self, record: logging.LogRecord) -> str:
        """Return the redacted entry. Indentation stops user input from forging another entry."""
        text = super().format(record)
        for secret in self._secrets:
            text = text.replace(secret, REDACTED_TEXT)
        for pattern in (_URL_PASSWORD_PATTERN, _LABELLED_SECRET_PATTERN):
            text = pattern.sub(lambda match: match[0].replace(match[1], REDACTED_TEXT), text)
        return "\n    ".join(text.splitlines())


class DuplicateMessageFilter(logging.Filter):
    """Drops consecutive duplicates within `DUPLICATE_WINDOW_SECONDS`, unless they have a traceback.

    During an outage every request logs the same message.
    """

    _last_message = ""
    _last_timestamp = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_recent = record.created < self._last_timestamp + DUPLICATE_WINDOW_SECONDS
        if message == self._last_message and is_recent and not record.exc_info:
            return False
        self._last_message = message
        self._last_timestamp = record.created
        return True


def should_log_response(record: logging.LogRecord) -> bool:
    """Return False for statuses 503 and 507, whose cause is logged where it is detected."""
    return getattr(record, "status_code", None) not in (503, 507)


def _list_secrets(secret_key: str) -> list[str]:
    """Return `secret_key` and the environment's passwords, longest first as they may overlap."""
    urls = " ".join(os.getenv(name, "") for name in _URL_VARIABLES)
    passwords = _URL_PASSWORD_PATTERN.findall(urls) + _LABELLED_SECRET_PATTERN.findall(urls)
    secrets = {secret_key, os.getenv("PGPASSWORD", ""), *passwords, *map(unquote, passwords)}
    return sorted(filter(None, secrets), key=len, reverse=True)
