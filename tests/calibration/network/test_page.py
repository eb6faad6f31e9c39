"""The network's report, as a phone's browser shows it, and names that could do harm."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

NAMES = ["007", "</template><script>alert(1)</script>", "=1+1", "../é \"x\" 'y' 100%#?"]


def with_bores(outcome, names):
    """The outcome, with its bores copied under other names."""
    network = outcome.result.network
    saved = [*network.bores.values()]
    places = np.random.default_rng(0).uniform([5, 51], [7, 53], (len(names), 2)).tolist()
    network = network._replace(
        bores={name: saved[number % len(saved)] for number, name in enumerate(names)},
        places=dict(zip(names, map(tuple, places), strict=True)),
    )
    result = replace(outcome.result, network=network, reasons=dict.fromkeys(names, ""), tables={})
    return replace(outcome, result=result)


def opened(page, outcome, folder):
    path = folder / "report.html"
    path.write_bytes(outcome.artifacts.files["report.html"]())
    page.goto(path.as_uri())
    page.wait_for_selector("#map canvas")
    return page


def colours(page):
    """How many of the map's pixels have each colour."""
    return page.evaluate(
        """async () => {
          await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
          const canvas = document.querySelector("#map canvas"), counts = {};
          const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
          for (let n = 0; n < data.length; n += 4) {
            const key = data.slice(n, n + 3).join();
            if (data[n + 3] === 255) counts[key] = (counts[key] ?? 0) + 1;
          }
          return counts;
        }"""
    )


def test_the_map_comes_first_and_is_coloured_by_status_or_outlook(page, april, tmp_path):
    opened(page, april, tmp_path)
    box, old = page.locator("#map").bounding_box(), "139,148,158"
    assert box["y"] + box["height"] < 844
    assert colours(page)[old] > 100
    page.check("[value=outlook]")
    assert colours(page).get(old, 0) < 20
    assert page.is_visible("[data-key=outlook]") and not page.is_visible("[data-key=status]")
    assert page.locator(".concern a").all_inner_texts() == [x.name for x in april.result.attention]
    assert page.locator("img[alt*=drawdown]").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.asked == page.faults == []


def test_a_tap_on_the_map_leads_to_the_bores_report(page, april, tmp_path):
    opened(page, with_bores(april, ["only"]), tmp_path).tap("#map")
    page.click(".leaflet-popup-content a")
    page.wait_for_selector("#own svg polyline", state="attached")
    assert page.inner_text("#own h2") == "only"


def test_each_bore_has_its_own_report_whatever_its_name(page, april, tmp_path):
    opened(page, with_bores(april, NAMES), tmp_path)
    for number, name in enumerate(NAMES):
        page.locator("#bores a").nth(number).click()
        page.wait_for_selector("#own svg")
        assert page.inner_text("#own h2") == name
        assert page.locator("#own circle").count() > 2
        assert not page.is_visible("#map")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.go_back()
        page.wait_for_selector("#map")
    assert page.asked == page.faults == []


def test_two_thousand_bores_can_be_searched(page, april, tmp_path):
    opened(page, with_bores(april, [f"B{number}" for number in range(2000)]), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 20e6
    assert page.locator(".concern a:visible").count() <= 30
    page.fill("#search", "b1999")
    page.locator("#bores tr:not([hidden]) a").click()
    page.wait_for_selector("#own svg")
    assert page.inner_text("#own h2") == "B1999"
    assert page.faults == []


@pytest.mark.parametrize("name", ["bores.csv", "bores.geojson"])
def test_names_stay_text(april, name):
    content = with_bores(april, NAMES).files()[name]
    if name == "bores.csv":
        found = pd.read_csv(io.BytesIO(content), dtype=str)["bore"].tolist()
        assert found == [x.replace("=", "'=") for x in NAMES]
    else:
        assert [x["properties"]["bore"] for x in json.loads(content)["features"]] == NAMES


def test_a_failure_is_given_once_and_in_the_platforms_words(april):
    reasons = {**april.result.reasons, "B09": "Set fill_gaps."}
    outcome = replace(april, result=replace(april.result, reasons=reasons), reword=str.upper)
    overview = outcome.artifacts.files["report.html"]().decode().partition("<template")[0]
    assert overview.count("SET FILL_GAPS") == overview.upper().count("SET FILL_GAPS") == 1
    assert any("SET FILL_GAPS" in warning for warning in outcome.warnings)
