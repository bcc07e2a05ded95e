"""Commands that open a site while no server runs."""

import subprocess
from urllib.parse import quote

import pytest
from django.contrib.auth.models import User

from qcportal.embedded import paths
from qcportal.embedded.file_locks import is_file_locked
from tests.portal import Portal


def test_concurrent_commands_share_new_database_and_last_stops_it(tmp_path):
    home_directory = (
        tmp_path / "a home, with 'ünusual' #names" / ("longer than a socket's path " * 5).strip()
    )
    portal = Portal(home_directory)
    commands = [
        portal.spawn_command("token", name, stdout=subprocess.PIPE) for name in ("ada", "ben")
    ]
    tokens = {command.communicate()[0] for command in commands}
    assert [command.returncode for command in commands] == [0, 0]
    assert len(tokens) == 2
    assert not any(
        is_file_locked(home_directory / "services" / f"{name}.pid")
        for name in ("database", "broker")
    )


def test_urls_replace_embedded_services(transactional_db, tmp_path):
    database = paths.get_database_settings()
    database_url = (
        f"postgres://{database['USER']}@{quote(database['HOST'], safe='')}/{database['NAME']}"
    )
    Portal(tmp_path, DATABASE_URL=database_url, BROKER_URL=paths.get_broker_url()).create_token(
        "ada"
    )
    assert User.objects.get().username == "ada"
    assert not list(tmp_path.glob("services/*.pid"))


@pytest.mark.parametrize(
    ("variable", "url", "message"),
    [
        ("DATABASE_URL", "postgres://ada:hush@{quoted}/db", "The database is unavailable"),
        ("DATABASE_URL", "postgres://ada:hush%@{quoted}/db", "DATABASE_URL must look like"),
        ("BROKER_URL", "redis+socket://:hush@{directory}/none.sock", "The broker is unavailable"),
    ],
)
def test_unavailable_service_fails_without_traceback_or_password(tmp_path, variable, url, message):
    url = url.format(directory=tmp_path, quoted=quote(str(tmp_path), safe=""))
    result = Portal(tmp_path, **{variable: url}).run_command("token", "ada")
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert "hush" not in result.stderr
