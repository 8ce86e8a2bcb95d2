"""The exact reason for each of a set of constructed mistakes."""

import chess
import polars as pl
import pytest

from halfmove.analysis.reasons import explain_mistakes
from halfmove.runtime.errors import HalfmoveError


def convert_to_uci(fen, sans):
    board = chess.Board(fen, chess960=True)
    return [board.push_san(san).uci() for san in sans.split()]


def build_mistake(fen, played_line, best_line, win_percents=(50, 10), mates=(None, None), previous_uci=None):
    played_uci, *refutation_uci = convert_to_uci(fen, played_line)
    return {
        "fen": fen,
        "played_uci": played_uci,
        "best_line_uci": convert_to_uci(fen, best_line),
        "refutation_uci": refutation_uci,
        "win_percent_before": win_percents[0],
        "win_percent_after": win_percents[1],
        "mate_before": mates[0],
        "mate_after": mates[1],
        "previous_uci": previous_uci,
    }


FORK_FEN = "r3k3/pp3ppp/8/3N4/8/8/PP3PPP/6K1 {} - - 3 18"
ATTACKED_KNIGHT_FEN = "6k1/5ppp/8/3p4/4N3/8/5PPP/6K1 w - - 0 20"
CASES = {
    "created_mate": (
        build_mistake("3r2k1/5ppp/8/8/8/8/5PPP/4R1K1 b - - 0 25", "Rd2 Re8#", "Kf8", (50, 0), (None, -1)),
        ("allowed_mate", "25...Rd2 allows a back-rank mate in 1: 26.Re8#.", ["mate", "backRankMate"]),
    ),
    "existing_mate_threat": (
        build_mistake("6k1/p4ppp/8/8/8/8/5PPP/4R1K1 b - - 0 25", "a5 Re8#", "Kf8", (10, 0), (None, -1)),
        (
            "ignored_mate_threat",
            "25...a5 does not stop the threat of a back-rank mate in 1: 26.Re8#.",
            ["mate", "backRankMate"],
        ),
    ),
    "missed_mate": (
        build_mistake("6k1/p4ppp/8/8/8/8/5PPP/4R1K1 w - - 0 25", "h3 Kf8", "Re8#", (100, 85), (1, None)),
        ("missed_mate", "25.h3 misses a back-rank mate in 1: 25.Re8#.", ["mate", "backRankMate"]),
    ),
    "missed_fork": (
        build_mistake(FORK_FEN.format("w"), "h3 Rd8", "Nc7+ Kd7 Nxa8 Kc6 Kf1", (70, 25)),
        ("missed_material", "18.h3 misses 18.Nc7+, a fork that wins a rook after 18...Kd7 19.Nxa8.", ["fork"]),
    ),
    "existing_fork_threat": (
        build_mistake(FORK_FEN.format("b"), "h6 Nc7+ Kd7 Nxa8 Kc6", "Rd8", (75, 30)),
        (
            "ignored_threat",
            "18...h6 does not stop the threat of 19.Nc7+, a fork that wins a rook after 19...Kd7 20.Nxa8.",
            ["fork"],
        ),
    ),
    "removed_defender_is_no_existing_threat": (
        build_mistake("4r1k1/5ppp/8/8/4N3/3P4/5PPP/5K2 w - - 0 20", "d4 Rxe4 f3", "f3"),
        ("lost_material", "20.d4 hangs a knight: 20...Rxe4.", ["hangingPiece"]),
    ),
    "fork_of_the_moved_piece_is_no_existing_threat": (
        build_mistake("6k1/5pp1/7p/8/7N/8/3Q1PPP/6K1 w - - 0 20", "Qf4 g5 Qe4 gxh4 g3", "Nf3", (90, 70)),
        ("lost_material", "20.Qf4 allows 20...g5, a fork that wins a knight after 21.Qe4 gxh4.", ["fork"]),
    ),
    "attacked_piece": (
        build_mistake(ATTACKED_KNIGHT_FEN, "h3 dxe4 Kf1", "Nc3"),
        ("ignored_threat", "20.h3 does not stop the threat of 20...dxe4, which wins a knight.", ["hangingPiece"]),
    ),
    "evaluation_contradicts_line": (
        build_mistake(ATTACKED_KNIGHT_FEN, "h3 dxe4", "Nc3", (55, 49)),
        ("positional", "20.h3 is a positional error: 20...dxe4. Better was 20.Nc3.", []),
    ),
    "piece_lost_by_an_earlier_move": (
        build_mistake("6k1/5ppp/8/8/8/2p5/1N1N1PPP/6K1 w - - 0 20", "Na4 cxd2 Kf1", "Ne4 cxb2 Nd2", (50, 39)),
        ("positional", "20.Na4 is a positional error: 20...cxd2 21.Kf1. Better was 20.Ne4 cxb2 21.Nd2.", []),
    ),
    "line_ends_within_an_exchange": (
        build_mistake("4r1k1/5ppp/8/8/4R3/3P4/5PPP/6K1 w - - 0 20", "h3 Rxe4", "Kf1", (60, 40)),
        ("positional", "20.h3 is a positional error: 20...Rxe4. Better was 20.Kf1.", []),
    ),
    "loss_is_net_of_the_played_capture": (
        build_mistake("6k1/5ppp/4p3/3r4/8/8/5PPP/3Q2K1 w - - 0 20", "Qxd5 exd5 Kf1", "Qe1", (90, 30)),
        ("lost_material", "20.Qxd5 loses the queen for a rook: 20...exd5.", ["hangingPiece"]),
    ),
    "missed_recapture": (
        build_mistake("6k1/5ppp/8/8/3n4/4P3/5PPP/6K1 w - - 0 20", "h3 Ne6", "exd4", previous_uci="c6d4"),
        ("missed_material", "20.h3 fails to recapture the knight with 20.exd4.", []),
    ),
    "missed_en_passant": (
        build_mistake("6k1/8/8/3pP3/8/8/8/6K1 w - d6 0 30", "Kf2 Kf7", "exd6 Kf7 Kf2", (62, 48), previous_uci="d7d5"),
        ("missed_material", "30.Kf2 misses 30.exd6, which wins a pawn.", []),
    ),
    "pin_to_the_queen": (
        build_mistake("3q2k1/p4ppp/8/3n4/8/8/2P2PPP/3R1RK1 b - - 0 20", "a6 c4 Qe7 cxd5 h6", "Qe7", (50, 15)),
        (
            "ignored_threat",
            "20...a6 does not stop the threat of 21.c4, which wins a knight by means of a pin after 21...Qe7 22.cxd5.",
            ["pin"],
        ),
    ),
    "stalemate": (
        build_mistake("7k/8/6K1/8/8/8/8/5Q2 w - - 0 60", "Qf7", "Qf8#", (100, 50), (1, None)),
        ("allowed_draw", "60.Qf7 ends the game in a draw by stalemate. It also misses mate in 1 with 60.Qf8#.", []),
    ),
    "perpetual_check": (
        build_mistake("6k1/6p1/8/7Q/8/8/rr6/6K1 b - - 0 40", "Rc2 Qe8+ Kh7 Qh5+ Kg8 Qe8+", "Rb1+", (95, 50)),
        ("allowed_draw", "40...Rc2 allows a draw by perpetual check: 41.Qe8+ Kh7 42.Qh5+ Kg8.", []),
    ),
    "chess960_castling": (
        build_mistake("2r4k/6pp/8/8/8/8/2N3PP/1K4R1 w G - 0 20", "O-O Rxc2 h3", "Ne3"),
        ("lost_material", "20.O-O hangs a knight: 20...Rxc2.", ["hangingPiece"]),
    ),
    "missed_draw": (
        build_mistake("6k1/6p1/8/7Q/8/8/rr6/6K1 w - - 0 40", "Qh4 Rb1+", "Qe8+ Kh7 Qh5+ Kg8 Qe8+", (50, 5)),
        ("missed_draw", "40.Qh4 misses a draw by perpetual check: 40.Qe8+ Kh7 41.Qh5+ Kg8.", []),
    ),
    "mate_threat_wins_material": (
        build_mistake("4rrk1/5ppp/8/6N1/n7/8/5PPP/3Q2K1 w - - 0 20", "h3 Nc5", "Qc2 g6 Qxa4 Kg7", (95, 80)),
        (
            "missed_material",
            "20.h3 misses 20.Qc2, a mate threat that wins a knight after 20...g6 21.Qxa4.",
            ["mateThreat"],
        ),
    ),
    "pinned_defender": (
        build_mistake("r5k1/5ppp/p7/1p6/8/8/5PPP/R4BK1 w - - 0 20", "h3 Rb8", "Bxb5 Rb8 Bf1 h6", (70, 55)),
        ("missed_material", "20.h3 misses 20.Bxb5, which wins a pawn by means of a pin.", ["pin"]),
    ),
    "pinned_defender_recaptures": (
        build_mistake("r7/5ppk/p6p/1p6/8/8/5PPP/R4BK1 w - - 0 20", "h3 Rb8", "Bxb5 axb5 Rxa8 b4", (85, 55)),
        (
            "missed_material",
            "20.h3 misses 20.Bxb5, which wins the exchange and a pawn by means of a pin after 20...axb5 21.Rxa8.",
            ["pin"],
        ),
    ),
    "discovered_attack_won_by_the_moved_piece": (
        build_mistake("3q2k1/5ppp/2n5/8/8/3B4/5PPP/3R1RK1 w - - 0 20", "h3 Qe7", "Bb5 Qf8 Bxc6 h6", (70, 45)),
        (
            "missed_material",
            "20.h3 misses 20.Bb5, a discovered attack that wins a knight after 20...Qf8 21.Bxc6.",
            ["discoveredAttack"],
        ),
    ),
    "check_before_an_available_capture": (
        build_mistake("8/5kpp/8/8/8/7N/3K1PPP/n6R w - - 0 20", "f3 Nb3+", "Ng5+ Kg6 Rxa1 h6 Nf3", (98, 85)),
        (
            "missed_material",
            "20.f3 misses 20.Ng5+, an in-between move that wins a knight after 20...Kg6 21.Rxa1.",
            ["intermezzo"],
        ),
    ),
    "hanging_queen_with_a_smaller_loss_elsewhere": (
        build_mistake("6k1/5ppp/8/8/5q2/6P1/5PKP/1r1N4 w - - 0 20", "h3 Qd4", "gxf4 Rxd1 Kf3 h6", (25, 3)),
        (
            "missed_material",
            "20.h3 misses 20.gxf4, which wins the queen for a knight after 20...Rxd1.",
            ["hangingPiece"],
        ),
    ),
    "motif_of_the_refutation_when_the_missed_gain_has_none": (
        build_mistake(
            "6k1/5ppp/8/8/3q4/4P3/1b3PPP/R6K w - - 0 20", "h3 Bxa1 Kh2", "exd4 Bxd4 h3", (80, 3), previous_uci="d8d4"
        ),
        (
            "missed_material",
            "20.h3 misses 20.exd4, which wins the queen for a pawn after 20...Bxd4. "
            "It also allows 20...Bxa1, which wins a rook.",
            ["hangingPiece"],
        ),
    ),
    "motif_of_the_better_line_when_the_loss_has_none": (
        build_mistake("r5k1/2b2ppp/p7/1p6/8/8/5PPP/R4BK1 w - - 0 20", "f4 Bxf4 g3", "Bxb5 Rb8 Bf1", (60, 42)),
        (
            "lost_material",
            "20.f4 loses a pawn: 20...Bxf4. It also misses 20.Bxb5, which wins a pawn by means of a pin.",
            ["pin"],
        ),
    ),
    "no_lines": (
        build_mistake(ATTACKED_KNIGHT_FEN, "h3", ""),
        ("unexplained", "20.h3 lowers the evaluation, but no line shows why.", []),
    ),
}


