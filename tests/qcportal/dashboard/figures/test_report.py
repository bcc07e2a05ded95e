"""Tests of the HTML page of `qcportal check --report`, opened from a file."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from analytics.core.assessment import Assessment, Band, Episode, FaultKind, Flag, Level
from analytics.core.series import Key, Series, Site
from qcportal.dashboard.figures.report import render_html_report

MARKUP = '</script><img src=x onerror="boom()"> & co'
ROW_COUNT = 99
SPIKE_ROW = 50


def build_station_with_spike(code, site, spike_size):
    """Return a series of ones with one spike, and its assessment."""
    times = np.datetime64("2024-03-01", "us") + np.arange(ROW_COUNT) * np.timedelta64(1, "h")
    is_spike = np.arange(ROW_COUNT) == SPIKE_ROW
    values = np.where(is_spike, 1 + spike_size, 1)
    suggested = np.where(is_spike, 1, np.nan)
    episode = Episode(
        start=times[SPIKE_ROW],
        end=times[SPIKE_ROW],
        count=1,
        kind=FaultKind.SPIKE,
        level=Level.RATE,
        flag=Flag.SUSPECT,
        probability=0.9,
        error=spike_size,
        severity=spike_size,
        reason=f"{site.name} jumps.",
    )
    assessment = Assessment(
        times=times,
        value=values,
        level=np.where(is_spike, Level.RATE, Level.VALID),
        flag=np.where(is_spike, Flag.SUSPECT, Flag.PASS),
        kind=np.where(is_spike, FaultKind.SPIKE, FaultKind.NONE),
        probability=np.where(is_spike, 0.9, 0),
        suggested=suggested,
        lower=suggested,
        upper=suggested,
        episodes=[episode],
    )
    series = replace(Series.from_unsorted(Key(code, "water_level"), times, values), site=site)
    return series, assessment


def render_report(stations, title=""):
    """Render the report of `stations`, a list of (series, assessment)."""
    network = [series for series, _ in stations]
    assessments = {series.key: assessment for series, assessment in stations}
    return render_html_report(title, network, assessments)


def test_report_shows_map_and_episodes_without_network_requests(page, tmp_path):
    stations = [
        build_station_with_spike("A", Site("Mill", 50.7, 7.1), 2.0),
        build_station_with_spike("B", Site(MARKUP, 51.2, 6.8), 5.0),
    ]
    path = tmp_path / "report.html"
    path.write_text(render_report(stations, title=MARKUP), "utf-8")
    request_urls, console_messages = [], []
    page.on("request", lambda request: request_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message))
    page.goto(path.as_uri())

    def assert_selected_episode(reason, flagged_value):
        expect(page.locator(".reason:visible")).to_have_text(reason, timeout=60_000)
        flagged_values = page.evaluate("chart.data.find(trace => trace.name === 'flagged').y")
        assert flagged_values == [flagged_value]

    assert_selected_episode(f"{MARKUP} jumps.", 6)
    page.keyboard.press("ArrowDown")
    assert_selected_episode("Mill jumps.", 3)
    page.locator("#map .point").nth(1).click(force=True)
    assert_selected_episode(f"{MARKUP} jumps.", 6)
    expect(page.locator(".row:visible")).to_have_count(1)
    assert page.locator("#map .js-fill").count() > 0
    assert [url for url in request_urls if not url.startswith(("file:", "data:"))] == []
    assert [message.text for message in console_messages if message.type == "error"] == []


def test_report_without_episodes_shows_empty_message():
    series, assessment = build_station_with_spike("A", Site(), 0.0)
    assert "No faults were found" in render_report([(series, replace(assessment, episodes=[]))])


def test_legend_shows_band_line_style():
    series, assessment = build_station_with_spike("A", Site(), 2.0)
    band = Band(assessment.value, assessment.value - 1, assessment.value + 1)
    html = render_report([(series, replace(assessment, bands={"horizontal": band}))])
    assert '2px solid #0b8f7e"></i>horizontal' in html


def test_incident_is_one_item_ranked_by_total_severity():
    single_station = build_station_with_spike("A", Site("Single"), 3.0)
    series, assessment = build_station_with_spike("B", Site("Incident"), 2.0)
    episode = replace(assessment.episodes[0], incident="shared cause")
    html = render_report([single_station, (series, replace(assessment, episodes=[episode] * 2))])
    assert html.count("Incident jumps.") == 1
    assert html.index("Incident jumps.") < html.index("Single jumps.")
