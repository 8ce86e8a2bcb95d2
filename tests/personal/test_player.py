"""Tests of a player's page."""

import datetime
import json
import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.games.links import build_game_url
from halfmove.games.loading import open_games
from halfmove.personal import circumstances
from halfmove.personal import view as player_sections
from halfmove.personal.contrasts import compute_contrasts
from halfmove.personal.finding import TESTED_TOPIC_COUNT, try_study
from halfmove.personal.page import get_tested_topics
from halfmove.personal.record import MAX_EVALUATED_GAMES, PlayerRecord
from halfmove.runtime.errors import HalfmoveError
from tests.browser import open_page
from tests.loopback import LoopbackServer
from tests.samples import format_game, write_games

PLAYER_NAME = "sim-0001"
HTML_INJECTION_NAME = "</script><b>"
NO_HABITS = {"form": 0, "tilt": 0, "speed_correlation": 0}
IS_PLAYER_GAME = (pl.col("white") == PLAYER_NAME) | (pl.col("black") == PLAYER_NAME)


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=6000, players=10, days=300, seed=2, **NO_HABITS).games


@pytest.fixture(scope="module")
def export(league):
    return league.filter(IS_PLAYER_GAME)


def compute_finding(topic, games, timezone="UTC"):
    dataset = open_games(games)
    return try_study(
        topic, get_tested_topics(timezone, 0)[topic], PlayerRecord(dataset, dataset.get_player_id(PLAYER_NAME))
    )


def inject_losses(games, condition, fraction=0.45):
    """Return `games` with a random `fraction` of those that satisfy `condition` turned into the player's losses."""
    loss_mask = pl.Series(np.random.default_rng(0).random(len(games)) < fraction)
    loss = pl.when(pl.col("white") == PLAYER_NAME).then(pl.lit("0-1")).otherwise(pl.lit("1-0"))
    return games.with_columns(result=pl.when(condition & loss_mask).then(loss).otherwise("result")).drop(
        "white_rating_diff", "black_rating_diff"
    )


def test_tested_topics_claim_false_habit_on_at_most_one_page_in_ten():
    games = open_games(halfmove.simulate(games=20_000, players=50, days=300, seed=5, **NO_HABITS).games)
    topics = get_tested_topics("UTC", 0)
    verdicts = Counter()
    claiming_page_count = 0
    for player in range(len(games.players)):
        record = PlayerRecord(games, player)
        page_verdicts = [
            try_study(topic, study, record).verdict for topic, study in topics.items() if topic != "runs" or player < 10
        ]
        verdicts.update(page_verdicts)
        claiming_page_count += "stands out" in page_verdicts
    assert len(topics) == TESTED_TOPIC_COUNT
    assert verdicts["within chance"] > 0.8 * verdicts.total()
    assert claiming_page_count <= len(games.players) / 10


@pytest.mark.parametrize(
    ("topic", "condition", "expected_text"),
    [
        ("colour", pl.col("white") == PLAYER_NAME, "less per 100 games"),
        ("hour", pl.col("started_at").dt.hour() >= 20, "20:00–24:00 UTC"),
        ("time-control", (pl.col("base_seconds") == 180) & (pl.col("increment_seconds") == 0), "at 3+0"),
        ("opening", pl.col("opening").str.starts_with("Sicilian"), "Sicilian Defense as"),
    ],
)
def test_tested_topics_detect_injected_habit(topic, condition, expected_text, export):
    assert compute_finding(topic, export).verdict == "within chance"
    finding = compute_finding(topic, inject_losses(export, condition, 0.7))
    assert (finding.verdict, expected_text in finding.text) == ("stands out", True), finding.text
    assert finding.estimate.high < 0


def test_compare_by_previous_result_recovers_simulated_tilt():
    games = halfmove.simulate(games=15_000, players=10, days=400, moves=False, form=0, tilt=120).games
    finding = compute_finding("tilt", games.filter(IS_PLAYER_GAME))
    assert finding.verdict == "stands out" and finding.estimate.low < -13 < finding.estimate.high


