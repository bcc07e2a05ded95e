"""Paths within a site's home directory."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_data_path


def get_home_directory() -> Path:
    """Return the site's data directory (`QCPORTAL_HOME`), creating it with mode 0700."""
    directory = Path(os.environ.get("QCPORTAL_HOME") or user_data_path("qcportal"))
    directory = directory.expanduser().resolve()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def get_heartbeat_path() -> Path:
    """Return the file that the scheduler touches whenever it publishes a task."""
    return get_home_directory() / "last_beat"


def get_or_create_secret_key() -> str:
    """Return the secret key stored in the home directory, generating it on first use."""
    path = get_home_directory() / "secret_key"
    if not path.exists():
        with NamedTemporaryFile("w", dir=path.parent) as temporary_file, suppress(FileExistsError):
            print(secrets.token_urlsafe(48), file=temporary_file, flush=True)
            os.fsync(temporary_file.fileno())
            # Linking is atomic, and the first of two concurrent processes wins.
            os.link(temporary_file.name, path)
    return path.read_text().strip()
