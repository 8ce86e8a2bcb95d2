import csv
import json

import chess
import numpy as np
import pytest
import torch

import halfmove
from halfmove import HalfmoveError
from halfmove.games.loading import open_games
from halfmove.lm.corpus import split_games
from halfmove.lm.settings import TextSettings
from halfmove.lm.text.gpt import Tokens, build_causal_mask
from halfmove.lm.text.task import (
    OPENING_PLIES,
    WINDOW_PLIES,
    BatchSampler,
    TextTask,
    build_curriculum,
    compute_square_states,
)
from halfmove.lm.text.vocabulary import MASK, START
from halfmove.lm.training import ablation
from halfmove.models import checkpoints, trainer
from halfmove.tokenizer import files, kinds
from tests.lm.helpers import (
    REPERTOIRE,
    TINY_SETTINGS,
    assert_prediction_ignores_later_moves,
    build_turns,
    format_board_pgn,
    run_without_extras,
    write_daily_games,
)
from tests.oracle import play_random_game, replay_game, to_move_code
from tests.samples import format_game, write_games

BOTH_CASTLINGS = "1.e4 e5 2.Nf3 Nf6 3.Nc3 Nc6 4.Bc4 Bc5 5.d3 d6 6.Be3 Be6 7.Qd2 Qd7"
KINDS = {
    "moves": {"recipe": "text"},
    "characters": {"recipe": "text", "tokenizer": "characters", "tokens": 200_000},
    "staged": {"recipe": "staged", "tokens": 100_000},
    "masked": {"recipe": "masked"},
}


@pytest.fixture(scope="module")
def repertoire_path(tmp_path_factory):
    return write_daily_games(tmp_path_factory.mktemp("club") / "club.pgn", REPERTOIRE * 10)


@pytest.fixture(scope="module")
def varied_split(tmp_path_factory):
    boards = [play_random_game(seed, plies=10 + seed) for seed in range(60)]
    return split_games(
        open_games(write_daily_games(tmp_path_factory.mktemp("v") / "v.pgn", boards)),
        0,
        max_validation_games=9,
        allow_custom_start=False,
    )


@pytest.fixture(scope="module")
def models(repertoire_path):
    return {
        name: halfmove.lm.train(repertoire_path, **TINY_SETTINGS, **{"tokens": 50_000} | settings)
        for name, settings in KINDS.items()
    }


