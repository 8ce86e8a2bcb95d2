"""The examples in today's manual and in each release's. Those in `sh` and `python` blocks are run; those in `console`
blocks, which need a download, real games or minutes of training, must at least parse.
"""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import halfmove
from halfmove.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_TORCH = "tokenizer|lstm|--model text"
NEEDS_STOCKFISH = "halfmove annotate"
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def extract_blocks(text):
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def collect_examples():
    """Return the code blocks of each page of the current and released manuals. Identical pages are listed once."""
    pages = {page.stem: page.read_text(encoding="utf-8") for page in PAGES}
    for file in sorted((ROOT / "tests/released").glob("*/examples.md")):
        for page in file.read_text(encoding="utf-8").split("\n## ")[1:]:
            pages[f"{file.parent.name}/{page.split()[0]}"] = page
    distinct = {
        tuple(block for block in extract_blocks(text) if block[0] in ("sh", "python", "console")): name
        for name, text in pages.items()
    }
    return [pytest.param(page_blocks, id=name) for page_blocks, name in distinct.items() if page_blocks]


def extract_commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["halfmove"]]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A directory with the input files that the examples name."""
    directory = tmp_path_factory.mktemp("files")
    games = halfmove.simulate(games=2100, players=22, days=40, start="2023-01-01").games
    games = games.with_columns(pl.col("white", "black").replace({"sim-0001": "NAME", "sim-0002": "OTHER"}))
    player_games = games.filter((pl.col("white") == "NAME") | (pl.col("black") == "NAME"))
    for name, frame in {
        "games": games,
        "later": games.tail(40),
        "game": games.head(1),
        "mine": player_games,
        "unknown": player_games.tail(12),
    }.items():
        halfmove.export(frame, directory / f"{name}.pgn")
    (directory / "names.txt").write_text("NAME\nOTHER\nsim-0003\n", encoding="utf-8")
    (directory / "club.csv").write_text("White,Black,Result\nNAME,OTHER,1-0\n", encoding="utf-8")
    (directory / "league.csv").write_text("Date,Home,Away,Result\n01/02/2024,NAME,OTHER,1-0\n", encoding="utf-8")
    return directory


def parse_command(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("halfmove", words)


@pytest.mark.parametrize("page", collect_examples())
def test_manual_examples_run(page, input_directory, tmp_path, monkeypatch, request):
    code = "".join(block for language, block in page if language in ("sh", "python"))
    if re.search(NEEDS_TORCH, code):
        pytest.importorskip("torch")
    if re.search(NEEDS_STOCKFISH, code):
        request.getfixturevalue("stockfish")
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "here"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("halfmove.personal.evaluated_games.DEFAULT_POSITION_BUDGET", 400)  # not a minute of Stockfish
    for language, block in page:
        if language == "python":
            exec(compile(block, "example", "exec"), {})
        for words in extract_commands(block) if language == "sh" else ():
            assert CliRunner().invoke(app, words, input="quit\n", catch_exceptions=False).exit_code == 0, words
        for words in extract_commands(block) if language == "console" else ():
            parse_command(words)


@parametrize_pages
def test_manual_commands_are_fenced_and_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    assert not re.search(r"^    halfmove", re.sub(r"(?ms)^```.*?^```", "", text), re.MULTILINE), (
        "fence it, so that it is tested"
    )
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_readme_links_every_manual_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []
