"""Browser tests of rain gauges, a radar grid and a thermistor chain, checked by the real worker."""

import netCDF4
import numpy as np
import pytest
from django.contrib.auth.models import User
from playwright.sync_api import expect

from analytics.core.assessment import Level
from analytics.simulation.datasets import currents, rainfall, thermistor_chain
from stations.formats.records import TimeBasis
from stations.models import Decision, Event, Exclusion
from tests.portal import wait_until
from tests.qcportal.dashboard.browser_helpers import (
    create_checked_network,
    list_fault_queue,
    open_dashboard,
)

END_TIME = np.datetime64("2024-06-01T00")
LASSO_HALF_WIDTH_PX = 8


@pytest.fixture(scope="module")
def superuser(committed_db, worker):
    return User.objects.create(username="ada", is_superuser=True)


def list_link_widths(driver, scope):
    """Return the widths in pixels of the map's links with the scope "series" or "network"."""
    get_widths = f"""map => Object.values(map._layers)
        .filter(layer => layer.feature?.properties.scope === '{scope}')
        .map(layer => layer.options.weight)"""
    return driver.evaluate_on_module("map.js", f"module.mapReady.then({get_widths})")


def list_map_cells(driver):
    """Return the radar cells on the map, with their `x` and `y` in pixels."""
    return driver.evaluate_on_module("current_arrows.js", "module.getVisibleCells()")


def get_map_cell(driver, cell_id):
    return next(cell for cell in list_map_cells(driver) if cell["id"] == cell_id)


def select_cell_with_lasso(driver, cell):
    map_box = driver.page.locator("#map").bounding_box()
    x = map_box["x"] + cell["x"]
    y = map_box["y"] + cell["y"]
    driver.press_keys("l")
    mouse = driver.page.mouse
    mouse.move(x - LASSO_HALF_WIDTH_PX, y - LASSO_HALF_WIDTH_PX)
    mouse.down()
    for x_direction, y_direction in ((1, -1), (1, 1), (-1, 1)):
        mouse.move(x + x_direction * LASSO_HALF_WIDTH_PX, y + y_direction * LASSO_HALF_WIDTH_PX)
    mouse.up()


def test_rain_gauge_shows_bars_seasonal_links_a_raster_and_its_catch(shared_page, web, superuser):
    simulation = rainfall.simulate_rainfall(END_TIME, gauge_count=8)
    network = create_checked_network("Rain", simulation.series, TimeBasis.DATE)
    first_episode = list_fault_queue(network)[0]
    gauge = first_episode.series
    with open_dashboard(shared_page, web, network, superuser) as driver:
        page = driver.page
        driver.open_page()
        bar_names = driver.evaluate_on_chart(
            "chart.data.filter(trace => trace.type === 'bar').map(trace => trace.name)"
        )
        assert gauge.links.filter(season="year").first().source.station.label in bar_names

        driver.press_keys("t")
        page.select_option("[name=season]", "Jul-Sep")
        summer_links = list(gauge.links.filter(season="Jul-Sep"))
        top_link = summer_links[0]
        expected = pytest.approx([1 + 11 * link.weight for link in summer_links])
        wait_until(lambda: sorted(list_link_widths(driver, "series"), reverse=True) == expected)
        first_row = page.locator("table.links tbody tr").first
        expect(first_row.locator(".selected")).to_have_text(f"{top_link.correlation:.2f}")
        expect(first_row).to_contain_text(f"{top_link.distance_km:.1f}")

        driver.press_keys("y", "l", "d")  # all links, the rainfall raster, the catch pane
        wait_until(lambda: list_link_widths(driver, "network"))
        expect(page.locator("img.rain-field")).to_be_visible()
        next_day = np.datetime64(first_episode.start.date()) + np.timedelta64(1, "D")
        driver.press_keys(".")
        expect(page.locator("#time-slider output")).to_have_text(f"{next_day.item():%-d %b %Y}")
        expect(page.locator("#double-mass .js-line")).to_have_count(2)
        expect(page.locator("#catch-ratios .point").first).to_be_attached()

        driver.press_keys("t")
        first_row.get_by_text("Exclude").click()
        expect(page.locator(".excluded")).to_contain_text(top_link.source.station.label)
        assert Exclusion.objects.get().source == top_link.source.station


def test_radar_patch_is_one_queue_item_and_the_lasso_edits_cells(shared_page, web, superuser):
    simulation = currents.simulate_currents(row_count=7, column_count=8, hours=72, end=END_TIME)
    network = create_checked_network("Radar", simulation.series)
    patch = max(list_fault_queue(network), key=lambda episode: len(episode.channels))
    assert len(patch.channels) > 1
    with open_dashboard(shared_page, web, network, superuser) as driver:
        page = driver.page
        slider_label = page.locator("#time-slider output")
        preview_text = page.locator("#editor .preview-text")
        driver.open_page(episode=patch.pk)
        current_item = page.locator("#queue-items [aria-current]")
        expect(current_item).to_contain_text(f"{len(patch.channels)} cells")
        expect(slider_label).to_contain_text(f"{patch.start:%H:%M}")
        levels_by_cell = {cell["id"]: cell["level"] for cell in list_map_cells(driver)}
        assert any(levels_by_cell[cell_id] for cell_id in patch.channels)

        driver.press_keys(",")
        expect(slider_label).not_to_contain_text(f"{patch.start:%H:%M}")
        measured_cells = [cell for cell in list_map_cells(driver) if cell["east"] is not None]
        clicked_cell, rejected_cell = measured_cells[20:22]
        map_box = page.locator("#map").bounding_box()
        page.mouse.click(map_box["x"] + clicked_cell["x"], map_box["y"] + clicked_cell["y"])
        expect(page.locator("#chart-toolbar")).to_contain_text(
            f"{clicked_cell['latitude']:.5f}, {clicked_cell['longitude']:.5f}"
        )
        driver.wait_for_trace("bilstm band")

        select_cell_with_lasso(driver, rejected_cell)
        expect(preview_text).to_contain_text("Withholds 1 value")
        driver.press_keys("Enter")
        decided_channels = [decision.channels for decision in Decision.objects.filter_active()]
        assert decided_channels == [[rejected_cell["id"]]] * 2  # one decision per component
        wait_until(lambda: get_map_cell(driver, rejected_cell["id"])["east"] is None)
        with netCDF4.Dataset("grid", memory=driver.download_file().read_bytes()) as grid:
            for name in ("eastward_current", "northward_current"):
                assert grid[f"{name}_raw"][:].count() - grid[name][:].count() == 1

        driver.press_keys(".")
        expect(slider_label).to_contain_text(f"{patch.start:%H:%M}")
        flagged = next(cell for cell in list_map_cells(driver) if 0 < cell["level"] < Level.MISSING)
        select_cell_with_lasso(driver, flagged)
        driver.press_keys("a")
        expect(preview_text).to_contain_text("the suggestion for 1 value")
        driver.press_keys("Enter")
        wait_until(lambda: get_map_cell(driver, flagged["id"])["corrected"])
        corrected = get_map_cell(driver, flagged["id"])
        expected = pytest.approx([flagged["suggested_east"], flagged["suggested_north"]], abs=0.02)
        assert [corrected["east"], corrected["north"]] == expected


def test_chain_shows_a_depth_section_and_its_waves_can_be_labelled(shared_page, web, superuser):
    depths = thermistor_chain.DEFAULT_DEPTHS[::4]
    simulation = thermistor_chain.simulate_chain(hours=8, end=END_TIME, depths=depths)
    network = create_checked_network("Chain", simulation.series)
    wave = Event.objects.earliest("start")
    with open_dashboard(shared_page, web, network, superuser) as driver:
        page = driver.page
        driver.open_page(series=wave.series_id)
        driver.click_element(".wave .name")
        for name in ("depths", "isotherms", "detected waves"):
            driver.wait_for_trace(name)
        depth_section = page.locator("#chart .nsewdrag[data-subplot=xy3]")
        depth_section.click(position={"x": 50, "y": 3}, force=True)
        expect(page.locator("#chart-toolbar")).to_contain_text(f"{depths[0]:g} m")

        # Selecting another depth closes the editor, or it would save to a depth that is not shown.
        driver.press_keys("e")
        *_, last_channel = driver.get_chart_state()["series"]["depths_by_channel"]
        driver.evaluate_on_module("navigation.js", f"module.navigate({{channel: {last_channel}}})")
        expect(page.locator("#editor")).to_be_hidden()
        driver.wait_until_idle()

        row = page.locator(f'[data-event="{wave.pk}"]')
        expect(row.get_by_role("button")).to_contain_text(["Confirm", "Dismiss"])
        row.get_by_text("Confirm").click()
        driver.wait_for_trace("confirmed waves")
        expect(row.get_by_text("Reopen")).to_be_visible()
        assert Event.objects.get(pk=wave.pk).status == "confirmed"
        for button_text, status in (("Reopen", "detected"), ("Dismiss", "dismissed")):
            driver.wait_until_idle()
            row.get_by_text(button_text, exact=True).click()
            expect(row.get_by_text(button_text, exact=True)).to_have_count(0)
            driver.wait_for_trace(f"{status} waves")
            assert Event.objects.get(pk=wave.pk).status == status