def create_task(split, **settings):
    return TextTask(TextSettings(width=32, layers=1, **settings), split, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_train_learns_a_repertoire_with_each_recipe(models, kind):
    card = models[kind].card
    assert card.scores["bits"]["value"] < card.scores["baseline_bits"]["value"] - 1
    assert card.details["curve"][-1]["bits"] < card.details["curve"][0]["bits"]


@pytest.mark.parametrize("kind", KINDS)
def test_predict_ignores_later_moves(models, kind):
    assert_prediction_ignores_later_moves(models[kind])


def test_shipped_model_ignores_later_moves():
    assert_prediction_ignores_later_moves(halfmove.lm.load_model("text"))


class NaiveDecoder:
    """One pass over the whole text for each answer, with no cache and no tree."""

    def __init__(self, model):
        self.model = model
        self.vocabulary = model.vocabulary

    def encode_text(self, text):
        ids = self.vocabulary.tokenizer.encode(text).ids
        if set(ids) <= set(self.vocabulary.retained_ids):
            return [self.vocabulary.retained_ids.index(token_id) + 2 for token_id in ids]
        return [self.vocabulary.texts.index(letter) for letter in text]

    def get_move_prefix(self, ply):
        """What stands before the move: its number, and then its space."""
        if ply % 2 == 0 or not self.vocabulary.numbered:
            return "", " "
        return f"{' ' * (ply > 1)}{(ply + 1) // 2}.", ""

    def encode_history(self, sans):
        ids = [START]
        plies = [0]
        for ply, san in enumerate([*sans, None], 1):
            number, space = self.get_move_prefix(ply)
            new = self.encode_text(number) + (self.encode_text(space + san) if san else [])
            ids = ids + new
            plies = plies + [ply] * len(new)
        return ids, plies

    @torch.no_grad()
    def predict_token(self, ids, plies):
        input_embeddings, output_embeddings = self.model.network.compute_embeddings()
        tokens = Tokens(torch.tensor([ids]), torch.arange(len(ids))[None], torch.tensor([plies]))
        hidden = self.model.network(input_embeddings, tokens, build_causal_mask(len(ids), 0, "cpu")).hidden[0, -1]
        return (output_embeddings[plies[-1] % 2] @ hidden).softmax(0).double().numpy()

    def compute_move_probability(self, sans, san):
        (ids, plies) = self.encode_history(sans)
        probability = 1.0
        ply = len(sans) + 1
        for token in self.encode_text(self.get_move_prefix(ply)[1] + san):
            probability *= self.predict_token(ids, plies)[token]
            ids = [*ids, token]
            plies = [*plies, ply]
        return probability

    def decode_word(self, sans):
        (ids, plies) = self.encode_history(sans)
        word = ""
        ply = len(sans) + 1
        while len(word) < 10:
            probabilities = self.predict_token(ids, plies) * (
                self.vocabulary.starts_word if self.get_move_prefix(ply)[1] and not word else 1
            )
            token = int(probabilities.argmax())
            if word and self.vocabulary.starts_word[token]:
                break
            word = word + self.vocabulary.texts[token]
            ids = [*ids, token]
            plies = [*plies, ply]
            if not self.vocabulary.numbered and len(word) > 2 and word == self.vocabulary.texts[token]:
                break
        return word.strip()


@pytest.mark.parametrize("kind", ["moves", "characters", "staged"])
def test_predict_matches_the_naive_decoder(models, kind):
    board = chess.Board()
    sans = [word.rpartition(".")[2] for word in BOTH_CASTLINGS.split()]
    for san in sans:
        board.push_san(san)
    model = models[kind].policy
    naive_decoder = NaiveDecoder(model)
    prediction = model.predict(build_turns(board, [3, len(sans)]))
    expected = {
        board.san(move): naive_decoder.compute_move_probability(sans, board.san(move)) for move in board.legal_moves
    }
    short, long = (naive_decoder.encode_text(naive_decoder.get_move_prefix(15)[1] + san) for san in ("O-O", "O-O-O"))
    expected["O-O"] -= expected["O-O-O"] * (long[: len(short)] == short)
    move_slice = slice(prediction.legal.offsets[1], None)
    actual = dict(zip(prediction.legal.moves[move_slice], prediction.probabilities[move_slice], strict=True))
    for san, probability in expected.items():
        assert actual[to_move_code(board, board.parse_san(san))] == pytest.approx(
            probability / sum(expected.values()), rel=2e-3
        )

    raws = model.predict(build_turns(REPERTOIRE[0])).raw
    sans = []
    for (position, move), raw in zip(replay_game(REPERTOIRE[0]), raws, strict=True):
        try:
            assert raw == to_move_code(position, position.parse_san(naive_decoder.decode_word(sans)))
        except ValueError:
            assert raw == -1
        sans.append(position.san(move))
    assert (raws >= 0).any()


def test_compute_square_states_matches_python_chess():
    board = play_random_game(3, plies=61)
    for (position, _), contents in zip(
        replay_game(board), compute_square_states(build_turns(board).compute_positions()), strict=True
    ):
        pieces = {square: p.piece_type + 6 * (not p.color) for square, p in position.piece_map().items()}
        assert {square: state for square, state in enumerate(contents) if state} == pieces


def test_sampler_follows_the_curriculum_and_covers_all_games(varied_split):
    lengths = varied_split.train.lengths
    stages = build_curriculum(varied_split.train, True)
    sampler = BatchSampler(lengths, stages, 100, 0)
    short, medium, openings, long = (
        np.concatenate([plies for _, plies in sampler.sample_parts(0, share)]) for share in (0.05, 0.3, 0.5, 0.9)
    )
    assert short.max() <= medium.min() <= medium.max() <= long.min()
    assert openings.max() == OPENING_PLIES
    staged = create_task(varied_split, curriculum=True)
    plain = create_task(varied_split)
    assert (
        staged.compute_lr_factor(0.04)
        < staged.compute_lr_factor(0.09)
        < plain.compute_lr_factor(0.09)
        == staged.compute_lr_factor(0.2)
    )
    assert staged.compute_lr_factor(0.5) == pytest.approx(1.5 * plain.compute_lr_factor(0.5))
    uniform_sampler = BatchSampler(lengths, build_curriculum(varied_split.train, False), 100, 0)
    assert {
        game_index
        for step in range(16)
        for game_indices, _ in uniform_sampler.sample_parts(step, 0)
        for game_index in game_indices
    } == set(range(len(lengths)))


def test_make_batch_reflects_each_setting(varied_split):
    def make_last_part(**settings):
        task = create_task(varied_split, **settings)
        return task.make_batch(0, 0)[0][-1], task.model.vocabulary

    plain, _ = make_last_part(tokenizer="bpe")
    assert set(plain.weights) == {1} and len(plain.boards)
    assert np.array_equal(plain.ids.flat[plain.predicted + 1], plain.targets)
    weighted, vocabulary = make_last_part(tokenizer="bpe", number_weight=0.1)
    assert np.array_equal(weighted.weights == 0.1, ["." in vocabulary.texts[token_id] for token_id in weighted.targets])
    early = make_last_part(position_weights=True)[0]
    assert early.weights[0] > 1.5 and early.weights[early.sizes[0] - 2] < 0.8
    assert not len(make_last_part(side_task=False)[0].boards)
    windows = make_last_part(whole_games=False)[0]
    assert {len(set(row) - {0}) for row in windows.plies} == {WINDOW_PLIES} and windows.plies[:, 1].max() > 1
    masked = make_last_part(masked=True)[0]
    assert set(masked.ids.flat[masked.predicted]) == {MASK} and MASK not in masked.targets
    assert (masked.ids[np.arange(len(masked.ids)), masked.sizes - 1] == MASK).all()
    assert (
        vocabulary.build_embedding_parts(sharing=False).shape[2]
        == 1
        < vocabulary.build_embedding_parts(sharing=True).shape[2]
    )


@pytest.mark.parametrize("recipe", ["staged", "board"])
def test_train_resumes_to_the_same_model(repertoire_path, tmp_path, monkeypatch, recipe):
    settings = {"recipe": recipe, "tokens": 12_000 if recipe == "staged" else 1_500, **TINY_SETTINGS}
    uninterrupted = halfmove.lm.train(repertoire_path, tmp_path / "whole", **settings)
    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_SECONDS", 0)
    run_step = trainer._run_step
    steps = []

    def stop_at_the_fourth_step(*arguments):
        steps.append(arguments)
        if len(steps) == 4:
            raise KeyboardInterrupt
        run_step(*arguments)

    monkeypatch.setattr(trainer, "_run_step", stop_at_the_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        halfmove.lm.train(repertoire_path, tmp_path / "stopped", **settings)
    with pytest.raises(HalfmoveError, match="unfinished run with other games or settings"):
        halfmove.lm.train(repertoire_path, tmp_path / "stopped", seed=1, **settings)
    resumed = halfmove.lm.train(repertoire_path, tmp_path / "stopped", **settings)
    assert resumed.card.scores == uninterrupted.card.scores
    assert len(steps) == 1 + len(uninterrupted.card.details["curve"])  # so few steps that each is a point
    assert sorted(path.name for path in tmp_path.iterdir()) == ["stopped", "whole"]
    assert halfmove.lm.train(repertoire_path, seed=1, **settings).card.scores != uninterrupted.card.scores
    (tmp_path / "stopped.checkpoint").write_bytes(b"half a file")
    with pytest.raises(HalfmoveError, match="damaged"):
        halfmove.lm.train(repertoire_path, tmp_path / "stopped", **settings)


def test_split_games_validates_on_the_latest_games(varied_split):
    assert varied_split.train.rows.max() < varied_split.validation.rows.min()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "bert"}, "`recipe` must be one of"),
        ({"recipe": "text", "minutes": 0}, "above zero"),
        ({"recipe": "text", "minutes": float("nan")}, "above zero"),
        ({"recipe": "text", "width": 50}, "`width` must be a positive multiple"),
        ({"recipe": "masked", "tokenizer": "bpe"}, "one token for each move"),
        ({"curriculum": True}, "for text models"),
        ({"recipe": "text", "device": "abacus"}, "no device"),
        ({"recipe": "text", "until": "2020-01-05"}, "needs 20 games"),
    ],
)
def test_train_rejects_invalid_settings(repertoire_path, settings, message):
    with pytest.raises(HalfmoveError, match=message):
        halfmove.lm.train(repertoire_path, **settings)


