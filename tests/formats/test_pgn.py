import datetime
import io
from compression import zstd

import chess.pgn
import pytest

from tests.oracle import play_random_game, replay_game
from tests.samples import format_game, read_sample, read_single_game

UTC = datetime.UTC
ITALIAN = ["e4", "e5", "Nf3", "Nc6", "Bc4", "Bc5", "O-O"]


def test_pgn_reader_reads_random_games_written_by_python_chess():
    boards = [play_random_game(seed, chess960=seed % 3 == 0) for seed in range(40)]
    games, rejected = read_sample("".join(f"{chess.pgn.Game.from_board(board)}\n\n" for board in boards))
    assert rejected.is_empty()
    assert games["moves"].to_list() == [
        [position.san(move) for position, move in replay_game(board)] for board in boards
    ]
    assert games["variant"].to_list() == ["chess960" if board.chess960 else "standard" for board in boards]


@pytest.mark.parametrize("name", ["engines/tcec.pgn.zst", "lichess/dump-2020-01-with-evals.pgn.zst"])
def test_pgn_reader_matches_python_chess_on_real_games(real_games, name):
    text = zstd.open(real_games / name, "rt", encoding="utf-8").read()
    games, rejected = read_sample(text)
    assert rejected.is_empty()
    file = io.StringIO(text)
    offsets = [0]
    while chess.pgn.skip_game(file):
        offsets.append(file.tell())
    step = len(games) // 100
    for row, offset in zip(games.gather_every(step).to_dicts(), offsets[:-1:step], strict=True):
        file.seek(offset)
        nodes = list(chess.pgn.read_game(file).mainline())
        board = nodes[0].game().board() if nodes else None
        assert row["moves"] == [board.san_and_push(node.move) for node in nodes]
        assert (row["clocks"] or [None] * len(nodes)) == [node.clock() for node in nodes]
        scores = [node.eval() and node.eval().white().score() for node in nodes]
        assert (row["evals_cp"] or [None] * len(nodes)) == scores


@pytest.mark.parametrize(
    "movetext",
    [
        "1.e4 1...e5 2.Nf3 2. ... Nc6 3 Bc4 3… Bc5 4.0-0 1-0",
        "01. e4 e5 02. Nf3 Nc6 03. Bc4 Bc5 04. 0-0 1-0",
        "e2e4 e7-e5 Ng1-f3 b8c6 Bf1c4 Bf8-c5 e1g1 1 - 0",
        "1. Pe4 e5 2. ♘f3 ♞\ufe0ec6 3. ♗c4 ♝c5 4.\u00a0O–O 1–0",
        "1. e4!? $1 e5?! += 2. Nf3= Nc6 +/- 3. Bc4 N Bc5 ∞ 4. O-O+- 1:0",
        "1. e4 (1. d4 {a :-) b} d5 (1... -- 2. c4 1-0)) e5 2. Nf3 ; 2. f4 {\nNc6\n% 0-1\n3. Bc4 Bc5 4. O-O 1-0",
        '{first} 1. e4 {one\n\n[two] 0-1\n[Event "three"]} e5 2. Nf3 Nc6\n\n3. Bc4 Bc5 4. OO 1-0 {last}',
    ],
)
def test_pgn_reader_accepts_movetext_notations(movetext):
    row = read_single_game(format_game(movetext, Result="*"))
    assert (row["moves"], row["result"]) == (ITALIAN, "1-0")


@pytest.mark.parametrize("move", ["bxa8=Q", "bxa8Q", "ba8q", "b7a8q", "bxa8(Q)", "bxa8/Q", "b7xa8=♕+", "b:a8=Q"])
def test_pgn_reader_accepts_promotion_notations(move):
    assert read_single_game(format_game(f"1. {move} *", FEN="r3k3/1P6/8/8/8/8/8/4K3 w - - 0 1"))["moves"] == ["bxa8=Q+"]


@pytest.mark.parametrize("move", ["exd6 e.p.", "exd6e.p.", "exd6ep", "exd6 ep", "exd6 e.p", "exd6 (e.p.)"])
def test_pgn_reader_accepts_en_passant_notations(move):
    assert read_single_game(format_game(f"1. e4 a6 2. e5 d5 3. {move} h5 1-0"))["moves"][4:] == ["exd6", "h5"]


