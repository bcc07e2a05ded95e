"""SQL helpers and catalogue queries. They use no models, so they work at any migration state."""

from django.db import connection
from psycopg.sql import SQL, Composed, Identifier

APP_TABLE_PATTERN = "^(auth|django|stations)_"  # the database may contain unrelated tables


def list_table_names() -> list[str]:
    """Return the sorted names of the tables that belong to the site."""
    query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ %s"
    return sorted(name for [name] in fetch_rows(query, APP_TABLE_PATTERN))


def list_column_names(table: str) -> list[str]:
    """Return the column names of `table` in order, except dropped and generated columns."""
    query = (
        "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 "
        "AND NOT attisdropped AND attgenerated = '' ORDER BY attnum"
    )
    return [name for [name] in fetch_rows(query, table)]


def join_identifiers(names: list[str]) -> Composed:
    """Return `names` as a comma-separated list of quoted identifiers."""
    return SQL(", ").join(map(Identifier, names))


def execute_statement(statement: SQL | Composed) -> None:
    """Execute `statement` on Django's default connection."""
    with connection.cursor() as cursor:
        cursor.execute(statement.as_string())


def fetch_rows(statement: str, *parameters: str | int) -> list[tuple]:
    """Execute `statement` on Django's default connection, and return all rows."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return cursor.fetchall()
