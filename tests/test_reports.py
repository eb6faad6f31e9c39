"""Reports in a real browser."""

import json
import os
import re
import shutil
import socket
import subprocess

import pytest

from fieldsteps.runners.command import main

SAMPLES = {"avian": "tracks.csv", "divides": "divides.gpkg", "calibrate": "bore.csv"}
# Runs in a frame beside the report, since the report's own policy forbids scripts.
INSPECTOR = """<iframe id="page" src="{}" style="width: 400px; height: 800px"></iframe>
<pre id="found"></pre>
<script>onload = () => {{
  const inside = page.contentDocument;
  found.textContent = JSON.stringify({{
    overflow: inside.documentElement.scrollWidth - inside.documentElement.clientWidth,
    drawn: [...inside.images].map(image => image.naturalWidth > 0 && image.alt != ""),
    requests: page.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
  }});
}}</script>"""


@pytest.fixture(scope="module")
def inspect(tmp_path_factory):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")

    def inspect(page):
        inspector = page.with_name("inspector.html")
        inspector.write_text(INSPECTOR.format(page.name))
        flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += [f"--user-data-dir={tmp_path_factory.mktemp('browser')}"]
        run = subprocess.run(
            [browser, *flags, inspector.as_uri()], capture_output=True, text=True, timeout=120
        )
        return json.loads(re.search(r'<pre id="found">(.*?)</pre>', run.stdout)[1])

    return inspect


@pytest.mark.parametrize("app", SAMPLES)
def test_a_report_fits_a_phone_and_asks_for_nothing(app, inspect, repository, tmp_path):
    arguments = [
        repository / "data" / SAMPLES[app],
        "-o",
        tmp_path / "out.csv",
        "--artifacts",
        tmp_path,
    ]
    assert (
        main([app, *map(str, arguments), "--settings", str(repository / f"settings/{app}.json")])
        == 0
    )
    # Without its policy, so that the browser would try whatever the page asks for.
    page = tmp_path / "report.html"
    text, policies = re.subn(
        "<meta http-equiv=.Content-Security-Policy.*?>", "", page.read_text("utf-8")
    )
    page.write_text(text, "utf-8")
    found = inspect(page)
    assert policies == 1
    assert found["requests"] == []
    assert found["overflow"] == 0
    assert len(found["drawn"]) >= 2
    assert all(found["drawn"])


def test_the_inspector_sees_a_request(inspect, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/tile.png"
        (tmp_path / "page.html").write_text(f'<img src="{address}">')
        assert inspect(tmp_path / "page.html")["requests"] == [address]
