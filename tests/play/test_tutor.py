import io

import chess
import chess.pgn
import pytest
from rich.console import Console

import halfmove
from halfmove import HalfmoveError
from halfmove.play.move_input import parse_move
from halfmove.render.diagram import render_diagram
from tests.samples import format_game, write_games

SCHOLARS_MATE = "1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0"
AMBIGUOUS_MOVES_FEN = "r3k2r/1P6/8/8/2p5/1P1B4/8/RN2KN1R w KQkq - 0 1"


@pytest.fixture(scope="module")
def model():
    return halfmove.lm.load_model("board")


@pytest.mark.parametrize(
    ("typed", "san"),
    [
        ("bxc4", "bxc4"),
        ("Bxc4", "Bxc4"),
        ("Bc4", "Bxc4"),
        ("be4", "Be4"),
        ("bc4", "Bxc4"),
        ("B4", "b4"),
        ("NG3!?", "Ng3"),
        ("1. nbd2", "Nbd2"),
        ("f1g3", "Ng3"),
        ("F1-G3", "Ng3"),
        ("f1 g3", "Ng3"),
        ("b7b8n", "b8=N"),
        ("b8=q", "b8=Q+"),
        ("Ra1-a4", "Ra4"),
    ],
)
def test_parse_move_accepts_informal_notation(typed, san):
    board = chess.Board(AMBIGUOUS_MOVES_FEN)
    assert board.san(parse_move(board, typed, list(board.legal_moves))) == san


@pytest.mark.parametrize("typed", ["O-O", "0-0", "oo", "e1g1", "e1h1"])
def test_parse_move_accepts_each_castling_notation(typed):
    board = chess.Board("4k3/8/8/8/8/8/8/4K2R w K - 0 1")
    assert parse_move(board, typed, list(board.legal_moves)).uci() == "e1g1"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("Nd2", "More than one piece.*N[bf]d2 or N[bf]d2"),
        ("Ng4", "not legal here.*Ng3"),
        ("f1g4", "not legal here.*Ng3"),
        ("b8", "not legal here.*b8="),
        ("Bb4", "not legal here"),
        ("bb4", "not legal here"),
        ("Bxa8", "not legal here"),
        ("hnit", "Did you mean hint"),
        ("--", "no move"),
        ("0000", "no move"),
        ("\x1b[zz", "no move"),
    ],
)
def test_parse_move_suggests_the_nearest_moves(typed, message):
    board = chess.Board(AMBIGUOUS_MOVES_FEN)
    with pytest.raises(HalfmoveError, match=message):
        parse_move(board, typed, list(board.legal_moves), ["hint"])


def test_play_reports_cost_better_move_and_frequency(model, stockfish):
    with halfmove.lm.tutor(moves="1.e4 e5 2.Bc4 Nc6 3.Qh5", model=model, rating=1000, nodes=5000) as lesson:
        probabilities = lesson.chances()
        hint = lesson.hint()
        remark = lesson.play("nf6")
        assert (remark.move, remark.judgement, remark.better) == ("3...Nf6", "blunder", hint)
        assert remark.chance == probabilities["Nf6"] and remark.cp_loss > 900
        assert all(words in " ".join(remark.sentences) for words in ("mate in 1", "allows 4.Qxf7#", "rated 1000"))
        lesson.take_back()
        assert lesson.play(hint).judgement == "ok"


def test_hint_and_take_back_work_without_an_engine(model, tmp_path):
    with halfmove.lm.tutor(model=model, engine=False, seed=0) as lesson:
        with pytest.raises(HalfmoveError, match="no move to take back"):
            lesson.take_back()
        remark = lesson.play(lesson.hint())
        assert (remark.judgement, remark.cp_loss) == (None, None)
        lesson.advance()
        lesson.take_back()
        assert (lesson.board, lesson.scale) == (chess.Board(), "lichess")


def test_save_keeps_earlier_games_without_duplicates(model, tmp_path):
    path = write_games(tmp_path / "mine.pgn", format_game())
    with halfmove.lm.tutor(model=model, engine=False, fen=AMBIGUOUS_MOVES_FEN) as lesson:
        lesson.play("Ng3")
        lesson.save(path)
        lesson.advance()
        lesson.save(path)
        lesson.restart()
        lesson.advance()
        lesson.resigned = True
        lesson.save(path)
        with pytest.raises(HalfmoveError, match=r"End the name in \.pgn"):
            lesson.save(tmp_path / "notes.txt")
    saved = halfmove.load(path).collect()
    assert saved.select("plies", "black", "result").rows() == [
        (2, "b", "1-0"),
        (2, "halfmove 1500", None),
        (1, "You", "1-0"),
    ]


