"""A page in headless Chromium, by default at a phone's width."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def open_page(path, width=375, ready_selector="body.drawn", has_touch=False):
    """Yield the page at `path` after asserting that its charts are drawn and that it fits `width`.

    On exit, assert that the console is empty and that no other URL was requested.
    """
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}, has_touch=has_touch
        )
        console_messages = []
        requests = []
        page.on("console", lambda message: console_messages.append(message.text))
        page.on("pageerror", lambda error: console_messages.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector(ready_selector)
        assert page.locator(".plot > svg:has(.role-mark *)").count() == page.locator(".chart:visible").count()
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(box => box.scrollWidth <= box.clientWidth + 1)"
        )
        assert page.locator(".chart, .boards, .puzzles, table, .board").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        yield page
        assert (console_messages, [url for url in requests if not url.startswith("data:")]) == ([], [path.as_uri()])


def get_square_centre(container, square_name, is_flipped=False):
    """Return the viewport coordinates of the centre of `square_name` on the board in `container`."""
    box = container.locator(".board").bounding_box()
    fractions = ("abcdefgh".index(square_name[0]) + 0.5) / 8, (8.5 - int(square_name[1])) / 8
    x, y = (1 - fraction if is_flipped else fraction for fraction in fractions)
    return box["x"] + box["width"] * x, box["y"] + box["height"] * y


def get_arrows(container):
    """Return the UCI move of each arrow on the board in `container`, by its kind."""
    return dict(container.locator(".arrow").evaluate_all("all => all.map(a => [a.classList[1], a.dataset.move])"))
