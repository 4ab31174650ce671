"""Tests of the HTML page in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from oddsmith.reports import explore
from tests.helpers import SPECIAL_TEXT

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture
def open_page():
    """A function that opens an HTML file. Any error, dialog or other request fails the test."""
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.on(
            "request", lambda request: request.url.endswith(".html") or errors.append(request.url)
        )

        def open_file(path):
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-ready]")
            return page

        yield open_file
    assert errors == []


def test_run_page_has_tooltips_zoom_and_market_browser(open_page, special_text_result, tmp_path):
    page = open_page(special_text_result.save(tmp_path))
    assert SPECIAL_TEXT in page.inner_text("h1")
    assert page.locator("figure svg.marks").count() >= 14

    chart = page.locator("#figure-equity svg.marks")
    chart.locator(".mark-symbol path").nth(200).hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Equity")
    text_before_zoom = chart.text_content()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -1_000)
    page.keyboard.up("Control")
    expect(chart).not_to_have_text(text_before_zoom)

    page.locator("#markets th", has_text="P&L").click()
    page.locator("#markets tbody tr").first.click()
    worst_market = special_text_result.markets.sort("pnl").row(0, named=True)
    expect(page.locator("#market-name")).to_have_text(worst_market["question"])
    assert "fair price" in page.locator("#market").text_content()
    expect(page.locator("#market .mark-symbol.role-mark path[fill]").first).to_be_attached()


def test_explore_page_renders_four_charts(open_page, null_data, tmp_path):
    page = open_page(explore(null_data).save(tmp_path))
    assert page.locator("figure svg.marks").count() == 4
    assert "SIMULATED" in page.inner_text("h1")
