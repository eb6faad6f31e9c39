import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real data and expected answers, which is not ours to ship."""
    folder = os.environ.get("FIELDSTEPS_REFERENCE")
    if not folder:
        pytest.skip("needs the reference data: set FIELDSTEPS_REFERENCE to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """A page of a phone's size, with no network.

    ``page.asked`` lists the addresses that it tried to load, and ``page.faults`` its script errors
    and whatever its policy blocked.
    """
    context = browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True)
    page = context.new_page()
    page.asked, page.faults = [], []

    def refuse(route):
        page.asked.append(route.request.url)
        route.abort()

    def note(message):
        if message.type == "error" and "ERR_FAILED" not in message.text:
            page.faults.append(message.text)

    page.route(lambda url: url.startswith("http"), refuse)
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("console", note)
    yield page
    context.close()
