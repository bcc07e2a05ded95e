"""The directory and the socket addresses of the embedded services."""

import os
from functools import cache
from pathlib import Path

from qcportal.paths import get_home_directory

DATABASE_NAME = "qcportal"  # also the name of its owner
BROKER_SOCKET_FILENAME = "valkey.sock"


def get_services_directory() -> Path:
    """Return the services' directory. Its mode, 0700, is the only access control of the sockets."""
    path = get_home_directory() / "services"
    path.mkdir(mode=0o700, exist_ok=True)
    return path


@cache
def _get_short_services_path() -> str:
    """Return a /proc alias of the services' directory, as a socket path is limited to 107 bytes."""
    return f"/proc/{os.getpid()}/fd/{os.open(get_services_directory(), os.O_PATH)}"


def get_database_settings() -> dict[str, str]:
    """Return the connection settings of a `DATABASES` entry for the embedded PostgreSQL."""
    host = f"{_get_short_services_path()}/database"
    return {"NAME": DATABASE_NAME, "USER": DATABASE_NAME, "HOST": host, "PORT": "5432"}


def get_broker_url() -> str:
    """Return the Celery broker URL of the embedded Valkey."""
    return f"redis+socket://{_get_short_services_path()}/broker/{BROKER_SOCKET_FILENAME}"
