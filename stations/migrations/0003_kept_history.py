from django.db import migrations

# The first of each table's columns marks a row as closed, after which nothing in it may change.
CLOSED_BY = {
    "approval": ["reopened", "reopened_by_id", "reason"],
    "visit": ["withdrawn", "withdrawn_by_id", "reason"],
}


def trigger(table: str, columns: list[str]) -> str:
    closing = " - ".join(f"'{column}'" for column in columns)
    return (
        f"CREATE TRIGGER never_deleted BEFORE DELETE ON stations_{table} "
        "FOR EACH ROW EXECUTE FUNCTION stations_refuse_change(); "
        f"CREATE TRIGGER only_closed BEFORE UPDATE ON stations_{table} FOR EACH ROW "
        f"WHEN (OLD.{columns[0]} IS NOT NULL "
        f"OR to_jsonb(OLD) - {closing} <> to_jsonb(NEW) - {closing}) "
        "EXECUTE FUNCTION stations_refuse_change()"
    )


class Migration(migrations.Migration):
    dependencies = [("stations", "0002_signing_and_live")]

    operations = [
        migrations.RunSQL(
            trigger(table, columns),
            [
                f"DROP TRIGGER {each} ON stations_{table}"
                for each in ("never_deleted", "only_closed")
            ],
        )
        for table, columns in CLOSED_BY.items()
    ]