@pytest.mark.parametrize(
    ("comment", "clock", "cp", "mate"),
    [
        ("[%clk 0:03:01.9]", 181.9, None, None),
        ("[%clk\n71:00:00][%emt 0:00:05]", 255_600, None, None),
        ("[%clk 1d 02:00:00]", None, None, None),
        ("[%emt 0:00:05]", None, None, None),
        ("good [%eval -0.57] [%clk 2:05]", 125, -57, None),
        ("[%eval 25,18]", None, 25, None),
        ("[%eval +1.2/20]", None, 120, None),
        ("[%eval #-6,30]", None, None, -6),
        ("[%eval -M1]", None, None, -1),
        ("(Nf3) +0.41/17 1.2s", None, -41, None),
        ("-M4/9 0.1s", None, None, 2),
        ("d=30, pv=e5 Nf3, wv=0.33, R50=49,", None, 33, None),
        ("1/2 a point would do", None, None, None),
    ],
)
def test_read_comment_parses_clock_and_eval_after_black_move(comment, clock, cp, mate):
    row = read_single_game(format_game(f"1. e4 e5 {{{comment}}} 1-0"))
    actual = [(row[column] or [None, None])[1] for column in ("clocks", "evals_cp", "evals_mate")]
    assert actual == [pytest.approx(clock), cp, mate]


def test_pgn_reader_honours_white_viewpoint_engine_evals():
    assert read_single_game(format_game("1. e4 {+0.30/9} e5 {+0.41/17} 1-0"), engine_evals="white")["evals_cp"] == [
        30,
        41,
    ]


@pytest.mark.parametrize(
    ("text", "base", "increment"),
    [
        ("180+2", 180, 2),
        ("180", 180, 0),
        ("1800+5.232", 1800, 5.232),
        ("1/86400", 86_400, 0),
        ("40/5400+30:1800+30", 5400, 30),
        ("40/7200:20/3600:900", 7200, 0),
        ("30|0", 1800, 0),
        ("90 min + 30 sec", 5400, 30),
        ("90'+30''", 5400, 30),
        ("G/60;d5", 3600, 0),
        ("3 days", 259_200, 0),
        ("1:30:00+30", 5400, 30),
        ("1h 30min + 30s", 5400, 30),
        ("G/90;+30", 5400, 30),
        ("40/90, SD/30", 5400, 0),
        ("90 minutes for 40 moves", 5400, 0),
        ("1,5 min", 90, 0),
        ("25 min. + 5 s. per move", 1500, 5),
        ("90 min / 40 moves + 30 min + 30 sec / move", 5400, 30),
        ("90 + 30/40 + 30", 5400, 30),
        ("90/40+30+30", 5400, 30),
        ("90'/40 + 30' + 30''", 5400, 30),
        ("90’ + 30”", 5400, 30),
        ("90 min + 30 min", 5400, 0),
        ("40 moves in 90 minutes, then 30 minutes, with a 30-second increment from move 1", 5400, 30),
        ("120 min for 40 moves, 60 min for 20 moves, 15 min + 30 sec from move 61", 7200, 0),
        ("15 minutes + 10 seconds increment per move, starting from move 1", 900, 10),
        ("1 hour 30 minutes with 30 seconds added", 5400, 30),
        ("90 Minuten für 40 Züge + 30 Sekunden", 5400, 30),
        ("10 minutos + 5 segundos", 600, 5),
        ("Blitz 3+2", 180, 2),
        ("90+30", 5400, 30),
        ("60+10", 60, 10),
        ("0+1", 0, 1),
        ("1/0", None, None),
        ("0+0", None, None),
        ("round 3", None, None),
        ("9" * 60, None, None),
        ("-", None, None),
        ("inf", None, None),
    ],
)
def test_parse_time_control_returns_base_and_increment(text, base, increment):
    row = read_single_game(format_game(TimeControl=text))
    assert (row["base_seconds"], row["increment_seconds"]) == (base, increment)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"Event": "Rated UltraBullet game", "TimeControl": "15+0"}, ("ultrabullet", True, False)),
        ({"Event": "casual bullet game", "TimeControl": "120+1"}, ("bullet", False, False)),
        ({"Event": "Blitz swiss https://lichess.org/swiss/x", "TimeControl": "180+0"}, ("blitz", True, True)),
        ({"Event": "Rated Classical game", "TimeControl": "600+0"}, ("classical", True, False)),
        ({"Event": "Rated Correspondence game", "TimeControl": "-"}, ("correspondence", True, False)),
        (
            {"Event": "Hourly Arena", "Site": "https://lichess.org/abcd1234", "WhiteRatingDiff": "+0"},
            (None, True, True),
        ),
        ({"Event": "Live Chess", "Site": "Chess.com", "TimeControl": "300+5"}, ("blitz", None, False)),
        ({"Round": "3"}, (None, None, True)),
    ],
)
def test_pgn_reader_infers_speed_rated_and_tournament(tags, expected):
    row = read_single_game(format_game(**tags))
    assert (row["speed"], row["rated"], row["tournament"]) == expected


