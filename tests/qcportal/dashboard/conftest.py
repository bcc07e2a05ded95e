"""Fixtures of the dashboard's tests."""

import pytest


@pytest.fixture(scope="module")
def shared_page(browser):
    """One page per module, so Chromium compiles the dashboard's libraries only once.

    Its time zone differs from the server's, to reveal any use of the browser's zone.
    """
    viewport = {"width": 1366, "height": 768}
    with browser.new_context(viewport=viewport, timezone_id="America/Denver") as context:
        yield context.new_page()
