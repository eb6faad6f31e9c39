"""The report, as a browser shows it."""

import base64
import re

import pytest

from data.simulate_bore import simulate_bore
from fieldsteps import calibrate

PUMP = "<b>$x$</b></script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    bore = simulate_bore(years=32, every=1, pumping=True).rename(columns={"pumping": PUMP})
    bore.loc[len(bore) - 100 :, "head"] = None
    settings = {"structure": "linear+theis", "max_evaluations": 1000, "trigger_level": 41}
    pumps = {PUMP: None, "other": None}
    calibrate(bore.assign(other=bore.index // 900 % 2 * 200), settings | {"pumps": pumps}, folder)
    return folder / "report.html"


@pytest.fixture
def opened(page, report):
    page.goto(report.as_uri())
    page.wait_for_selector("#hydrograph canvas")
    return page


def days_shown(page):
    return int(page.get_attribute("#hydrograph", "data-days"))


def test_thirty_years_zoom_offline(opened, report):
    whole = days_shown(opened)
    assert whole > 30 * 365
    opened.locator("#hydrograph").scroll_into_view_if_needed()
    opened.wait_for_function("Bokeh.documents[0]?.is_idle")
    box = opened.locator("#hydrograph").bounding_box()
    middle = box["y"] + box["height"] / 2
    opened.mouse.move(box["x"] + 0.5 * box["width"], middle)
    opened.mouse.down()
    opened.mouse.move(box["x"] + 0.6 * box["width"], middle + 20, steps=5)
    opened.mouse.up()
    assert 0.05 * whole < days_shown(opened) < 0.2 * whole
    opened.click("button[data-years='1']")
    assert days_shown(opened) == 365
    opened.click("text=/^all$/")
    assert days_shown(opened) == whole
    assert (opened.asked, opened.faults) == ([], [])
    assert report.stat().st_size < 4e6


def test_it_fits_a_phone_and_prints_the_drawn_hydrograph(opened):
    assert opened.evaluate("document.documentElement.scrollWidth") == 390
    assert not opened.is_visible(".drawn")
    opened.emulate_media(media="print")
    assert opened.is_visible(".drawn")
    assert not opened.is_visible("#hydrograph")


def test_numbers_are_plain_and_names_stay_text(opened, report):
    text = opened.inner_text("body")
    assert PUMP in text
    assert not re.search(r"\de-(0[7-9]|[1-9]\d)", text)
    figures = re.findall(r"svg\+xml;base64,([^\"]+)\"></div>", report.read_text("utf-8"))
    assert len(figures) >= 6
    assert not any(b"mathdefault" in base64.b64decode(figure) for figure in figures)
