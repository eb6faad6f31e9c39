"""The report in a browser of a phone's size, with no network."""

import pandas as pd
import pytest

from fieldsteps import InputError, cluster_avian
from tests.avian.planted import stay

NAME = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def folder(tracks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    known = pd.DataFrame({"name": [NAME], "lon": 13.81451, "lat": -19.34302})
    settings = {"known_sites": known, "tiles": "https://tiles.example.org/{z}/{x}/{y}.png?key=a&b"}
    cluster_avian(tracks.replace("sim01", NAME), settings, folder)
    return folder


@pytest.fixture
def report(page, folder):
    page.goto((folder / "report.html").as_uri())
    yield page
    assert page.faults == []


@pytest.fixture
def patrol(folder):
    sites = pd.read_csv(folder / "clusters.csv").dropna(subset="stop")
    return sites.sort_values("rank").drop_duplicates("stop")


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
    assert not report.locator("#closed li").first.is_visible()
    report.pdf()
    assert report.locator("#closed li").first.is_visible()


def test_the_map_zooms_and_a_tap_shows_a_site(report, patrol):
    report.locator("#map .pin").get_by_text("1", exact=True).tap(position={"x": 6, "y": 16})
    assert patrol["reason"].iloc[0] in report.inner_text(".leaflet-popup")
    scale = report.inner_text(".leaflet-control-scale")
    report.locator(".leaflet-control-zoom-in").tap()
    report.get_by_text(scale, exact=True).wait_for(state="detached")
    assert report.asked == []


@pytest.mark.parametrize(
    ("layer", "service"), [("Your map", "example.org"), ("Satellite", "eox.at")]
)
def test_tiles_load_only_when_turned_on(report, layer, service):
    assert report.asked == []
    with report.expect_event("requestfailed"):
        report.get_by_label(layer).tap()
    assert report.asked and all(service in address for address in report.asked)


def test_names_stay_text(report):
    assert f"Known site {NAME}" in report.text_content("body")
    assert report.locator("img[src=x]").count() == 0


def test_a_large_flock_still_fits_a_few_screens_and_the_map_opens_on_them(page, tmp_path):
    stays = [stay(f"v{n}", 9, 15 - n / 100, km=2 * n, every=1 - n / 600) for n in range(300)]
    cluster_avian(pd.concat(stays), {"behavsystem": False}, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("#patrol li").count() == 10
    assert page.locator("#map").bounding_box()["y"] < 3 * 844
    view = page.locator("#map").bounding_box()
    pins = [page.locator("#map .pin").get_by_text(str(n), exact=True) for n in range(1, 11)]
    heights = [pin.bounding_box()["y"] - view["y"] for pin in pins]
    assert (
        0 < min(heights) < view["height"] / 4 and view["height"] / 2 < max(heights) < view["height"]
    )


def test_the_page_has_leaflets_licence_and_no_esri_tiles(folder):
    text = (folder / "report.html").read_text()
    assert "Redistributions in binary form" in text and "arcgisonline" not in text


@pytest.mark.parametrize(
    "address",
    [
        "example.org/{z}/{x}/{y}",
        "https://example.org/map",
        "https://a;b/{z}/{x}/{y}",
        "https://a/{z}/{x}/{y}/{key}",
    ],
)
def test_a_tile_address_that_cannot_work_is_refused(tracks, address):
    with pytest.raises(InputError, match="Setting tiles"):
        cluster_avian(tracks, {"tiles": address})


def test_the_map_can_leave_a_distant_alarm_out(page, tmp_path):
    stays = [stay("a", 0, 60, km=900), stay("b", 57, 60), stay("c", 58, 60, km=3)]
    cluster_avian(pd.concat(stays), {"behavsystem": False}, tmp_path)
    page.goto((tmp_path / "report.html").as_uri())

    def apart():
        pins = [page.locator("#map .pin").get_by_text(n, exact=True) for n in "23"]
        return pins[0].bounding_box()["y"] - pins[1].bounding_box()["y"]

    assert apart() < 5
    page.get_by_text("Zoom to the stops").tap()
    assert apart() > 200
