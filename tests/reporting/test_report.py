import csv
import io
import json
import re
from dataclasses import replace

import polars as pl
import pytest
from markupsafe import escape

from halfmove import draw, report
from halfmove.formats import schema
from halfmove.render.blocks import Chart, Note
from halfmove.render.result import build_view
from halfmove.render.tables import Table
from halfmove.reporting import report as building
from halfmove.reporting.studies import STUDIES, Study
from halfmove.runtime.errors import HalfmoveError
from halfmove.simulation import simulate
from tests.browser import open_page
from tests.odds.test_rating_gap import make_league

ALL_STUDY_IDS = [study.id for study in STUDIES]
MARKUP_NAMES = ["</script><b>bold</b>", "=1+1", "<!--<script>"]


def find_chart(section, title):
    return next(block for block in section.blocks if isinstance(block, Chart) and block.title == title)


def write_pgn(directory, *games):
    path = directory / "games.pgn"
    path.write_text("".join(f'{tags}[Result "1-0"]\n\n{moves} 1-0\n\n' for tags, moves in games))
    return path


@pytest.fixture(scope="module")
def full_report(tmp_path_factory):
    games = make_league(3000).with_columns(opening=pl.Series(MARKUP_NAMES * 1000))
    return report(games, tmp_path_factory.mktemp("report") / "report.html", studies=ALL_STUDY_IDS)


def test_report_shows_each_finding_in_summary_and_section(full_report):
    html = full_report.path.read_text(encoding="utf-8")
    assert {section.id for section in full_report.sections if section.available} >= {
        "overview",
        "odds",
        "forecast",
        "recipes",
    }
    assert all(
        html.count(escape(section.finding)) >= 2 and f'href="#{section.id}"' in html for section in full_report.sections
    )
    assert full_report.sections[0].finding.startswith(
        "3,000 games by 300 players, played from 1 January 2024 to 9 February"
    )
    assert not full_report.simulated and 'class="simulated"' not in html
    assert len(html) < 2_000_000


def test_report_omits_recipe_studies_by_default(tmp_path):
    result = report(make_league(200), tmp_path / "r.html")
    assert set(ALL_STUDY_IDS) - {section.id for section in result.sections} == {"recipes", "style-recipes"}


def test_report_exposes_tables_by_section_and_draws(full_report, tmp_path):
    assert full_report.tables["forecast.scores"]["log_loss"].is_between(0.5, 1.2).all()
    draw(replace(full_report, sections=full_report.sections[:1]), tmp_path / "report.svg")
    assert "The commonest openings" in (tmp_path / "report.svg").read_text(encoding="utf-8")


def test_recipes_section_lists_omissions_for_one_speed(full_report):
    blocks = next(section.blocks for section in full_report.sections if section.id == "recipes")
    omitted_items = [block.text.partition(" is left out: ")[0] for block in blocks if isinstance(block, Note)]
    assert {"Monthly mean rating", "Own-game RD", "Bullet against blitz"} < set(omitted_items)
    assert "The chart “By the gap at the other speed”" in omitted_items
    filters = next(block for block in blocks if isinstance(block, Table) and block.title == "The filters")
    assert [name for name, *cells in filters.rows if "Skipped" in cells[-1]] == ["RD at most 150", "Both speeds known"]


def test_recipes_section_draws_every_chart_for_two_speeds(tmp_path):
    section = report(
        simulate(games=4000, players=60, moves=False).games, tmp_path / "r.html", studies="recipes"
    ).sections[0]
    assert sum(isinstance(block, Chart) for block in section.blocks) == 15
    assert not any(isinstance(block, Note) and "left out" in block.text for block in section.blocks)


