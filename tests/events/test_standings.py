"""Reading an event, and its standings."""

import itertools
import json

import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError
from tests.samples import format_game, write_games

MARKUP_NAME = "</script><b>"
# A and B have the same points, and so have C and D.
SWISS_ROWS = [
    (1, "A", "D", "1-0"), (1, "B", "E", "1-0"), (1, "C", "F", "1-0"),
    (2, "A", "B", "1/2-1/2"), (2, "D", "C", "1-0"), (2, "E", "F", "1/2-1/2"),
    (3, "C", "A", "1/2-1/2"), (3, "B", "D", "1/2-1/2"), (3, "E", "BYE", "1-0"),
]  # fmt: skip


def write_event_pgn(path, rows, **tags):
    def format_row(number, white, black, result):
        row_tags = {name: value(number, white, black) if callable(value) else value for name, value in tags.items()}
        return format_game(result, **{"Round": number, "White": white, "Black": black, "Result": result} | row_tags)

    return write_games(path, *(format_row(*row) for row in rows))


def generate_circle_pairings(names, result=lambda white, black: "1/2-1/2"):
    """Yield the (round, white, black, result) rows of a round robin, by the circle method."""
    for number in range(len(names) - 1):
        circle = [names[0], *names[1 + number :], *names[1 : 1 + number]]
        for pair in zip(circle[: len(names) // 2], circle[::-1], strict=False):
            white, black = pair[:: (-1) ** number]
            yield number + 1, white, black, result(white, black)


def test_event_applies_fide_rules_to_unplayed_rounds(tmp_path):
    result = halfmove.event(write_event_pgn(tmp_path / "e.pgn", SWISS_ROWS, Date="2024.05.01"), format="swiss")
    table = result.standings.select("player", "points", "games", "buchholz", "buchholz_cut1", "sonneborn_berger")
    assert table.rows() == [
        ("A", 2, 3, 5, 3.5, 3.25),
        ("B", 2, 3, 5, 3.5, 3.25),
        ("D", 1.5, 3, 5.5, 4, 2.5),
        ("C", 1.5, 3, 4.5, 3.5, 2),  # F left, and counts for a draw more
        ("E", 1.5, 2, 4.5, 3.5, 2),  # the bye is a game against a dummy on 1.5
        ("F", 0.5, 2, 3.5, 3, 0.75),  # the cut takes the missed round
    ]
    assert result.standings["rank"].to_list() == [1, 1, 3, 4, 4, 6] and result.standings["p_first"][0] == 0.5
    assert any("no pairing in 1 case" in note for note in result.notes)


def test_event_scores_forfeit_and_caps_dummy_from_2026(tmp_path):
    rows = [(1, "A", "B", "+/-"), (1, "C", "D", "1-0"), (2, "A", "C", "1-0"), (2, "D", "B", "1-0")]
    for date, buchholz in ("2025.01.01", 3), ("2026.04.01", 1):
        first = halfmove.event(write_event_pgn(tmp_path / "e.pgn", rows, Date=date), format="swiss").standings.row(
            0, named=True
        )
        assert (first["player"], first["points"], first["games"], first["buchholz"]) == ("A", 2, 1, buchholz)


def test_event_applies_tiebreaks_in_requested_order(tmp_path):
    wins = {("A", "B"), ("B", "C"), ("B", "D"), ("A", "D"), ("C", "A"), ("D", "C")}
    path = write_event_pgn(
        tmp_path / "e.pgn", generate_circle_pairings("ABCD", lambda *pair: "1-0" if pair in wins else "0-1")
    )
    actual = halfmove.event(path, tiebreaks="Direct-Encounter").standings
    assert actual.select("rank", "player", "direct_encounter").rows() == [
        (1, "A", 1),
        (2, "B", 0),
        (3, "D", 1),
        (4, "C", 0),
    ]
    assert halfmove.event(path, tiebreaks="wins").standings["rank"].to_list() == [1, 1, 3, 3]


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"Event": lambda number, white, black: f"Round {number}: {white} - {black}", "Round": None}, "E"),
        ({"Event": lambda number, *_: f"Spring Open | Round {number}"}, "Spring Open"),
        ({"Event": lambda number, white, _: "Spring Open" if (number, white) == (1, "A") else None}, "Spring Open"),
        ({"Event": "Spring Open", "Round": "?"}, "Spring Open"),
    ],
)
def test_event_merges_broadcast_round_names(tags, name, tmp_path):
    result = halfmove.event(write_event_pgn(tmp_path / "e.pgn", SWISS_ROWS[:6], **tags), format="swiss")
    assert (result.name, result.rounds, result.standings["points"].to_list()) == (name, 2, [1.5, 1.5, 1, 1, 0.5, 0.5])


