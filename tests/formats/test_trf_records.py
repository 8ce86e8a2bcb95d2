"""The TRF records that affect the standings, and the check against the points column."""

from collections import Counter

import pytest

import halfmove
from halfmove.runtime.errors import HalfmoveError
from tests.formats.test_trf import TRF_HEADER, format_player_line, get_tags
from tests.samples import read_sample, write_games

ROUNDS = [("2 w 1", "3 b ="), ("1 b 0", "0000 - U"), ("0000 - H", "1 w =")]
TEAM_ROUNDS = [("3 w 1",), ("4 b =",), ("1 b 0",), ("2 w =",), (), ()]
TEAM_NAMES = ["Rooks", "Bézier Knights", "Pawns"]


def format_report(records="", points=None, rounds=ROUNDS):
    totals = points or [""] * len(rounds)
    lines = (format_player_line(index + 1, *cells, points=totals[index]) for index, cells in enumerate(rounds))
    return f"{TRF_HEADER}{''.join(lines)}{records}\n"


def format_team_report(records, rounds=TEAM_ROUNDS):
    teams = (
        f"310 {number:3} {name:32} {'':32}{2 * number - 1:4} {2 * number:4}\n"
        for number, name in enumerate(TEAM_NAMES, 1)
    )
    return format_report("".join(teams) + records, rounds=rounds)


def read_tags(text):
    games, rejected = read_sample(text)
    assert rejected.is_empty()
    columns = games.select(White="white", Black="black", Round="round").to_dicts()
    return [row | get_tags(games, index) for index, row in enumerate(columns)]


def sum_points(text, key=""):
    totals = Counter()
    for row in read_tags(text):
        for side in ("White", "Black"):
            if f"{side}Points" in row:
                totals[row[side + key]] += float(row[f"{side}Points"])
    return [total for _, total in sorted(totals.items())]


@pytest.mark.parametrize(
    ("records", "tag", "expected"),
    [
        ("XXR 9", "EventRounds", "9"),
        ("142 7", "EventRounds", "7"),
        ("XXR 1", "EventRounds", "2"),
        ("132 24/03/05 24/03/12 24/03/19", "EventRounds", "3"),
        ("", "EventRounds", None),
        ("092 Individual: Swiss-System", "EventType", "swiss"),
        ("092 Round Robin\n192 FIDE_DUTCH_BAKU", "EventType", "swiss"),
        ("192 BERGER_DOUBLEROUNDROBIN", "EventType", "double round-robin"),
        ("092 Individual: Round-Robin", "EventType", "round-robin"),
        ("192 CUSTOM_KNOCKOUT", "EventType", "knockout"),
        ("092 Standard", "EventType", None),
        ("212 PTS,DE,BH/C1,SB", "EventTiebreaks", "DE,BH/C1,SB"),
        ("202 BH:GP/C1 ARO", "EventTiebreaks", "BH:GP/C1,ARO"),
        ("162  W 3.0    D 1.0    L 0.0    P 1.0", "EventPoints", "3 1 0 1"),
        ("BBW  3.0\nBBD  1.0", "EventPoints", "3 1 0 3"),
        ("XXS WW=2 BW=2 D=1 PAB=0.5", "EventPoints", "2 1 0 0.5"),
        ("362  TW 3.0   TD 1.0   TL 0.0", "EventMatchPoints", "3 1 0"),
    ],
)
def test_apply_records_sets_event_tag_on_every_row(records, tag, expected):
    assert {row.get(tag) for row in read_tags(format_report(records))} == {expected}


@pytest.mark.parametrize(
    ("records", "points", "expected"),
    [
        pytest.param("", [1.5, 1, 1], [1.5, 1, 1], id="standard"),
        pytest.param("", [0, 0, 0], [1.5, 1, 1], id="column of zeros"),
        pytest.param("BBU  0.5", [1.5, 0.5, 1], [1.5, 0.5, 1], id="declared bye"),
        pytest.param("", [1.5, 0.5, 1], [1.5, 0.5, 1], id="undeclared bye"),
        pytest.param("", [4, 3, 2], [4, 3, 2], id="undeclared 3-1-0"),
        pytest.param("BBW  3.0\nBBD  1.0", [1.5, 1, 1], [4, 3, 2], id="column for rating"),
        pytest.param("XXS WD=0.4 BD=0.6 HPB=0", [1.6, 1, 0.4], [1.6, 1, 0.4], id="by colour"),
        pytest.param("240 H 003 0001", [2, 1, 1], [2, 1, 1], id="future bye in the column"),
        pytest.param("240 H 003 0001", [1.5, 1, 1], [2, 1, 1], id="future bye not in the column"),
        pytest.param("320       0.5 000 002", [1.5, 0.5, 1], [1.5, 0.5, 1], id="320"),
        pytest.param("299 H         0.0  001 0003", [1.5, 1, 0.5], [1.5, 1, 0.5], id="abnormal bye"),
    ],
)
def test_resolve_point_values_matches_report(records, points, expected):
    assert sum_points(format_report(records, points)) == expected


@pytest.mark.parametrize("stated_points", [0.5, 1.5])
def test_penalty_is_on_each_row_of_its_player(stated_points):
    rows = read_tags(format_report("299          -1.0  002 0001", [stated_points, 1, 1]))
    adjustments = [(row.get("WhiteAdjustment"), row.get("BlackAdjustment")) for row in rows]
    assert adjustments == [("-1", None), (None, None), (None, "-1"), (None, None)]


@pytest.mark.parametrize(("records", "points", "total"), [("", [1.5, 1, 2], 1), ("BBW 3\nBBD 1", [4, 3, 1], 2)])
def test_wrong_points_column_is_refused_naming_the_player(records, points, total):
    with pytest.raises(HalfmoveError, match=f"line 8: the results of Player3 sum to {total}, .* has {points[2]}"):
        read_sample(format_report(records, points))