def test_report_escapes_text_from_files(full_report):
    html = full_report.path.read_text(encoding="utf-8")
    assert MARKUP_NAMES[0] not in html and MARKUP_NAMES[2] not in html
    payloads = [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', html)]
    openings = next(payload["csv"] for payload in payloads if payload["csv"].startswith("opening"))
    assert {row["opening"] for row in csv.DictReader(io.StringIO(openings))} == {
        MARKUP_NAMES[0],
        "'=1+1",
        MARKUP_NAMES[2],
    }


def test_report_page_draws_and_saves_charts_and_escapes_names_in_browser(tmp_path):
    games = simulate(games=2500, players=30).games
    frequent_players = games["white"].value_counts().sort("count", "white")["white"].tail(len(MARKUP_NAMES))
    games = games.with_columns(
        pl.col("white", "black").replace(frequent_players, MARKUP_NAMES), opening=pl.lit(MARKUP_NAMES[1])
    )
    result = report(games, tmp_path / "report.html", studies=ALL_STUDY_IDS)
    assert [section.id for section in result.sections if not section.available] == []
    # Altair checks each chart
    assert len(list(build_view(result).iter_named_blocks())) == len(result.tables) + len(result.charts)
    with open_page(result.path) as page:
        chart_count = sum(isinstance(block, Chart) for section in result.sections for block in section.blocks)
        assert page.locator(".plot > svg").count() == chart_count
        assert page.locator("b").count() == 0
        assert all(page.locator("svg text, th, td", has_text=name).count() for name in MARKUP_NAMES)
        for file_format, expected_prefix in ("csv", b"start,end,games"), ("png", b"\x89PNG"), ("svg", b"<svg"):
            with page.expect_download() as download:
                page.locator(f"[data-save={file_format}]").first.click()
            assert download.value.path().read_bytes().startswith(expected_prefix)
        page.locator(".plot .mark-rect path").first.hover()
        assert "Games" in page.locator("#vg-tooltip-element").inner_text()
        page.emulate_media(media="print")
        assert not page.locator("nav").is_visible()


def test_report_labels_simulated_games(tmp_path):
    result = report(
        make_league(200).with_columns(site=pl.lit(schema.SIMULATED_SITE)), tmp_path / "r.html", studies="overview"
    )
    assert result.simulated and "simulated" in result.title
    assert 'class="simulated"' in result.path.read_text(encoding="utf-8")


def test_report_on_one_untagged_game_gives_reasons_without_warnings(tmp_path, caplog):
    overview, *other_sections = report(
        write_pgn(tmp_path, ("", "1. e4 c5")), tmp_path / "r.html", studies=ALL_STUDY_IDS
    ).sections
    assert find_chart(overview, "The commonest openings").plot.data["opening"].to_list() == ["Sicilian Defense"]
    assert all(not section.available and re.search(r"\d.*\. Give more", section.finding) for section in other_sections)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_overview_falls_back_to_eco_codes(tmp_path):
    overview = report(write_pgn(tmp_path, ('[ECO "B20"]\n', "")), tmp_path / "r.html", studies="overview").sections[0]
    assert find_chart(overview, "The commonest openings").plot.data["opening"].to_list() == ["B20"]


def test_report_propagates_study_exception_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(building, "STUDIES", [Study("broken", "Broken", lambda: lambda games: 1 / 0)])
    with pytest.raises(ZeroDivisionError):
        report(make_league(200), tmp_path / "r.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("r.html", {"studies": "odds,oods"}, "no study called 'oods'"),
        ("r.html", {"studies": []}, "No study was named"),
        ("r.html", {"since": "2030-01-01"}, "(?i)no game|none of"),
        ("absent/r.html", {}, "does not exist"),
    ],
)
def test_report_rejects_invalid_arguments_and_writes_nothing(name, arguments, message, tmp_path):
    with pytest.raises(HalfmoveError, match=message):
        report(make_league(200), tmp_path / name, **arguments)
    assert not list(tmp_path.glob("*.html*"))


def test_report_refuses_to_overwrite_input(tmp_path):
    path = write_pgn(tmp_path, ("", "1. e4")).rename(tmp_path / "games")  # .pgn would be refused as a suffix
    with pytest.raises(HalfmoveError, match="overwrite"):
        report(path, path)
    assert "1. e4" in path.read_text()
