"""Opening a page in headless Chromium, cut off from the network."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path):
    """Yields Playwright's page, and a list that gains every request and message of it."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on the PATH, so no page is tested in a browser")
    from playwright.sync_api import sync_playwright

    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(offline=True)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.absolute().as_uri())
        yield page, events
        browser.close()