def test_tutor_steps_through_a_recorded_game(model, tmp_path, stockfish):
    path = write_games(
        tmp_path / "g.pgn",
        format_game(),
        format_game(SCHOLARS_MATE, Black="c", BlackElo=1180, Site="https://lichess.org/x"),
    )
    with halfmove.lm.tutor(path, player="c", model=model, nodes=5000) as lesson:
        assert (lesson.side, lesson.rating) == (chess.BLACK, 1200)
        assert lesson.advance().move == "1.e4" and lesson.next_mistake().move == "3...Nf6"
        lesson.take_back()
        lesson.play("g6")
        lesson.save(tmp_path / "out.pgn")
        assert not lesson.on_record
        lesson.go_to(6)
        assert lesson.next_mistake() is None and lesson.outcome.winner == chess.WHITE
    saved = chess.pgn.read_game(io.StringIO((tmp_path / "out.pgn").read_text()))
    assert saved.end().board().is_checkmate() and "Nf6 is a blunder" in " ".join(str(saved).split())
    assert "( 3... g6 )" in str(saved)


def test_go_to_keeps_moves_and_restart_keeps_the_opening(model, tmp_path):
    with halfmove.lm.tutor(model=model, engine=False, moves="1.e4 c5") as lesson:
        for _ in range(4):
            lesson.advance()
        lesson.go_to(2)
        lesson.save(tmp_path / "g.pgn")
        lesson.go_to(99)
        assert lesson.board.ply() == 6 == halfmove.load(tmp_path / "g.pgn").collect()["plies"].item()
        lesson.restart()
        assert lesson.board.ply() == 2


def test_play_reports_mates_in_a_decided_game(model, stockfish):
    for fen, move, words in [
        ("6k1/8/6K1/8/8/8/8/RR6 b - - 0 1", "Kh8", "allows mate in 1"),
        ("7k/8/6K1/8/8/8/8/RR6 w - - 0 1", "Ra2", "was mate in 1"),
    ]:
        with halfmove.lm.tutor(model=model, fen=fen, nodes=3000) as lesson:
            assert words in lesson.play(move).sentences[0]


def test_play_castles_in_chess960(model):
    with halfmove.lm.tutor(
        model=model, engine=False, fen="1r4kr/pppppppp/8/8/8/8/PPPPPPPP/1R4KR w HBhb - 0 1"
    ) as lesson:
        assert lesson.play("O-O").move == "1.O-O"


def test_play_continues_after_the_engine_exits(model, stockfish):
    with halfmove.lm.tutor(model=model) as lesson:
        lesson._analyser._engine.quit()
        assert lesson.play("e4").cp_loss is None and lesson.engine is None


def test_tutor_command_handles_each_shell_command(run, tmp_path):
    typed = [
        "",
        "help",
        "hint",
        "hint",
        "Rd9",
        "h3",
        "back",
        "level x",
        "level 1800",
        "moves",
        "flip",
        "hide",
        "goto",
        "save /",
    ]
    typed += ["mistake", "Rd8", "e4", "resign", "new", "goto 99", "resign"]
    arguments = "--fen", "6k1/5ppp/8/8/8/8/5PPP/3R2K1 w - - 0 1", "--no-engine", "--seed", 0, "-o", tmp_path / "g.pgn"
    output = " ".join(run("lm", "tutor", *arguments, stdin="\n".join(typed).encode() + b"\n\xff").stdout.split())
    expected = [
        "Players rated 1500 would play: ",
        "Look at the rook on d1",
        "would play Rd8#",
        "Did you mean Rd",
        "I play 1...",
        "Give a rating",
        "Players rated 1800",
        "h g f e d c b a",
        "Checkmate. White wins.",
        "The game is over",
        "You have Black",
    ]
    offsets = [output.index(words) for words in expected]
    assert offsets == sorted(offsets)
    assert halfmove.load(tmp_path / "g.pgn").collect()["white"].to_list() == ["You", "halfmove 1800"]


def test_tutor_command_escapes_control_characters(run, tmp_path):
    path = write_games(tmp_path / "g.pgn", format_game(SCHOLARS_MATE, White="\x1b[2J[red]a"))
    output = run("lm", "tutor", path, "--no-engine", stdin=b"\n" * 8 + b"goto 2...\nd6\n").stdout
    assert "\x1b" not in output and "[red]a" in output and "last move" in output and "A side line" in output


def test_diagram_uses_colour_only_on_a_colour_terminal():
    board = chess.Board()
    board.push_san("e4")
    console = Console(file=io.StringIO(), color_system="256", force_terminal=True, no_color=False)
    assert render_diagram(board, chess.BLACK, console).plain.splitlines()[0] == "1  ♜  ♞  ♝  ♚  ♛  ♝  ♞  ♜ "
    assert (
        render_diagram(board, chess.WHITE, Console(file=io.StringIO())).plain.splitlines()[4]
        == "4  .  .  .  . [P] .  .  . "
    )
