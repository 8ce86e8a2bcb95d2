"""The public names, and how results show in a notebook."""

import base64
import dataclasses
import html
import inspect
import re
from importlib import resources

import polars as pl
import pytest

import halfmove
from halfmove.render.result import Result
from tools import generate_reference, public_api

HOSTILE = "</script><b>$x$"


def test_reference_matches_the_docstrings():
    pages = generate_reference.generate_pages()
    assert [path.name for path, text in pages.items() if text != path.read_text(encoding="utf-8")] == []


def test_every_json_field_of_a_result_is_documented():
    undocumented = [
        f"{heading}: {field.name}"
        for result_type, heading in generate_reference.collect_result_types().items()
        for field in (dataclasses.fields(result_type) if dataclasses.is_dataclass(result_type) else ())
        if issubclass(result_type, Result) or " in " in heading
        if field.metadata.get("json", True) and not re.search(rf"\b{field.name}(, \w+)*: ", result_type.__doc__)
    ]
    assert undocumented == []


def test_every_command_has_a_documented_and_typed_function():
    functions = public_api.get_functions()
    assert set(map(public_api.get_function_name, public_api.get_commands())) <= set(functions)
    assert [
        name for name, function in functions.items() if not function.__doc__ or "return" not in function.__annotations__
    ] == []
    assert (resources.files("halfmove") / "py.typed").is_file()


def test_return_types_are_public_results():
    returned = {
        kind
        for function in public_api.get_functions().values()
        for kind in public_api.find_dataclasses(inspect.signature(function).return_annotation)
    }
    assert returned <= set(public_api.get_classes().values())
    assert [kind for kind in returned if not issubclass(kind, Result)] == [halfmove.lm.Lesson]


@pytest.fixture(scope="module")
def league():
    games = halfmove.simulate(games=1500, players=24, days=30).games
    return games.with_columns(pl.col("white", "black").replace("sim-0001", HOSTILE))


@pytest.mark.parametrize(
    ("result_of", "in_text", "in_chart"),
    [
        (lambda games: halfmove.odds.fit(games), "Draw weight", "rating gap"),
        (lambda games: halfmove.odds.game((1700, 1500)), "Expected score", "Draw"),
        (lambda games: halfmove.rating.history(games, player=HOSTILE), html.escape(HOSTILE), "Rating"),
        (lambda games: halfmove.forecast.score(games), "Calibration error", "Elo expectation"),
        (lambda games: halfmove.forecast.predict(HOSTILE, "sim-0002", games), html.escape(HOSTILE), "White wins"),
        (lambda games: halfmove.live.show(games), "After", "Who is winning"),
        (lambda games: halfmove.lm.score(games.head(25)), "Bits a move", "A random legal move"),
        (lambda games: halfmove.odds.streak(games, player=HOSTILE), "Anywhere", "Game of the run"),
        (lambda games: halfmove.odds.streak("9/10", ratings=(1500, 1500)), "Realistic", None),
        (lambda games: halfmove.rating.change(1500, 1600, "win"), "The rating goes from 1500", None),
        (lambda games: halfmove.info(games), "24 players", "Games by speed"),
        (lambda games: halfmove.forecast.load_model(), "recipe skill", None),
    ],
)
def test_results_show_in_a_notebook_and_draw(result_of, in_text, in_chart, league, tmp_path):
    result = result_of(league)
    shown = result._repr_html_()
    assert in_text in shown and "</script>" not in shown
    assert bool(result.charts) == (in_chart is not None)
    if in_chart is not None:
        assert in_chart in base64.b64decode(re.search(r'base64,([^"]+)', shown)[1]).decode()
    halfmove.draw(result, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_report_html_repr_embeds_its_page(league, tmp_path):
    report = halfmove.report(league, tmp_path / "report.html", studies="overview")
    framed = re.search(r'srcdoc="([^"]*)"', report._repr_html_())[1]
    assert html.unescape(framed) == report.path.read_text(encoding="utf-8")