def test_compare_by_other_speed_trend_detects_shared_skill():
    games = halfmove.simulate(games=40_000, players=20, days=3000, moves=False, drift=150, speed_correlation=1).games
    dataset = open_games(games)
    differences = [
        circumstances.compare_by_other_speed_trend(PlayerRecord(dataset, player)).estimate.value for player in range(20)
    ]
    assert np.mean(differences) > 3 * np.std(differences) / np.sqrt(len(differences))


def test_compare_by_hour_uses_timezone(export):
    finding = compute_finding("hour", inject_losses(export, pl.col("started_at").dt.hour() >= 20, 0.7), "Etc/GMT-4")
    assert "00:00–04:00 Etc/GMT-4" in finding.text


def test_find_worst_positions_detects_injected_losses(export):
    black_games = export.filter(black=PLAYER_NAME)
    line = black_games["moves"].list.head(3).value_counts().sort("count", "moves")["moves"][-1].to_list()
    reaches_line = (pl.col("black") == PLAYER_NAME) & (pl.col("moves").list.head(3) == pl.lit(line, pl.List(pl.UInt16)))
    finding = compute_finding("positions", inject_losses(export, reaches_line, 0.9))
    worst_row = finding.table.row(0, named=True)
    assert (finding.verdict, worst_row["colour"], worst_row["score"] < 0.2) == ("stands out", "black", True)
    assert (
        worst_row["games"]
        == len(finding.games.filter(group=worst_row["group"]))
        >= len(export.filter(reaches_line)) * 0.9
    )