def test_pgn_reader_converts_known_tags_and_retains_others():
    tags = {
        "Site": "https://lichess.org/Ab3dEf7h",
        "UTCDate": "2024.02.29",
        "UTCTime": "23:59:30",
        "EndTime": "0:04:00",
    }
    row = read_single_game(
        format_game(**tags, WhiteElo="1500?", BlackElo="unrated", BlackRatingDiff="-7", Board="4", Black="?")
    )
    assert row["game_id"] == "Ab3dEf7h"
    assert row["started_at"] == datetime.datetime(2024, 2, 29, 23, 59, 30, tzinfo=UTC)
    assert row["ended_at"] == datetime.datetime(2024, 3, 1, 0, 4, tzinfo=UTC)
    assert (row["white_elo"], row["black_elo"], row["black_rating_diff"], row["black"]) == (1500, None, -7, None)
    assert row["tags"] == [{"name": "Board", "value": "4"}, {"name": "WhiteProvisional", "value": "true"}]


def test_pgn_reader_retains_partial_date_as_tag():
    row = read_single_game(format_game(Date="1999.??.??"))
    assert (row["date"], row["tags"]) == (None, [{"name": "Date", "value": "1999.??.??"}])


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [(r"the \"Rook\"", 'the "Rook"'), ('the "Rook" [b]', 'the "Rook" [b]'), ("C:\\", "C:\\"), ('["a"] b', '["a"] b')],
)
def test_read_tag_handles_quotes_in_values(raw_value, expected):
    assert read_single_game(format_game(White=raw_value))["white"] == expected


def test_pgn_reader_decodes_mixed_and_wide_encodings():
    data = format_game(White="Šö").encode("cp1252") + "\ufeff".encode() + format_game(White="Šö丁").encode()
    assert read_sample(data)[0]["white"].to_list() == ["Šö", "Šö丁"]
    for encoding in ("utf-16", "utf-16-be", "utf-32"):
        assert read_single_game(format_game(White="Šö丁").encode(encoding))["white"] == "Šö丁"


def test_pgn_reader_splits_games_without_line_breaks():
    games, rejected = read_sample(
        (format_game() + format_game("d4 d5 0-1", Result="0-1", White="c") + format_game()).replace("\n", " ")
    )
    assert (games["white"].to_list(), games["result"].to_list()) == (["a", "c", "a"], ["1-0", "0-1", "1-0"])
    assert rejected.is_empty()


@pytest.mark.parametrize(
    ("tag", "movetext", "result"),
    [
        ("1-0", "1. e4 0-1", None),
        ("1-0", "1. f3 e5 2. g4 Qh4# 0-1", "0-1"),
        ("*", "1. e4 ½–½", "1/2-1/2"),
        ("0-1", "1. e4 *", "0-1"),
        (None, "1. e4 0.5-0.5", "1/2-1/2"),
        ("+/-", "+/-", None),
        ("0-0", "0-0", None),
        ("1-0", "1-0", "1-0"),
    ],
)
def test_pgn_reader_resolves_result_from_tag_and_marker(tag, movetext, result):
    assert read_single_game(format_game(movetext, Result=tag))["result"] == result