def test_event_gives_same_standings_for_pgn_csv_and_trf(tmp_path):
    expected = halfmove.event(write_event_pgn(tmp_path / "e.pgn", SWISS_ROWS), format="swiss").standings
    table = "Round;White;Black;Result\n" + "".join(";".join(map(str, row)) + "\n" for row in SWISS_ROWS)
    rounds = {name: ["0000 - Z"] * 3 for name in "ABCDEF"}
    for number, white, black, result in SWISS_ROWS:
        marks = {"1-0": "10", "1/2-1/2": "=="}[result]
        for player, opponent, colour, mark in (white, black, "w", marks[0]), (black, white, "b", marks[1]):
            if player != "BYE":
                rounds[player][number - 1] = (
                    "0000 - U" if opponent == "BYE" else f"{ord(opponent) - 64:4} {colour} {mark}"
                )
    lines = (f"001 {ord(name) - 64:4}      {name:<75}  {'  '.join(games)}\n" for name, games in rounds.items())
    for file in write_games(tmp_path / "e.csv", table), write_games(tmp_path / "e.trf", "012 Club night\n", *lines):
        assert halfmove.event(file, format="swiss").standings.equals(expected)


def test_event_rejects_two_editions_with_one_name(tmp_path):
    years = [write_event_pgn(tmp_path / f"{year}.pgn", SWISS_ROWS, Date=f"{year}.05.01") for year in (2023, 2024)]
    with pytest.raises(HalfmoveError, match="held more than once"):
        halfmove.event(years)
    assert halfmove.event(years, since="2024-01-01").played.games == 8


@pytest.mark.parametrize(
    ("games", "players", "message"), [(50_001, 100, "may have 50,000 games"), (2_501, 5_002, "from 2 to 5,000 players")]
)
def test_event_rejects_input_above_size_limits(games, players, message, tmp_path):
    rows = (
        f"{1 + index // players},p{index % players},p{(index + 1) % players},1-0\n" for index in range(0, 2 * games, 2)
    )
    with pytest.raises(HalfmoveError, match=message):
        halfmove.event(write_games(tmp_path / "e.csv", "Round,White,Black,Result\n", *rows))


def test_event_computes_fide_rating_changes(tmp_path):
    ratings = {"A": 2300, "B": 1700, "C": None}
    tags = {"WhiteElo": lambda _, white, __: ratings[white], "BlackElo": lambda _, __, black: ratings[black]}
    result = halfmove.event(
        write_event_pgn(
            tmp_path / "e.pgn", [(1, "A", "B", "1-0"), (2, "C", "A", "1/2-1/2"), (3, "B", "C", "1-0")], **tags
        )
    )
    assert result.standings.select("performance", "rating_change").rows() == [(None, 1.6), (None, -1.6), (None, None)]
    assert result.upsets.is_empty()


@pytest.mark.parametrize(
    ("tags", "settings", "message"),
    [
        ({"Event": lambda _, white, __: f"Cup {white < 'C'}"}, {}, "2 events, such as .* `event`"),
        ({"Black": "?"}, {}, "Game 1 of e.pgn lacks two different players"),
        ({}, {"after_round": 4}, "reach round 3"),
        ({}, {"rounds": 2}, "`rounds` must be from 3, .* got 2"),
        ({}, {"rounds": 90, "format": "swiss"}, "40 rounds to come"),
        ({}, {"tiebreaks": "lots"}, "no tie-break 'lots'"),
        ({}, {"format": "ladder"}, "no format 'ladder'"),
    ],
)
def test_event_rejects_invalid_arguments(tags, settings, message, tmp_path):
    with pytest.raises(HalfmoveError, match=message):
        halfmove.event(write_event_pgn(tmp_path / "e.pgn", SWISS_ROWS, **tags), **settings)


@pytest.fixture(scope="module")
def half_played(tmp_path_factory):
    names = [MARKUP_NAME, *"BCDEFGHIJKLMN"]
    moves = itertools.cycle(
        halfmove.simulate(games=60, players=10).games.filter(pl.col("plies") > 30).select("moves", "plies").rows()
    )
    rows = [
        (
            white,
            black,
            str(number),
            "Club night",
            2000 + ord(white[0]),
            2000 + ord(black[0]),
            *((result, *next(moves)) if number <= 7 else [None] * 3),
        )
        for number, white, black, result in generate_circle_pairings(
            names, lambda white, black: "1-0" if white < black else "0-1"
        )
    ]
    columns = ["white", "black", "round", "event", "white_elo", "black_elo", "result", "moves", "plies"]
    path = tmp_path_factory.mktemp("event") / "e.pgn"
    halfmove.export(pl.DataFrame(rows, columns, orient="row").cast({"moves": pl.List(pl.UInt16)}), path)
    return path


def test_report_starts_with_event_and_counts_only_played_games(half_played, tmp_path, run):
    report = halfmove.report(half_played, tmp_path / "r.html")
    assert report.sections[0].id == "event" and "49 games, and 42 to come" in report.subtitle
    assert "49 games" in next(section.finding for section in report.sections if section.id == "overview")
    assert report.path.read_text(encoding="utf-8").count("Too few games for:") == 1
    output = json.loads(run("event", half_played, "--after-round", 2, "--json").stdout)
    assert sum(row["games"] for row in output["standings"]) == 28