def test_score_writes_a_row_for_each_move(run, tmp_path):
    boards = [REPERTOIRE[0], play_random_game(5, plies=9)]
    chess960_game = format_board_pgn(play_random_game(1, chess960=True, plies=5))
    null_move_game = format_game("1. e4 -- 2. d4 1-0", White="=1+1")
    games = write_games(tmp_path / "g.pgn", *map(format_board_pgn, boards), chess960_game, null_move_game)
    result = run("lm", "score", games, "--model", "text", "-o", tmp_path / "p.csv", "--json")
    assert any("Left out 1 game from a set-up position" in line for line in result.stderr)
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert list(rows[0])[:8] == ["event", "round", "white", "black", "ply", "raw_move", "best_move", "p_played"]
    assert [(row["white"], row["ply"]) for row in rows[-2:]] == [("'=1+1", "1"), ("'=1+1", "3")]
    turns = [(position.copy(), move) for board in boards for position, move in replay_game(board)]
    for (position, move), row in zip(turns, rows[:-2], strict=True):
        assert int(row["ply"]) == position.ply() + 1 and row["played"] == position.san(move)
        assert position.parse_san(row["best_move"]) == move or float(row["p_played"]) <= 0.5
        assert not row["raw_move"] or position.parse_san(row["raw_move"])
    scores = json.loads(result.stdout)["scores"]
    assert scores["bits"]["value"] == pytest.approx(-np.log2([float(row["p_played"]) for row in rows]).mean())
    assert scores["legal"]["value"] == pytest.approx(np.mean([bool(row["raw_move"]) for row in rows]))


@pytest.mark.parametrize("kind", KINDS)
def test_sample_is_legal_and_seeded(models, kind):
    sampled = halfmove.lm.sample("1.e4 e5", model=models[kind], plies=12, temperature=2)
    board = chess.Board()
    for word in sampled.text.split():
        board.push_san(word.rpartition(".")[2])
    assert board.ply() == 14 and sampled.text.startswith("1.e4 e5 2.") and len(sampled.moves) == 12
    assert sampled == halfmove.lm.sample("e4 e5", model=models[kind], plies=12, temperature=2)
    assert sampled != halfmove.lm.sample("e4 e5", model=models[kind], plies=12, temperature=2, seed=1)


def test_sample_returns_unchecked_raw_text(models):
    opening = REPERTOIRE[1].root().variation_san(REPERTOIRE[1].move_stack[:4])
    numbered = halfmove.lm.sample(opening, model=models["staged"], plies=3, temperature=0, raw=True)
    assert len(numbered.text.split()) == 7 and numbered.text.split()[4].startswith("3.")
    raw, legal = (
        halfmove.lm.sample("1.e4 c5", model="text", plies=8, temperature=0, raw=is_raw) for is_raw in (True, False)
    )
    assert raw.moves == legal.moves and raw.illegal is None
    high_temperature = halfmove.lm.sample(opening, model=models["moves"], temperature=50, raw=True)
    assert high_temperature.illegal in high_temperature.text.split() and len(high_temperature.moves) < 5
    for arguments, message in [
        ({"model": models["masked"], "raw": True}, "Only a GPT"),
        ({"moves": "1.e4 e4"}, r"1\.\.\.e4 is illegal"),
        ({"moves": "1.f3 e5 2.g4 Qh4#"}, "ended in checkmate"),
        ({"fen": "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1", "model": models["moves"]}, "set-up position"),
        ({"temperature": -1}, "`temperature` must be"),
    ]:
        with pytest.raises(HalfmoveError, match=message):
            halfmove.lm.sample(**arguments)


def test_trial_compares_every_arm_and_repeats_no_finished_run(repertoire_path, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "load_gpt2_tokenizer", kinds.build_character_tokenizer)
    tiny = {
        name: TextSettings(**vars(settings) | {"width": 32, "layers": 1}) for name, settings in ablation.ARMS.items()
    }
    monkeypatch.setattr(ablation, "ARMS", tiny)
    result = halfmove.lm.trial(repertoire_path, tmp_path / "trial", minutes=0.002, seeds=2)
    arms = {arm.name: arm for arm in result.arms}
    assert list(arms) == list(tiny) and arms["bpe"].extra_bits.value == 0
    for arm in result.arms:
        assert arm.bits.low < arm.bits.value < arm.bits.high
        assert arm.bits.value == pytest.approx(np.mean(arm.bits_by_seed))
        assert arm.extra_bits.value == pytest.approx(arm.bits.value - arms["bpe"].bits.value)
    halfmove.draw(result, tmp_path / "curves.svg")
    assert "bpe-curriculum" in (tmp_path / "curves.svg").read_text()
    monkeypatch.setattr(ablation, "train_on_split", None)
    assert halfmove.lm.trial(repertoire_path, tmp_path / "trial", minutes=0.002, seeds=2).arms == result.arms
    with pytest.raises(HalfmoveError, match="other games or settings"):
        halfmove.lm.trial(repertoire_path, tmp_path / "trial", minutes=1)


def test_commands_explain_how_to_install_the_missing_extra(repertoire_path, tmp_path):
    script = f"""
import halfmove
from halfmove import lm
club, out = {str(repertoire_path)!r}, {str(tmp_path / "out")!r}
for call in (lambda: lm.train(club), lambda: lm.trial(club, out), lambda: lm.score(club, model="text"),
             lambda: lm.sample(raw=True)):
    try:
        call()
    except halfmove.HalfmoveError as error:
        print(error)
"""
    assert run_without_extras(script).count('pip install ".[neural]"') == 4
