"""Train a large square model on a GPU, and distil a small one from it.

Usage: python tools/train_move_models.py OUTPUT_DIRECTORY DATA_DIRECTORY [MINUTES]

It writes OUTPUT_DIRECTORY/square, and OUTPUT_DIRECTORY/square-small, which is distilled from it in the same run. The
games take about 55 GB of the device's memory. If the run is stopped, the same command resumes it.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import polars as pl

from halfmove.board.lines import extract_main_lines
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.lm.corpus import Corpus, Split, load_corpus
from halfmove.lm.settings import SquareSettings
from halfmove.lm.square.policy import SquarePolicy
from halfmove.lm.square.task import SquareTask
from halfmove.lm.training.supervised import build_card, compute_run_fingerprint, validate_and_save
from halfmove.lm.turns import SCALE, UNKNOWN
from halfmove.models.budget import Budget
from halfmove.models.checkpoints import TrainingProgress, open_checkpoint
from halfmove.models.devices import choose_device, seed_torch
from halfmove.models.trainer import fit
from halfmove.runtime.arrays import Array, build_arrow_lists, build_arrow_numbers, flatten_lists
from halfmove.stats.splits import compute_period

TEACHER = "square"
MODELS = {TEACHER: SquareSettings(192, 10), "square-small": SquareSettings(48, 4)}
# Each source's relative sampling weight. Recent games of a broad population count most.
SOURCES = {
    "modern/dump-2026-10-train*": 8,
    "analysed/rapid-train*": 8,
    "modern/blitz-2026-09*": 6,
    "lichess/dump-202*": 8,
    "lichess/arenas*": 6,
    "formats/kaggle-games*": 4,
    "formats/*-api.*": 4,
    "players/*": 4,
    "club/player-[fgh]*": 3,
    "over-the-board*": 4,
    "month/lichess-2013*": 3,
    "titled-tuesday/2022*": 2,
    "titled-tuesday/2023-0[1-6]*": 2,
}
VALIDATION_GAME_COUNTS = {"modern/dump-2026-10-train*": 900, "analysed/rapid-train*": 400}  # the latest of each
TEST_SOURCES = (
    "events/*",
    "analysed/rapid-test*",
    "modern/dump-2026-10-test*",
    "club/player-a-chesscom*",
    "titled-tuesday/2023-07*",
)
MIN_PLIES = 4
DEFAULT_MINUTES = 20
SEED = 0


def open_sources(directory: Path, *patterns: str) -> Games:
    """Open the files in `directory` that match any of `patterns`."""
    return open_games([path for pattern in patterns for path in sorted(directory.glob(pattern))])


def hash_games(games: Games) -> pl.Series:
    """Return a hash of the moves of each of `games`, in history order. It is null for a variant or a FEN."""
    columns = games.table.fetch_rows(games.history["row"], ("moves", "fen", "variant"))
    is_standard = (pl.col("variant") == "standard") & pl.col("fen").is_null() & (pl.col("moves").list.min() > 0)
    return columns.select(pl.when(is_standard).then(pl.col("moves").hash())).to_series()


def load_source(directory: Path, pattern: str, test_hashes: pl.Series) -> pl.DataFrame:
    """Return a row for each usable game that matches `pattern` in `directory` and is not in `test_hashes`."""
    games = open_sources(directory, pattern)
    history = games.history.with_columns(hash=hash_games(games)).with_row_index("index")
    is_human = ~pl.any_horizontal(pl.col(f"{side}_bot").fill_null(False) for side in SIDES)
    history = history.filter(is_human, pl.col("plies") >= MIN_PLIES, ~pl.col("hash").is_in(test_hashes.implode()))
    corpus = load_corpus(games, history["index"].to_numpy())
    if pattern.startswith("month/"):  # Lichess used Elo in 2013, which is not its present scale
        corpus.players[..., SCALE] = UNKNOWN
    return history.select("hash", "date").with_columns(
        moves=pl.Series(build_arrow_lists(build_arrow_numbers(corpus.lines.moves), corpus.lines.offsets)),
        clocks=pl.Series(build_arrow_lists(build_arrow_numbers(corpus.clocks), corpus.lines.offsets)),
        players=pl.Series(corpus.players),
        time_controls=pl.Series(corpus.time_controls),
        outcomes=corpus.outcomes,
        weight=SOURCES[pattern],
        is_validation=pl.int_range(pl.len(), 0, -1) <= VALIDATION_GAME_COUNTS.get(pattern, 0),
    )


def build_corpus(games: pl.DataFrame) -> Corpus:
    """Return the corpus of `games`, which are rows from `load_source`. It identifies no player."""
    return Corpus(
        extract_main_lines(games.select("moves", fen=pl.lit(None, pl.String))),
        games["players"].to_numpy(),
        flatten_lists(games["clocks"])[0],
        np.full((len(games), 2), UNKNOWN),
        np.arange(len(games)),
        games["time_controls"].to_numpy(),
        games["outcomes"].to_numpy(),
    )


def load_split(directory: Path) -> tuple[Split, Array]:
    """Return the SOURCES in `directory` without repeats of test games, and each training game's weight."""
    test_hashes = hash_games(open_sources(directory, *TEST_SOURCES)).drop_nulls()
    games = pl.concat(load_source(directory, pattern, test_hashes) for pattern in SOURCES)
    validation = games.filter("is_validation")
    train = games.join(validation, on="hash", how="anti", maintain_order="left")
    train = train.unique("hash", keep="first", maintain_order=True)
    split = Split(build_corpus(train), build_corpus(validation), compute_period(games["date"]), "club and master games")
    return split, train["weight"].to_numpy()


def save_network(
    name: str, files: dict[str, bytes], split: Split, run: TrainingProgress, output_directory: Path
) -> None:
    """Validate the `files` of model `name` from `run` on `split`, and save them under `output_directory`."""
    parameter_count = sum(array.size for array in SquarePolicy.from_files(files).weights.values())
    card = build_card("square", MODELS[name], split, run, parameter_count, SEED)
    if name != TEACHER:
        card.details.update(distilled_from=TEACHER, curve=[])  # the curve is the teacher's
    model, _ = validate_and_save(card, files, split, output_directory / name)
    print(name, model.card.scores)


def main(output_directory: Path, data_directory: Path, minutes: float) -> None:
    """Train MODELS on the games in `data_directory` for `minutes`, and save them in `output_directory`."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    split, game_weights = load_split(data_directory)
    settings = list(MODELS.values())
    budget = Budget(minutes)
    identity = compute_run_fingerprint(split, settings, budget)
    with seed_torch(SEED), open_checkpoint(output_directory / TEACHER, identity) as checkpoint:
        task = SquareTask(settings, split, SEED, choose_device(None), game_weights)
        run = fit(task, budget, checkpoint)
        for index, name in enumerate(MODELS):
            save_network(name, task.to_files(index), split, run, output_directory)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else DEFAULT_MINUTES)