@pytest.mark.parametrize(("mistake", "expected"), CASES.values(), ids=CASES)
def test_explain_mistakes_gives_expected_reason(mistake, expected):
    assert explain_mistakes(pl.DataFrame([mistake])).select("kind", "reason", "motifs").row(0) == expected


@pytest.mark.parametrize(
    ("motif", "fen", "best_line"),
    [
        pytest.param("mateThreat", "4rrk1/5ppp/8/8/n7/8/5PPP/3Q2K1", "Qc2 g6 Qxa4 Kg7", id="no mate is threatened"),
        pytest.param("pin", "6k1/5ppp/p7/1p6/8/8/5PPP/R4BK1", "Bxb5 h6 Bf1 h5", id="defender shields nothing"),
        pytest.param("discoveredAttack", "2q3k1/5ppp/2n5/8/8/3B4/5PPP/3R1RK1", "Bb5 Qf8 Bxc6 h6", id="no target"),
        pytest.param("intermezzo", "8/5kpp/8/8/8/7N/3K1PPP/n6R", "Nf4 Kf6 Rxa1 h6", id="no check"),
        pytest.param(
            "hangingPiece",
            "8/ppQ1rk1p/4pr2/4np2/5R1q/1P5P/P2P1P1P/6RK",
            "Rxh4 Rxc7 Rxh7+ Kf8 Rxc7 a6",
            id="queen trade",
        ),
    ],
)
def test_gain_that_fails_one_condition_lacks_the_motif(motif, fen, best_line):
    mistake = build_mistake(f"{fen} w - - 0 20", "f3", best_line, (95, 40))
    kind, motifs = explain_mistakes(pl.DataFrame([mistake])).select("kind", "motifs").row(0)
    assert kind == "missed_material"
    assert motif not in motifs


def test_explain_mistakes_accepts_no_rows():
    result = explain_mistakes(pl.DataFrame([CASES["missed_fork"][0]]).clear())
    assert result.select("motifs", "kind", "reason").dtypes == [pl.List(pl.String), pl.String, pl.String]


def test_explain_mistakes_rejects_illegal_move():
    with pytest.raises(HalfmoveError, match="'e4e5', is not legal"):
        explain_mistakes(pl.DataFrame([CASES["no_lines"][0] | {"played_uci": "e4e5"}]))
