"""The report in a browser of a phone's size, with no network."""

import pandas as pd
import pytest

from fieldsteps import cluster_avian

NAME = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def folder(tracks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    known = pd.DataFrame({"name": [NAME], "lon": 13.81451, "lat": -19.34302})
    cluster_avian(tracks.replace("sim01", NAME), {"known_sites": known}, folder)
    return folder


@pytest.fixture
def report(page, folder):
    page.goto((folder / "report.html").as_uri())
    yield page
    assert page.faults == []


@pytest.fixture
def patrol(folder):
    return pd.read_csv(folder / "clusters.csv").query("status == 'active'").sort_values("rank")


def test_it_opens_with_the_alarms_and_the_first_site(report):
    assert report.locator("h2").all_inner_texts()[:2] == ["Alarms", "Patrol list"]
    assert "sim05 is motionless since 2024-04-02" in report.inner_text(".alarms")
    assert report.locator("#patrol li").first.bounding_box()["y"] < 844
    assert "days old" in report.inner_text("#age")


def test_every_site_has_a_whole_link_on_a_phone_and_on_paper(report, patrol):
    for media, width in [("screen", 390), ("print", 700)]:
        report.emulate_media(media=media)
        report.set_viewport_size({"width": width, "height": 844})
        links = report.locator("#patrol a[href^=https]").all()
        for link, site in zip(links, patrol.itertuples(), strict=True):
            assert link.get_attribute("href").endswith(f"query={site.lat:.5f},{site.lon:.5f}")
            box = link.bounding_box()
            assert box["x"] + box["width"] <= width
        assert report.locator("#patrol").evaluate("list => list.scrollHeight == list.clientHeight")


def test_closed_sites_are_unfolded_on_paper(report):
    assert not report.locator("details li").first.is_visible()
    report.pdf()
    assert report.locator("details li").first.is_visible()


def test_the_map_zooms_and_a_tap_shows_a_site(report, patrol):
    report.locator("#map .pin").get_by_text("1", exact=True).tap(position={"x": 6, "y": 16})
    assert patrol["reason"].iloc[0] in report.inner_text(".leaflet-popup")
    scale = report.inner_text(".leaflet-control-scale")
    report.locator(".leaflet-control-zoom-in").tap()
    report.get_by_text(scale, exact=True).wait_for(state="detached")
    assert report.asked == []


@pytest.mark.parametrize(("layer", "service"), [("Streets", "Street"), ("Satellite", "Imagery")])
def test_tiles_load_only_when_turned_on(report, layer, service):
    assert report.asked == []
    with report.expect_event("requestfailed"):
        report.get_by_label(layer).tap()
    assert report.asked and all(service in address for address in report.asked)


def test_names_stay_text(report):
    assert f"Known site {NAME}" in report.inner_text("#patrol")
    assert report.locator("img[src=x]").count() == 0
