"""Creation of a backup file."""

from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.db import connection, transaction
from psycopg.sql import SQL

from analytics.core.progress import ProgressCallback, ignore_progress, iterate_with_progress
from qcportal.backup.archive import (
    MANIFEST_FILENAME,
    Manifest,
    TableManifest,
    is_backup,
    verify_backup,
    write_atomically,
)
from qcportal.backup.introspection import (
    APP_TABLE_PATTERN,
    execute_statement,
    fetch_rows,
    join_identifiers,
    list_column_names,
    list_table_names,
)
from qcportal.errors import SiteError

# A restore recreates the migration history, and sessions are credentials.
EXCLUDED_TABLES = {"django_migrations", "django_session"}


def create_backup(path: Path, progress: ProgressCallback = ignore_progress) -> Manifest:
    """Write a snapshot of the database to `path`, without blocking concurrent writes.

    The file is verified before it replaces an earlier backup, and only its owner can read it.
    """
    if "stations_network" not in list_table_names():
        raise SiteError("There is no site here to back up. Check QCPORTAL_HOME or DATABASE_URL.")
    if path.exists() and not is_backup(path):
        raise SiteError(f"{path} exists and is not a backup, so it is not replaced.")
    with write_atomically(path) as file:
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            manifest = _dump_tables(archive, progress)
            archive.writestr(MANIFEST_FILENAME, manifest.model_dump_json(indent=1))
        file.flush()
        verify_backup(Path(file.name))
    return manifest


def _dump_tables(archive: ZipFile, progress: ProgressCallback) -> Manifest:
    """Copy the tables into `archive` within one snapshot transaction, and return the manifest."""
    table_names = [name for name in list_table_names() if name not in EXCLUDED_TABLES]
    with transaction.atomic(), connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # This lock mode blocks only schema changes.
        execute_statement(SQL("LOCK {} IN ACCESS SHARE MODE").format(join_identifiers(table_names)))
        created_at = datetime.now(UTC)
        migrations = fetch_rows("SELECT app, name FROM django_migrations")
        tables = [TableManifest(name=name, columns=list_column_names(name)) for name in table_names]
        for table in iterate_with_progress(tables, "Writing", progress):
            with (
                archive.open(table.name, "w", force_zip64=True) as member,
                cursor.copy(table.build_copy_statement("TO STDOUT")) as copy_stream,
            ):
                member.writelines(copy_stream)
            table.row_count = cursor.rowcount
        sequences = fetch_rows(
            "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema "
            "AND sequencename ~ %s AND sequencename !~ '^django_migrations' AND last_value > 0",
            APP_TABLE_PATTERN,
        )
    return Manifest(
        created_at=created_at, migrations=migrations, tables=tables, sequences=dict(sequences)
    )
