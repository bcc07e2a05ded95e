"""Shared fixtures with real services. Each pytest process has its own temporary site."""

import os
import shutil
import socket
import tempfile

import django
import pytest
from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from hypothesis import settings as hypothesis_settings

from tests.portal import Portal, wait_until

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
hypothesis_settings.load_profile("seeded")


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        return  # xdist's controller runs no tests, and its workers would inherit its home
    if settings.configured:  # by pytest-django, with the URLs of a site that may be in use
        raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE: the tests create their own site.")
    home_directory = tempfile.mkdtemp(prefix="qcportal-test-")
    config.add_cleanup(lambda: shutil.rmtree(home_directory))
    for name in ("DATABASE_URL", "BROKER_URL"):  # tests must never connect to a site in use
        os.environ.pop(name, None)
    os.environ.update(
        QCPORTAL_HOME=home_directory,
        QCPORTAL_MAP_TILES="",
        DJANGO_SETTINGS_MODULE="qcportal.settings",
        DJANGO_ALLOW_ASYNC_UNSAFE="1",  # Playwright runs an event loop in the tests' thread
    )
    django.setup()
    PBKDF2PasswordHasher.iterations = 1  # speeds up the tests that create users


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    """Start PostGIS and Valkey, instead of the test database that pytest-django would create."""
    from qcportal.embedded.bootstrap import open_site

    site_context = open_site()
    with django_db_blocker.unblock():
        site_context.__enter__()
    yield
    with django_db_blocker.unblock():
        site_context.__exit__(None, None, None)


@pytest.fixture(autouse=True)
def _empty_rate_limit_counters(request):
    """Reset the rate-limit counters, so that earlier tests do not count against this one."""
    if "django_db_setup" in request.fixturenames or request.node.get_closest_marker("django_db"):
        from stations.services import rate_limits

        request.getfixturevalue("django_db_setup")
        rate_limits.get_shared_limiter().storage.reset()


@pytest.fixture(autouse=True)
def _disabled_task_publishing(request, monkeypatch):
    """Publish no tasks unless the test uses `worker`, as an earlier test's worker still runs."""
    if "worker" not in request.fixturenames and "django_db_setup" in request.fixturenames:
        from stations.services.scheduling import runs

        monkeypatch.setattr(runs, "send_task", lambda *arguments: None)


@pytest.fixture(scope="session")
def worker(django_db_setup):
    """A Celery worker for all queues on the test database. It sees only committed data."""
    from qcportal.embedded.app_processes import LiveWorker, Worker
    from qcportal.web.health import has_workers_for_all_queues

    service = Worker()
    service.queues += f",{LiveWorker.queues}"
    service.concurrency = 1  # so that the analytics libraries are imported only once
    with service:
        wait_until(lambda: service.require_running() or has_workers_for_all_queues())
        yield service


@pytest.fixture(scope="session")
def web(django_db_setup):
    """The base URL of a gunicorn server on the test database. It sees only committed data."""
    from qcportal.embedded.app_processes import WebServer

    service = WebServer()
    with socket.create_server(("127.0.0.1", 0)) as service.listener, service:
        yield f"http://127.0.0.1:{service.listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def committed_db(django_db_setup, django_db_blocker):
    """The database for a module whose tests share committed data; emptied after the module."""
    from django.core.management import call_command

    with django_db_blocker.unblock():
        yield
        call_command("flush", interactive=False, verbosity=0)


@pytest.fixture(scope="module")
def portal(tmp_path_factory):
    """A running `qcportal serve` in an empty home directory, for end-to-end tests."""
    with Portal(tmp_path_factory.mktemp("home")) as portal:
        portal.start_server()
        yield portal


@pytest.fixture(scope="session")
def browser():
    """A headless Chromium, shared by all tests."""
    from tests.chromium import launch_chromium

    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A fresh browser tab. An uncaught error in its scripts fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors
