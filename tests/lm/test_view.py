import math

import polars as pl
import pytest

import halfmove
from halfmove.lm import Match, Sampled, Trial
from halfmove.lm.training.ablation import Arm
from halfmove.render.result import build_view
from halfmove.stats.intervals import Estimate

SHARE = Estimate(0.3, 0.2, 0.4)
BITS = Estimate(4.0, 3.9, 4.1)


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        (Estimate(-70.0, -159.0, 18.0), "−70 (95% interval −159 to +18)"),
        (Estimate(math.inf, 120.0, math.inf), "at least +120"),
        (Estimate(-math.inf, -math.inf, -120.0), "at most −120"),
    ],
)
def test_match_view_shows_only_a_finite_bound(gap, words):
    match = Match("a", "b", 1, 0, 1, SHARE, gap, {"checkmate": 2})
    assert build_view(match).finding.endswith(f"Rating difference {words}.")
    assert match.tables["endings"].rows() == [("checkmate", 2)]


def test_trial_view_names_the_best_arm():
    extra = {"bpe": 0.0, "moves": -0.2, "bpe-curriculum": 0.1}
    arms = tuple(
        Arm(name, 1, 1, SHARE, SHARE, Estimate(4 + extra_bits, 3, 5), Estimate(extra_bits, -1, 1), (4 + extra_bits,))
        for name, extra_bits in extra.items()
    )
    curves = [
        {"arm": name, "seed": 0, "minutes": minutes, "bits": 7 - minutes + extra[name]}
        for name in extra
        for minutes in (1, 2)
    ]
    trial = Trial(2, 150, 9000, SHARE, BITS, arms, pl.DataFrame(curves))
    assert "moves needs the fewest bits" in build_view(trial).finding
    assert trial.tables["arms"]["extra_bits"].to_list() == [None, -0.2, 0.1, None]
    assert list(trial.charts) == ["tokens", "variants"]


def test_sample_view_names_the_illegal_move():
    sample_view = build_view(Sampled("1.e4 e4", ("e4",), "e4", None, None, None))
    assert (sample_view.finding, [note.text for note in sample_view.blocks]) == (
        "1.e4 e4",
        ["After 1 legal move it wrote 'e4'."],
    )


def test_model_view_shows_the_card_scores():
    model = halfmove.lm.load_model("board")
    assert model.tables["scores"]["bits"][0] == model.card.scores["bits"]["value"]


def test_sample_command_prints_only_the_game_on_stdout(run):
    result = run("lm", "sample", "1.e4", "--plies", 60)
    assert len(result.stdout.splitlines()) == 1 and any("Played as by a 1500" in line for line in result.stderr)
