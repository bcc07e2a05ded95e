"""Restoration of a backup file into an unused database."""

from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, ZipFile

from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from psycopg.sql import SQL, Identifier

from analytics.core.progress import ProgressCallback, ignore_progress, iterate_with_progress
from qcportal.backup.archive import Manifest, open_backup, read_table_blocks
from qcportal.backup.introspection import (
    execute_statement,
    fetch_rows,
    join_identifiers,
    list_table_names,
)
from qcportal.errors import SiteError


def restore_backup(path: Path, progress: ProgressCallback = ignore_progress) -> Manifest:
    """Recreate the schema at the backup's migration state and load the rows, in one transaction.

    The caller must then apply any newer migrations.
    """
    with open_backup(path) as (archive, manifest), transaction.atomic():
        available_migrations = MigrationExecutor(connection).loader.graph.nodes
        if missing_names := [
            name for app, name in manifest.migrations if (app, name) not in available_migrations
        ]:
            raise SiteError(f"{path} is from a newer release ({missing_names[-1]}). Upgrade first.")
        progress("Creating the tables", 0, 1)
        drop_unused_schema()
        connection.prepare_database()
        MigrationExecutor(connection).migrate(manifest.migrations)
        _load_tables(archive, manifest, progress)
    execute_statement(SQL("ANALYZE {}").format(join_identifiers(list_table_names())))
    return manifest


def drop_unused_schema() -> None:
    """Drop the site's tables, functions and sequences, or raise `SiteError` if it has a network.

    A site without networks may still have rows, such as the administrator from its first start.
    """
    if tables := list_table_names():
        execute_statement(SQL("LOCK {}").format(join_identifiers(tables)))
        if "stations_network" in tables and fetch_rows("SELECT 1 FROM stations_network LIMIT 1"):
            raise SiteError(
                "This site already has data, which a restore never overwrites. "
                "Set QCPORTAL_HOME to a new directory, or DATABASE_URL to an empty database."
            )
        execute_statement(SQL("DROP TABLE {} CASCADE").format(join_identifiers(tables)))
    for object_type, name in fetch_rows(
        "SELECT 'FUNCTION', proname FROM pg_proc WHERE pronamespace = current_schema::regnamespace "
        "UNION SELECT 'SEQUENCE', sequencename FROM pg_sequences WHERE schemaname = current_schema"
    ):
        if name.startswith("stations_"):
            execute_statement(SQL("DROP {} {}").format(SQL(object_type), Identifier(name)))


def _load_tables(archive: ZipFile, manifest: Manifest, progress: ProgressCallback) -> None:
    """Load the rows and sequences, with foreign keys deferred and append-only triggers disabled."""
    table_names = [table.name for table in manifest.tables]
    execute_statement(SQL("SET CONSTRAINTS ALL DEFERRED"))  # a migration may have set IMMEDIATE
    _set_trigger_state(table_names, "DISABLE")
    execute_statement(SQL("TRUNCATE {}").format(join_identifiers(table_names)))
    with connection.cursor() as cursor, connection.wrap_database_errors:
        for table in iterate_with_progress(manifest.tables, "Restoring", progress):
            with cursor.copy(table.build_copy_statement("FROM STDIN")) as copy_stream:
                for block in read_table_blocks(archive, table):
                    copy_stream.write(block)
            if cursor.rowcount != table.row_count:
                raise BadZipFile(f"{table.name} has {cursor.rowcount} of {table.row_count} rows")
    connection.check_constraints()
    _set_trigger_state(table_names, "ENABLE")
    for sequence_name, last_value in manifest.sequences.items():
        fetch_rows("SELECT setval(to_regclass(%s), %s)", sequence_name, last_value)


def _set_trigger_state(table_names: list[str], state: Literal["ENABLE", "DISABLE"]) -> None:
    for table_name in table_names:
        execute_statement(
            SQL(f"ALTER TABLE {{}} {state} TRIGGER USER").format(Identifier(table_name))
        )
