"""Helpers that drive the dashboard in Chromium."""

import csv
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.test import Client
from playwright.sync_api import expect

from stations.formats.records import Record, TimeBasis
from stations.models import Decision
from stations.services import configuration, permissions
from stations.services.ingestion import importer
from stations.services.review import episode_decisions
from stations.services.scheduling import runs
from tests.portal import wait_until

PLOT_SELECTOR = "#chart .nsewdrag[data-subplot=xy]"
DRAG_Y_OFFSET_PX = 60

expect.set_options(timeout=60_000)


def build_records(series_list, time_basis=TimeBasis.UTC):
    return [
        Record(series.key, series.times, series.values, series.is_malformed, time_basis, "")
        for series in series_list
    ]


def create_checked_network(name, series_list, time_basis=TimeBasis.UTC):
    """Import simulated series into a new network, and wait until the worker has checked them."""
    network = configuration.get_or_create_network(name, simulated=True)
    sites = {series.key.station: series.site for series in series_list}
    importer.import_records(None, network, build_records(series_list, time_basis), sites=sites)
    run = runs.wait_for_run(network.runs.get())
    assert run.state == "done", run.error
    return network


def wait_for_pending_runs(network):
    wait_until(lambda: not runs.find_pending_run(network))


def list_fault_queue(network):
    """Return the queue's open faults, in its order."""
    episodes = permissions.list_visible_episodes(None).filter(series__station__network=network)
    return list(episodes.filter_open().filter_faults().select_queue_items())


@contextmanager
def open_dashboard(page, base_url, network, user, undo_on_exit=True):
    """Yield a driver, and fail on exit after a browser error or a request to another host.

    With `undo_on_exit`, all decisions are undone for the next test.
    """
    driver = DashboardDriver(page, base_url, network, user)

    def record_page_error(error):
        driver.browser_errors.append(error)

    def record_console_error(message):
        if message.type == "error":
            driver.browser_errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith((base_url, "data:")):
            driver.browser_errors.append(request.url)

    listeners = {
        "pageerror": record_page_error,
        "console": record_console_error,
        "request": record_external_request,
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield driver
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        page.goto(f"{base_url}/login/")
        page.context.clear_cookies()
    while undo_on_exit and (decision := Decision.objects.filter_active().first()):
        episode_decisions.undo_batch(user, decision)
    wait_for_pending_runs(network)
    assert not driver.browser_errors


class DashboardDriver:
    """A page object for the dashboard. Its actions wait until the page accepts commands."""

    def __init__(self, page, base_url, network, user):
        self.page = page
        self.base_url = base_url
        self.network = network
        self.user = user
        self.browser_errors = []

    def open_page(self, user=None, **url_state):
        """Log in by cookie, and load the dashboard with these query parameters."""
        user = user or self.user
        user.refresh_from_db()  # a login may have rehashed the password
        client = Client()
        client.force_login(user)
        name = settings.SESSION_COOKIE_NAME
        cookie = {"name": name, "value": client.cookies[name].value, "url": self.base_url}
        self.page.context.add_cookies([cookie])
        self.page.goto(f"{self.base_url}/?{urlencode({'network': self.network.name, **url_state})}")
        self.wait_until_idle()
        for selector in ("#filters select", "#chart .nsewdrag"):
            expect(self.page.locator(selector).first).to_be_attached()

    def wait_until_idle(self):
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def press_keys(self, *keys):
        for key in keys:
            self.wait_until_idle()
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def click_element(self, selector):
        self.page.click(selector)
        self.wait_until_idle()

    def drag_across_chart(self, start_x, end_x):
        """Drag between two offsets in pixels from the plot's left edge; return the plot's box."""
        box = self.page.locator(PLOT_SELECTOR).bounding_box()
        mouse = self.page.mouse
        mouse.move(box["x"] + start_x, box["y"] + DRAG_Y_OFFSET_PX)
        mouse.down()
        mouse.move(box["x"] + end_x, box["y"] + DRAG_Y_OFFSET_PX, steps=3)
        mouse.up()
        return box

    def assert_episode_shown(self, episode):
        script = "!dashboard.isBusy() && dashboard.getChartState().episode?.id"
        wait_until(lambda: self.page.evaluate(script) == episode.pk)
        expect(self.page.locator("h1").first).to_have_text(episode.series.station.label)
        assert self.url_parameters["episode"] == str(episode.pk)

    def assert_page_fits_viewport(self):
        assert self.page.evaluate("document.documentElement.scrollHeight <= innerHeight")
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    @property
    def url_parameters(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).query))

    def get_chart_state(self):
        return self.page.evaluate("dashboard.getChartState()")

    def evaluate_on_chart(self, expression):
        """Evaluate JavaScript in which `chart` is the chart's Plotly element."""
        return self.page.locator("#chart .js-plotly-plot").evaluate(f"chart => {expression}")

    def evaluate_on_module(self, file_name, expression):
        """Evaluate JavaScript in which `module` is the page's instance of that ES module."""
        url = f"{settings.STATIC_URL}qcportal/dashboard/{file_name}"
        return self.page.evaluate(f"import('{url}').then(module => {expression})")

    def wait_for_trace(self, name, is_present=True):
        script = "chart.data.map(trace => trace.name)"
        wait_until(lambda: (name in self.evaluate_on_chart(script)) == is_present)

    def download_file(self):
        """Download the chart's series, and return the file's path."""
        with self.page.expect_download() as download:
            self.page.click(".download")
        return download.value.path()

    def download_csv_rows(self):
        return list(csv.DictReader(self.download_file().read_text().splitlines()))