def test_compute_contrasts_matches_reference_and_clusters_by_day():
    rng = np.random.default_rng(0)
    game_count = 2000
    games = pl.DataFrame(
        {"row": range(game_count), "day": range(game_count), "score": rng.integers(2, size=game_count) * 1.0}
    )
    games = games.with_columns(expected=0.5, variance=0.25)
    members = games.head(500).select("row", group=pl.lit("first"))
    independent_row = compute_contrasts(games, members).row(0, named=True)
    assert independent_row["difference"] == pytest.approx(
        100 * (games["score"][:500].mean() - games["score"][500:].mean())
    )
    assert independent_row["difference_high"] - independent_row["difference"] == pytest.approx(
        196 * (0.25 / 500 + 0.25 / 1500) ** 0.5, rel=0.01
    )
    clustered_games = games.with_columns(day=pl.col("row") // 10).with_columns(pl.col("score").first().over("day"))
    clustered_row = compute_contrasts(clustered_games, members).row(0, named=True)
    assert clustered_row["high"] - clustered_row["low"] == pytest.approx(
        10**0.5 * (independent_row["high"] - independent_row["low"]), rel=0.1
    )


def test_played_games_do_not_depend_on_later_games(export):
    def get_pre_game_columns(games):
        dataset = open_games(games)
        return PlayerRecord(dataset, dataset.get_player_id(PLAYER_NAME)).played_games.select(
            "in_a_row", "last_score", "provisional"
        )

    ordered_games = export.sort("started_at")
    changed_games = pl.concat([ordered_games.head(300), ordered_games[300:].with_columns(result=pl.lit("0-1"))])
    assert get_pre_game_columns(changed_games).head(301).equals(get_pre_game_columns(ordered_games).head(301))
    assert not get_pre_game_columns(changed_games).equals(get_pre_game_columns(ordered_games))


def test_played_games_start_new_session_after_break_or_event():
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    times = [start + datetime.timedelta(minutes=minutes) for minutes in (0, 6, 12, 120, 125)]
    online = pl.DataFrame(
        {"white": PLAYER_NAME, "black": "b", "result": "1-0", "started_at": times, "base_seconds": 180}
    )
    days = [datetime.date(2024, 1, day) for day in (1, 1, 1, 2, 2)]
    swiss = online.drop("started_at").with_columns(
        event=pl.Series(["Open"] * 3 + ["Cup"] * 2), date=pl.Series(days), round=pl.Series([*"12345"])
    )
    for games in map(open_games, (online, swiss)):
        assert PlayerRecord(games, games.get_player_id(PLAYER_NAME)).played_games["in_a_row"].to_list() == [
            1,
            2,
            3,
            1,
            2,
        ]
    games = open_games(swiss.with_columns(event=pl.lit("Open")))
    assert PlayerRecord(games, games.get_player_id(PLAYER_NAME)).played_games["in_a_row"].to_list() == [1, 2, 3, 4, 5]


@pytest.fixture(scope="module", autouse=True)
def skip_deeper_screening():
    # These tests concern results and clocks, and simulated games have a suspected mistake every few moves.
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("halfmove.analysis.screening._SUSPECT_DROP_PERCENT", 101)
        yield


@pytest.fixture(scope="module")
def page(export, tmp_path_factory):
    ids = pl.int_range(pl.len()).cast(pl.String).str.zfill(8)
    lichess_games = export.with_columns(game_id=ids, site="https://lichess.org/" + ids)
    opponent = export.filter(white=PLAYER_NAME)["black"][-1]
    injected_games = lichess_games.with_columns(
        pl.col("white", "black").replace({PLAYER_NAME: HTML_INJECTION_NAME, opponent: "=1+1"})
    )
    return halfmove.player(injected_games, output=tmp_path_factory.mktemp("player") / "player.html", analyse=0)


def test_player_findings_have_interval_and_games(page, export):
    assert (page.player, page.games) == (HTML_INJECTION_NAME, len(export))
    for finding in page.findings.values():
        assert finding.verdict in ("within chance", "measured", "stands out"), finding.text
        assert finding.estimate.low <= finding.estimate.value <= finding.estimate.high
        assert any(phrase in finding.text for phrase in ("95% interval", "replays"))
        assert finding.games["url"].str.starts_with("https://lichess.org/").all(ignore_nulls=False) and len(
            finding.games
        )


def test_player_page_and_findings_expose_tables(page):
    tilt = page.findings["tilt"]
    assert page.tables["tilt.scores"].equals(tilt.tables["scores"])
    assert tilt.tables["scores"]["score"].to_list() == tilt.table["score"].to_list()


def test_player_reports_clock_and_turnarounds_from_player_viewpoint(page, export):
    ply_index = pl.when(pl.col("white") == PLAYER_NAME).then(18).otherwise(19)
    latest = export.sort("started_at").tail(MAX_EVALUATED_GAMES)
    games = latest.filter(pl.col("speed") == export["speed"].mode()[0], pl.col("plies") >= 20, ~pl.col("tournament"))
    expected_fraction = games.select(pl.col("clocks").list.get(ply_index) / pl.col("base_seconds")).mean().item()
    assert page.findings["clock"].table.filter(who="You", move=10)["left"].item() == pytest.approx(
        expected_fraction, abs=0.01
    )
    turnaround_games = page.findings["turnarounds"].games
    assert set(turnaround_games.select(pl.col("group").str.head(4), "result").rows()) == {
        ("Come", "win"),
        ("Coll", "loss"),
    }


def test_player_page_renders_images_and_escapes_names(page):
    with open_page(page.path) as browser_page:
        assert browser_page.locator("h1").inner_text() == f"The games of {HTML_INJECTION_NAME}"
        assert browser_page.locator("b").count() == 0 and browser_page.locator("details a", has_text="=1+1").count()
        assert browser_page.locator(".boards svg.board use").count() > 4


def test_player_warns_when_games_are_missing(page, export, tmp_path):
    wins = export.filter((pl.col("white") == PLAYER_NAME) == (pl.col("result") == "1-0")).head(40)
    assert "Games are missing" in halfmove.player(wins, output=tmp_path / "p.html", analyse=0).summary
    assert "Games are missing" not in page.summary


def test_game_url_links_only_valid_site_ids():
    sites = ["https://lichess.org/abcd1234", "Chess.com", "Chess.com", "https://lichess.org.example/x", "lichess.org/x"]
    ids = ["abcd1234", "live/12", 'live/1"><b>', "abcd1234", "../../../"]
    urls = pl.DataFrame({"site": sites, "game_id": ids}).select(build_game_url()).to_series().to_list()
    assert urls == ["https://lichess.org/abcd1234", "https://www.chess.com/game/live/12", None, None, None]


def test_player_command_infers_owner_and_reports_too_few_games(tmp_path, run):
    source = write_games(tmp_path / "mine.pgn", *(format_game(White="Ann", Black=name) for name in "xyz"))
    result = json.loads(run("player", source, "-o", tmp_path / "p.html", "--json").stdout)
    assert (result["player"], result["games"]) == ("Ann", 3)
    assert {finding["text"].partition(":")[0] for finding in result["findings"].values()} == {"Too few games to tell"}


@pytest.mark.parametrize(
    ("name", "games", "options", "message"),
    [
        ("Anabel", "club.pgn", {}, "Did you mean Annabel"),
        ("club.pgn", None, {}, "not clear whose games club.pgn holds.*Annabel"),
        ("Annabel", None, {}, "There is no file 'Annabel'.*lichess:@NAME"),
        ("Annabel", "club.pgn", {"timezone": "Mars"}, "no time zone 'Mars'"),
        ("Annabel", "club.pgn", {"since": "2030-01-01"}, "No game of Annabel is selected"),
        ("Annabel", "club.pgn", {"output": "club.pgn"}, "no supported suffix"),
        ("Annabel", "club", {"output": "club"}, "overwrite"),
        ("Annabel", "club.pgn", {"analyse": -1}, "`analyse` is a number of games"),
        ("Annabel", "club.pgn", {"engine": "no-such-engine"}, "no program"),
        ("Annabel", "club.pgn", {"repertoire": "none.pgn"}, "no file 'none.pgn'"),
    ],
)
def test_player_rejects_invalid_arguments(name, games, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path / "club.pgn", tmp_path / "club"):
        write_games(
            path,
            format_game(White="Annabel"),
            format_game(White="Annabel", Black="c"),
            format_game(White="d", Black="e"),
        )
    with pytest.raises(HalfmoveError, match=message):
        halfmove.player(name, games, **options)
    assert not list(tmp_path.glob("*.html"))


def test_player_command_announces_duration_and_downloads_account(tmp_path, monkeypatch, run):
    server = LoopbackServer()
    players = {side: {"user": {"name": name}, "rating": 1500} for side, name in [("white", "Ann"), ("black", "Bob")]}
    game_template = {
        "status": "resign",
        "players": players,
        "moves": "e4 e5",
        "rated": True,
        "speed": "blitz",
        "winner": "white",
    }
    server.players["ann"] = [
        game_template | {"id": f"game{n:04}", "createdAt": 1_700_000_000_000 + n} for n in range(100)
    ]
    for name, value in ("HALFMOVE_LICHESS_URL", server.url), ("no_proxy", "*"), ("HALFMOVE_CACHE", str(tmp_path)):
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("LICHESS_TOKEN", raising=False)
    completed_process = run("player", "lichess:@ANN", "-o", tmp_path / "ann.html")
    server.shutdown()
    assert completed_process.stderr == ["Downloading up to 100 games of ann. At Lichess's pace that takes 5 seconds."]
    assert completed_process.stdout.startswith("The games of Ann\n100 games")
    assert 'href="https://lichess.org/game0099"' in (tmp_path / "ann.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("module", "name"), [(circumstances, "compare_by_previous_result"), (player_sections, "_render_game_lists")]
)
def test_player_propagates_internal_errors_without_writing_page(module, name, export, tmp_path, monkeypatch):
    monkeypatch.setattr(module, name, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        halfmove.player(export.head(15), output=tmp_path / "p.html", analyse=0)
    assert not list(tmp_path.iterdir())


def test_player_merges_accounts_but_not_their_ratings(export, tmp_path):
    first_account_games = export.sort("started_at").head(60).drop("moves", "plies", "clocks")
    second_account_games = first_account_games.with_columns(
        pl.col("white", "black").replace({PLAYER_NAME: "PlayerA"}),
        pl.col("white_elo", "black_elo") + 700,
        pl.col("started_at") + pl.duration(seconds=1),
    ).head(50)
    all_games = pl.concat([first_account_games, second_account_games])
    page = halfmove.player("playera", all_games, tmp_path / "p.html", same_person=[PLAYER_NAME, "PlayerA"], analyse=0)
    single_account_page = halfmove.player(PLAYER_NAME, first_account_games, tmp_path / "p.html", analyse=0)
    assert (page.player, page.games) == (PLAYER_NAME, 110)
    assert "Games are missing" not in page.summary
    assert page.findings["rating"].estimate == single_account_page.findings["rating"].estimate


@pytest.mark.parametrize("extra_columns", [[], ["white_elo", "black_elo"], ["date"], ["moves", "plies"]])
def test_player_accepts_games_with_few_columns(extra_columns, export, tmp_path):
    games = export.head(19 if "moves" in extra_columns else 60).select("white", "black", "result", *extra_columns)
    findings = halfmove.player(games, output=tmp_path / "p.html", analyse=0).findings
    assert findings["clock"].verdict == findings["turnarounds"].verdict == "too few games"
    assert (findings["rating"].verdict == "measured") == ("white_elo" in extra_columns)


def test_player_rejects_player_with_only_byes(tmp_path):
    source = write_games(tmp_path / "club.pgn", format_game(White="PlayerA", Black="BYE"), format_game())
    with pytest.raises(HalfmoveError, match="only byes or forfeits"):
        halfmove.player("PlayerA", source, tmp_path / "p.html")


def test_player_merges_exports_and_counts_rejected_variants(tmp_path):
    variants = format_game(White="PlayerA", Variant="Atomic"), format_game(White="someone_else", Variant="Atomic")
    old_export = write_games(
        tmp_path / "old.pgn", *(format_game(White="PlayerA", Black=name) for name in "xyz"), *variants
    )
    new_export = write_games(tmp_path / "new.pgn", *(format_game(Black="PlayerB", White=name) for name in "uv"))
    page = halfmove.player(old_export, new_export, tmp_path / "p.html", analyse=0)
    assert (page.player, page.wins, page.draws, page.losses) == ("PlayerA", 3, 0, 2)
    assert "unsupported variant (1)" in page.summary and "unsupported variant (1)" in page.path.read_text("utf-8")


@pytest.mark.parametrize("width", [375, 1280])
def test_player_page_starts_with_rating_and_folds_null_findings(page, width):
    with open_page(page.path, width) as browser_page:
        assert browser_page.locator(".plot").first.bounding_box()["y"] < 700
        assert not browser_page.locator("#tilt").is_visible()
        browser_page.locator(".fold > summary", has_text="No clear difference").click()
        browser_page.wait_for_selector(".fold.drawn")
        labels = browser_page.locator("#opening .role-axis-label text").all_text_contents()
        assert any("Defense" in label for label in labels) and not any("…" in label for label in labels)
        years = browser_page.locator("#result .role-axis-label").first.locator("text").all_text_contents()
        assert years and all(re.search(r"20\d\d", label) for label in years)
        browser_page.locator("#result .mark-symbol.role-mark path").last.hover(force=True)
        assert re.search(r"\d+ \w{3} 20\d\d", browser_page.locator("#vg-tooltip-element").inner_text())
        light_background = browser_page.evaluate("getComputedStyle(document.body).backgroundColor")
        browser_page.emulate_media(color_scheme="dark")
        assert browser_page.evaluate("getComputedStyle(document.body).backgroundColor") != light_background
