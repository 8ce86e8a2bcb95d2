"""Write the manual's screenshots to docs/images/. It needs Chromium and Stockfish.

Usage: `python -m tools.generate_screenshots PLAYER_GAMES OPPONENT_GAMES EVENT_GAMES`

PLAYER_GAMES and OPPONENT_GAMES are two players' exports with the names replaced, since the screenshots are published.
EVENT_GAMES is a public tournament of more than 10 rounds. The manual shows the 2024 Candidates Tournament.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, sync_playwright

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
MAX_IMAGE_BYTES = 80_000
VIEWPORT_WIDTH = 820
IMAGE_SCALE = 0.8  # image pixels for each CSS pixel


class Screenshot(NamedTuple):
    """One image: the command that writes its page, and the part of the page to show."""

    name: str
    arguments: list[str]
    height: int = 640  # in CSS pixels, from the top of the page
    click_selector: str | None = None  # an element to click before the screenshot is taken


def list_screenshots(league_games: str, player_games: str, opponent_games: str, event_games: str) -> list[Screenshot]:
    """Return the manual's screenshots, given the path of each source of games."""
    return [
        Screenshot("report", ["report", league_games], height=580),
        Screenshot("player", ["player", player_games], height=690),
        Screenshot("puzzles", ["puzzles", player_games, "--count", "5"], height=585),
        Screenshot("prepare", ["prepare", opponent_games, "--analyse", "0"], height=585),
        Screenshot("review", ["review", player_games, "--game", "-1"], height=740),
        Screenshot("event", ["event", event_games, "--after-round", "10"]),
        Screenshot(
            "find", ["find", opponent_games, "--fen", "rnbqkbnr/pp1ppppp/8/2p5/4P3/8/PPPP1PPP/RNBQKBNR w"], height=600
        ),
        Screenshot("live", ["live", "show", event_games, "--game", "-1"], height=620, click_selector="button.turn"),
    ]


def run_halfmove(*arguments: str) -> None:
    """Run the halfmove command with `arguments`, and raise CalledProcessError if it fails."""
    subprocess.run([sys.executable, "-m", "halfmove", *arguments], check=True, stdout=subprocess.DEVNULL)


def save_screenshot(browser: Browser, page_path: Path, screenshot: Screenshot) -> None:
    """Save `screenshot` of the page at `page_path`, or raise ValueError if it exceeds MAX_IMAGE_BYTES."""
    page = browser.new_page(
        viewport={"width": VIEWPORT_WIDTH, "height": screenshot.height}, device_scale_factor=IMAGE_SCALE
    )
    page.goto(page_path.as_uri())
    page.wait_for_function("() => !document.querySelector('.chart') || document.body.classList.contains('drawn')")
    if screenshot.click_selector:
        page.locator(screenshot.click_selector).first.dispatch_event("click")
    image = page.screenshot(animations="disabled")
    page.close()
    if len(image) > MAX_IMAGE_BYTES:
        raise ValueError(f"{screenshot.name}.png has {len(image)} bytes, over {MAX_IMAGE_BYTES}. Reduce its height.")
    (IMAGE_DIRECTORY / f"{screenshot.name}.png").write_bytes(image)


def main() -> None:
    """Write each page to a temporary directory, and save its screenshot."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("player_games", "opponent_games", "event_games"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as driver:
        league_games = str(Path(directory, "league.pgn"))
        run_halfmove("simulate", "--games", "3000", "--players", "40", "--days", "60", "-o", league_games)
        # Greyscale antialiasing gives smaller PNG files than subpixel antialiasing.
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        for screenshot in list_screenshots(league_games, **vars(arguments)):
            page_path = Path(directory, f"{screenshot.name}.html")
            run_halfmove(*screenshot.arguments, "-o", str(page_path))
            save_screenshot(browser, page_path, screenshot)


if __name__ == "__main__":
    main()