@pytest.mark.parametrize(
    ("invalid_game", "reason", "detail"),
    [
        (format_game("1. e4 e5 2. Ke3 1-0"), "illegal move", "Ke3 at ply 3"),
        (format_game("1. d4 a6 2. Nf3 a5 3. Nd2 1-0"), "ambiguous move", "Nd2 at ply 5"),
        (format_game("1. Xf3 d5 1-0"), "text that is not a move", "Xf3 at ply 1"),
        (format_game("1. Nf3 Sc6 1-0"), "text that is not a move", "Sc6 at ply 2"),
        # a German knight or a Czech bishop
        (format_game("1. e4 e5 2. Se2 1-0"), "text that is not a move", "Se2 at ply 3"),
        (format_game("1. e4 e5 2. Re2 1-0"), "illegal move", "Re2 at ply 3"),
        (format_game("1. e4 e5 2. Kd4 a6 1-0"), "illegal move", "Kd4 at ply 3"),
        (format_game("1. e4 e5 2. Kd4 *", Result="*"), "illegal move", "Kd4 at ply 3"),
        (format_game("1. e4 *", Result="win"), "result that names no winner and no draw", "win"),
        (format_game(Variant="Atomic"), "unsupported variant", "Atomic"),
        (format_game(FEN="8/8/8 w"), "impossible starting position", "8/8/8 w"),
        (format_game("1. e4 {open e5 1-0"), "unclosed comment", None),
        (format_game("1. e4 (1. d4 e5 1-0"), "unclosed side line", None),
        (format_game().replace('"a"]', '"a'), "broken tag", '[White "a'),
        ("12. Nf3 d5 1-0\n\n", "moves without a beginning", None),
    ],
)
def test_pgn_reader_rejects_invalid_game_and_continues(invalid_game, reason, detail):
    games, rejected = read_sample(format_game(White="first") + invalid_game + format_game(White="last"))
    assert games["white"].to_list() == ["first", "last"]
    assert rejected.rows() == [(8, reason, detail, invalid_game.strip())]


def test_pgn_reader_rejects_game_truncated_at_any_offset():
    full_text = format_game("1. e4 { [%clk 0:01:00] } e5 2. Nf3 Nc6 1-0").strip()
    for length in range(1, len(full_text)):
        games, rejected = read_sample(format_game(White="first") + full_text[:length])
        assert (games["white"].to_list(), rejected["reason"].to_list()) == (
            ["first"],
            ["cut off by the end of the data"],
        )


def test_pgn_reader_accepts_last_game_of_tag_only_file():
    games, rejected = read_sample((format_game("", White="first") + format_game("", White="last")).strip() + "\n")
    assert (games["white"].to_list(), len(rejected)) == (["first", "last"], 0)
    games, rejected = read_sample(format_game("", White="first") * 30 + '[Event "cut"]\n')
    assert (len(games), len(rejected)) == (30, 1)


def test_pgn_reader_skips_move_validation_with_headers_only():
    games, rejected = read_sample(
        format_game("1. e5 0-1", Result="*") + format_game("1. e4\n{a\n\nb} 1-0") + format_game(), headers_only=True
    )
    assert games["result"].to_list() == ["0-1", "1-0", "1-0"]
    assert (games["moves"].null_count(), games["plies"].null_count(), len(rejected)) == (3, 3, 0)


def test_pgn_reader_does_not_merge_games_after_unclosed_comment():
    compact_text = (format_game("1. e4 {oops 1-0") + format_game("1. c4 {fine} c5 1-0")).replace("\n\n", "\n")
    games, rejected = read_sample(compact_text + format_game(White="next"))
    assert (games["white"].to_list(), rejected["reason"].to_list()) == (["next"], ["unclosed comment"])


def test_pgn_reader_does_not_merge_tag_only_game_with_next():
    games, rejected = read_sample('[White "first"]\n[Board "1"]\n\n' + format_game(White="second", Board="2"))
    assert games.select("white", "event", "plies").rows() == [("first", None, 0), ("second", "Club night", 2)]
    assert (games["tags"].list.len().to_list(), len(rejected)) == ([1, 1], 0)


@pytest.mark.parametrize("stray_character", [",", "]", "."])
def test_pgn_reader_ignores_stray_character_after_tag(stray_character):
    row = read_single_game(format_game().replace('"a"]', '"a"]' + stray_character))
    assert (row["white"], row["black"], row["plies"]) == ("a", "b", 2)


def test_pgn_reader_rejects_game_with_multiline_tag():
    games, rejected = read_sample(format_game(White="Smith,\nJohn") + format_game(White="next"))
    assert (games["white"].to_list(), len(rejected)) == (["next"], 1)


@pytest.mark.parametrize(
    ("comment", "evals"), [("[%clk 0:01:02] +0.41/17", [41]), ("+1.5/12", [150]), ("5.5/9 so far", None)]
)
def test_read_comment_distinguishes_engine_scores_from_points(comment, evals):
    assert read_single_game(format_game(f"1. e4 {{{comment}}} 1-0"))["evals_cp"] == evals


def test_parse_variant_code_accepts_chess_suffix():
    games, _ = read_sample(format_game(Variant="Standard Chess") + format_game(Variant="Fischer Random Chess"))
    assert games["variant"].to_list() == ["standard", "chess960"]
