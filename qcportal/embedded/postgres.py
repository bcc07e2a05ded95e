"""The embedded PostgreSQL server with PostGIS."""

import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psycopg

from qcportal.embedded import paths
from qcportal.embedded.binaries import get_binary_path
from qcportal.embedded.managed_process import ManagedProcess
from qcportal.errors import SiteError

# PostgreSQL cannot run as root, and another account may lack permission to traverse the path to the
# home directory. It therefore starts inside its data directory, and uses only this alias.
CWD_PATH = "/proc/self/cwd"
# Excludes the user's PG* variables, which are meant for other servers.
MINIMAL_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}
TEMPORARY_CLUSTER_PREFIX = "draft-"
SERVER_SETTINGS = {
    "listen_addresses": "",
    "unix_socket_directories": CWD_PATH,
    "timezone": "UTC",
    "max_wal_size": "2GB",
    "jit": "off",
    "client_connection_check_interval": "2s",  # cancels a killed worker's query, freeing its locks
    "log_line_prefix": "",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",  # statements and details contain keys and user data
    "log_error_verbosity": "terse",
}


class PostgresService(ManagedProcess):
    """PostgreSQL on a Unix socket in its data directory, without a TCP port."""

    name = "database"
    stop_signal = signal.SIGINT  # "fast shutdown": rolls back open transactions, then checkpoints
    stop_timeout_seconds = 60.0

    def prepare_launch(self) -> dict[str, Any]:
        """Create the cluster on first use, and return the `Popen` keyword arguments."""
        data_directory = self.get_path()
        if not data_directory.exists():
            _create_cluster(data_directory)
        # No server is running, but these lock files may name a process ID that has been reused.
        for lock_path in (data_directory / "postmaster.pid", data_directory / ".s.PGSQL.5432.lock"):
            lock_path.unlink(missing_ok=True)
        settings = [f"--{name}={value}" for name, value in SERVER_SETTINGS.items()]
        return {
            "args": [get_binary_path("postgres"), "-D", CWD_PATH, *settings],
            "env": MINIMAL_ENVIRONMENT,
            **get_postgres_user_arguments(),
        }

    def is_ready(self) -> bool:
        """Return whether the server accepts a connection."""
        database = paths.get_database_settings()
        try:
            psycopg.connect(
                dbname=database["NAME"],
                user=database["USER"],
                host=database["HOST"],
                port=database["PORT"],
            ).close()
        except psycopg.OperationalError as error:
            if "No space left" in str(error):  # the server runs, but would never become ready
                raise SiteError(f"The database accepts no connections: {error}") from error
            return False
        return True


def _create_cluster(data_directory: Path) -> None:
    """Create the cluster under a temporary name, so that an interrupted attempt is never used."""
    for abandoned_directory in data_directory.parent.glob(f"{TEMPORARY_CLUSTER_PREFIX}*"):
        shutil.rmtree(abandoned_directory, ignore_errors=True)
    initdb_command = [
        get_binary_path("initdb"),
        "-D",
        CWD_PATH,
        "-U",
        paths.DATABASE_NAME,
        "--auth=trust",
    ]
    locale_options = ["--encoding=UTF8", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    single_user_command = [get_binary_path("postgres"), "--single", "-D", CWD_PATH, "postgres"]
    temporary_directory = Path(mkdtemp(prefix=TEMPORARY_CLUSTER_PREFIX, dir=data_directory.parent))
    if owner := get_postgres_user_arguments():
        os.chown(temporary_directory, owner["user"], owner["group"])
    _run_as_postgres_user([*initdb_command, *locale_options], temporary_directory)
    _run_as_postgres_user(
        single_user_command, temporary_directory, f"CREATE DATABASE {paths.DATABASE_NAME}"
    )
    temporary_directory.rename(data_directory)


def _run_as_postgres_user(command: list[Any], working_directory: Path, sql: str = "") -> None:
    """Run `command` with `sql` on its standard input, raising `SiteError` if it fails."""
    try:
        result = subprocess.run(
            command,
            input=sql,
            text=True,
            capture_output=True,
            cwd=working_directory,
            env=MINIMAL_ENVIRONMENT,
            **get_postgres_user_arguments(),
        )
    except PermissionError as error:
        raise SiteError(
            f"The account that runs PostgreSQL may not run {command[0]}. "
            "Set QCPORTAL_CACHE to a directory that every account can access."
        ) from error
    if result.returncode:
        raise SiteError(f"Could not create the database.\n{result.stderr}")


def get_postgres_user_arguments() -> dict[str, Any]:
    """Return the `Popen` keyword arguments that switch from root to `nobody`; none if not root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