@pytest.mark.parametrize("record", ["240 H 003 0009", "240 H x", "BBW three", "299 Q   1.0", "330 +- 001"])
def test_malformed_record_is_refused_with_its_line(record):
    with pytest.raises(HalfmoveError, match="line 9: record"):
        read_sample(format_report(record))


@pytest.mark.parametrize(
    ("codes", "scores", "termination"),
    [
        ("=0", ("0.5", "0"), None),
        ("00", ("0", "0"), None),
        ("  ", (None, None), None),
        ("ZZ", (None, None), None),
        ("--", ("0", "0"), "unplayed"),
        ("0+", ("0", "1"), "unplayed"),
    ],
)
def test_trf_reader_uses_score_tags_for_non_pgn_results(codes, scores, termination):
    games, _ = read_sample(format_report(rounds=[[f"2 w {codes[0]}"], [f"1 b {codes[1]}"]]))
    tags = get_tags(games, 0)
    assert games.select("result", "termination").rows() == [(None, termination)]
    assert (tags.get("WhiteScore"), tags.get("BlackScore")) == scores


def test_lichess_byes_have_no_opponent(tmp_path):
    text = format_report(rounds=[("2 w 1", "U"), ("1 b 0", "3 w 0"), ("H", "2 b 1"), ("-", "-")])
    text = text.replace("Town", "https://lichess.org/swiss/abcd1234").replace("2024/03/05", "Jan 8, 2027")
    assert [row.get("Bye") for row in read_tags(text)] == [None, "half", "zero", "allocated", None, "zero"]
    standings = halfmove.event(write_games(tmp_path / "swiss.trf", text), format="swiss").standings
    assert dict(standings.select("player", "points").rows()) == {
        "Player1": 2,
        "Player2": 0,
        "Player3": 1.5,
        "Player4": 0,
    }


def test_namesakes_stay_separate_and_ids_may_have_letters():
    rows = read_tags(format_report().replace("Player2", "Player1").replace("  9001", "NOR001").replace("9002", "    "))
    assert [rows[0][tag] for tag in ("White", "Black", "WhiteFideId")] == [
        "Player1 (no. 1)",
        "Player1 (no. 2)",
        "NOR001",
    ]


@pytest.mark.parametrize("name", ["Bézier Knights" + " " * 18, "Bézier Knights" + " " * 17, "A" * 40])
def test_record_013_assigns_teams(name):
    records = f"092 Team Swiss\n013 {'Rooks':32}   1    2\n013 {name}   3    4"
    row = read_tags(format_report(records, rounds=TEAM_ROUNDS))[0]
    assert (row["WhiteTeam"], row["BlackTeam"], row["EventType"]) == ("Rooks", name.strip(), "team swiss")


def test_apply_records_reads_team_bye_and_penalty():
    text = format_team_report("320  1.0  1.5 003\n299    -2.0  -0.5  000 0001")
    assert sum_points(text, "Team") == [0.5, 1.5, 1.5]
    game, _, bye, _ = read_tags(text)
    assert (game["WhiteTeamAdjustment"], game["WhiteTeamBoardAdjustment"]) == ("-2", "-0.5")
    assert (bye["WhiteTeam"], bye["Bye"], bye["WhiteMatchPoints"], bye["TeamOnly"]) == (
        "Pawns",
        "allocated",
        "1",
        "true",
    )


@pytest.mark.parametrize("winner_cells", [(), ("", "0000 - +")])
def test_forfeited_match_has_both_teams(winner_cells):
    text = format_team_report("330 -+ 002 001 003", [*TEAM_ROUNDS[:4], winner_cells, winner_cells])
    boards = [
        (row["WhiteTeam"], row["BlackTeam"], row["WhitePoints"]) for row in read_tags(text) if row["Round"] == "2"
    ]
    assert sorted(boards) == [("Pawns", "Rooks", "1")] * 2 + [("Rooks", "Pawns", "0")] * 2


@pytest.mark.parametrize("suffix", ["pgn", "jsonl", "csv", "parquet"])
def test_export_writes_no_bye_as_a_game_and_loses_none(tmp_path, suffix):
    source = write_games(
        tmp_path / "event.trf", format_report("BBU 0.5\n132 24/03/05 24/03/12\n299          -1.0  002 0002")
    )
    output = tmp_path / f"games.{suffix}"
    assert halfmove.export(source, output) == 2

    def load_rows(path):
        games = halfmove.load(path).collect().sort("round", "white")
        return games.with_columns(games["tags"].list.sort()).drop("game", "origin").to_dicts()

    assert len(load_rows(source)) == 4
    assert load_rows(output) == load_rows(source)


def test_ingest_counts_byes_apart_from_games_when_a_report_grows(tmp_path):
    counts = []
    for round_count in (1, 2):
        source = write_games(tmp_path / "event.trf", format_report(rounds=[cells[:round_count] for cells in ROUNDS]))
        result = halfmove.ingest(source, tmp_path / "store")
        counts.append((result.games, result.byes, result.added, result.total_games))
    assert counts == [(1, 1, 1, 1), (2, 2, 1, 2)]
    assert halfmove.info(tmp_path / "store").unplayed == 2


def test_export_keeps_the_bye_of_a_player_without_games(tmp_path):
    source = write_games(tmp_path / "event.trf", format_report(rounds=[["2 w 1"], ["1 b 0"], ["0000 - U"]]))
    halfmove.export(source, tmp_path / "games.pgn")
    assert halfmove.load(tmp_path / "games.pgn").collect()["white"].to_list() == ["Player1", "Player3"]
