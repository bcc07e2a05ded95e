"""Start-up of the database, the broker and Django for a command, shared with running commands."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from subprocess import SubprocessError

import django
from django.core.management import call_command
from django.db import OperationalError, connection, connections
from django.db.migrations.executor import MigrationExecutor

from qcportal.disk import is_disk_full_error
from qcportal.embedded import paths
from qcportal.embedded.file_locks import lock_file
from qcportal.embedded.managed_process import ManagedProcess
from qcportal.embedded.postgres import PostgresService
from qcportal.embedded.valkey import ValkeyService
from qcportal.errors import SiteError


@contextmanager
def start_backends(*url_variables: str) -> Iterator[list[ManagedProcess]]:
    """Start and yield the embedded service for each of `url_variables` that is unset.

    The variables are "DATABASE_URL" and "BROKER_URL"; the default is both.
    """
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "qcportal.settings")
    services_by_variable = {"DATABASE_URL": PostgresService(), "BROKER_URL": ValkeyService()}
    with ExitStack() as stack:
        unset_variables = [
            name for name in url_variables or services_by_variable if not os.environ.get(name)
        ]
        yield [stack.enter_context(services_by_variable[name]) for name in unset_variables]


@contextmanager
def open_database() -> Iterator[list[ManagedProcess]]:
    """Start the database and set up Django, without migrating. Yield the embedded services."""
    try:
        with start_backends("DATABASE_URL") as services, _initialise_django():
            yield services
    except (OperationalError, SiteError, SubprocessError) as error:
        if is_disk_full_error(error):
            raise SiteError(
                "The database's disk is full. No partial data was stored: free space and retry."
            ) from error
        if isinstance(error, OperationalError):
            raise SiteError(f"The database is unavailable: {error}") from error
        raise


@contextmanager
def open_site() -> Iterator[list[ManagedProcess]]:
    """Start the database and the broker, set up Django and migrate. Yield the embedded services."""
    with open_database() as databases, start_backends("BROKER_URL") as brokers:
        from qcportal.web.health import is_broker_healthy

        if not is_broker_healthy():
            raise SiteError("The broker is unavailable. Check BROKER_URL.")
        apply_migrations()
        yield [*databases, *brokers]


def apply_migrations() -> None:
    """Apply any pending migrations, in one process at a time."""
    with lock_file(paths.get_services_directory() / "migrate.lock"):
        executor = MigrationExecutor(connection)
        # `migrate` takes a second even if there is nothing to apply.
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _initialise_django() -> Iterator[None]:
    """Set up Django, and close its database connections on exit."""
    django.setup()
    try:
        yield
    finally:
        connections.close_all()
