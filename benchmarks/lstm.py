"""The LSTM's experiments, as Markdown tables.

    python benchmarks/lstm.py small GAMES --split DAY [--most 30000]
    python benchmarks/lstm.py full GAMES --split DAY --save FOLDER [--minutes 30]
    python benchmarks/lstm.py stack GAMES --split DAY --default MODEL [--lstm FOLDER | --most 100000]

Models learn from games before the split, and are scored on a seeded sample of those from it on.
"""

import argparse
import datetime
import time
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from halfmove.formats.schema import BLACK_WINS, DRAW, RESULTS, WHITE_WINS
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.live.model import Model, build_pre_game_table, find_usable_rows, iter_game_batches, load_model
from halfmove.models.storage import Card, check_model_directory, open_model, save_model
from halfmove.position.position_batch import build_position_batch
from halfmove.replications.lstm.features import Vocabulary, to_san_sequences
from halfmove.replications.lstm.model import SETTINGS_BY_SIZE, LstmModel, LstmTrainer, fit_lstm
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.metrics import MIN_PROBABILITY, compute_log_losses, is_top_class_correct
from halfmove.stats.splits import compute_period, sample_rows, split_by_time

CUTOFF_PLIES = 100
PLIES = (20, 40, 60, 80)
EPOCHS = 4
SEED = 0
TEST_GAMES = {"small": 4_000, "full": 2_000, "stack": 12_000}
TRAINING_GAMES = {"small": 30_000, "full": 400_000, "stack": 100_000}
PREFIX_SAMPLE_GAMES = 9_000
PREFIX_PLIES = (2, 4, 8, 12, 16, 24)
COLUMNS = ("moves", "fen", "plies", "result", "date", "event")


def sample_finished_games(games: Games, predicate: pl.Expr, max_games: int) -> pl.DataFrame:
    """Return at most `max_games` finished `games` with moves that match `predicate`, with an `outcome` column."""
    rows = games.history.filter(predicate, pl.col("outcome").is_not_null(), pl.col("plies") > 0)["row"]
    sample = games.table.fetch_rows(rows.gather(sample_rows(np.arange(len(rows)), SEED, max_games)), COLUMNS)
    return sample.with_columns(outcome=pl.col("result").cast(pl.Enum(RESULTS)).to_physical().cast(pl.Int64))


def filter_decisive(games: pl.DataFrame) -> pl.DataFrame:
    """Return the `games` that were not drawn."""
    return games.filter(pl.col("outcome") != DRAW)


def format_mean(values: FloatArray, games: pl.DataFrame, format_spec: str) -> str:
    """Return the mean of `values` in `format_spec`, with a bootstrap interval over the clusters of `games`."""
    mean = bootstrap_mean(values, choose_clusters(games))
    return f"{mean.value:{format_spec}} ({mean.low:{format_spec}} to {mean.high:{format_spec}})"


def print_table(header: list[str], rows: list[list[object]]) -> None:
    """Print `header` and `rows` as a Markdown table."""
    lines = ("| " + " | ".join(map(str, row)) + " |\n" for row in [header, ["---"] * len(header), *rows])
    print("".join(lines), flush=True)


def train_small_model(training_games: pl.DataFrame, **overrides: object) -> LstmModel:
    """Train the small LSTM for one epoch on `training_games`, with `overrides` applied to its settings."""
    trainer = LstmTrainer(training_games, replace(SETTINGS_BY_SIZE["small"], **overrides), SEED)
    trainer.train_epoch()
    return trainer.model


def predict_at_cutoff(model: LstmModel, games: pl.DataFrame, plies: int) -> FloatArray:
    """Return the probability of a White win from the cutoff head of `model`, after `plies` of each of `games`."""
    return expit(model.compute_cutoff_logits(model.vocabulary.encode_sequences(to_san_sequences(games)), plies))


def predict_live(model: LstmModel, games: pl.DataFrame, ply: int) -> FloatArray:
    """Return the probability of a White win from the live head of `model`, at `ply` of each of `games`."""
    sequences = model.vocabulary.encode_sequences(to_san_sequences(games))
    return expit(model.compute_live_logits(sequences, np.arange(len(games)), np.full(len(games), ply)))


def predict_with_trivial_rule(games: pl.DataFrame, cutoff: int) -> BoolArray:
    """Return whether the rule picks White: the last mover if a game of `games` ends by `cutoff`, or else White."""
    black_starts = pl.col("fen").str.contains(" b ").fill_null(False)
    return (
        games.select((pl.col("plies") > cutoff) | ((pl.col("plies") % 2 == 1) != black_starts)).to_series().to_numpy()
    )


def compute_correctness(predicts_white: BoolArray, games: pl.DataFrame) -> FloatArray:
    """Return 1 where `predicts_white` matches the result of the decisive `games`, and 0 elsewhere."""
    return (predicts_white == (games["outcome"].to_numpy() == WHITE_WINS)).astype(float)


def format_decisive_scores(white_win_probabilities: FloatArray, games: pl.DataFrame) -> list[str]:
    """Return the formatted log loss and accuracy of `white_win_probabilities` on the decisive `games`."""
    white_won = games["outcome"].to_numpy() == WHITE_WINS
    losses = compute_log_losses(
        np.column_stack([1 - white_win_probabilities, white_win_probabilities]), white_won.astype(int)
    )
    return [
        format_mean(losses, games, ".3f"),
        format_mean(compute_correctness(white_win_probabilities > 0.5, games), games, ".1%"),
    ]


def format_outcome_scores(probabilities: FloatArray, games: pl.DataFrame) -> list[str]:
    """Return the formatted log loss and accuracy of the [game, outcome] `probabilities` on `games`."""
    outcomes = games["outcome"].to_numpy()
    return [
        format_mean(compute_log_losses(probabilities, outcomes), games, ".3f"),
        format_mean(is_top_class_correct(probabilities, outcomes), games, ".1%"),
    ]


def predict_result_shares(training_games: pl.DataFrame, ply: int, row_count: int) -> FloatArray:
    """Return `row_count` copies of the outcome frequencies of the `training_games` that last beyond `ply`."""
    outcomes = training_games.filter(pl.col("plies") > ply)["outcome"].to_numpy()
    return np.tile(np.bincount(outcomes, minlength=BLACK_WINS + 1) / len(outcomes), (row_count, 1))


def print_leaky_table(model: LstmModel, test_games: pl.DataFrame) -> None:
    """Print the accuracy of `model` and of the trivial rule on decisive `test_games`, including finished ones."""
    games = filter_decisive(test_games)
    model_correct = compute_correctness(predict_at_cutoff(model, games, CUTOFF_PLIES) > 0.5, games)
    rule_correct = compute_correctness(predict_with_trivial_rule(games, CUTOFF_PLIES), games)
    ended_mask = games["plies"].to_numpy() <= CUTOFF_PLIES
    subsets = {
        "All": np.ones_like(ended_mask),
        "Ended within the cut": ended_mask,
        "Still going on at the cut": ~ended_mask,
    }
    rows = [
        [
            name,
            f"{subset_mask.sum():,}",
            *(
                format_mean(values[subset_mask], games.filter(subset_mask), ".1%")
                for values in (model_correct, rule_correct, model_correct - rule_correct)
            ),
        ]
        for name, subset_mask in subsets.items()
    ]
    print_table(["Decisive games", "Games", "LSTM", "Trivial rule", "Difference"], rows)


def print_in_progress_table(model: LstmModel, test_games: pl.DataFrame, training_games: pl.DataFrame) -> None:
    """Print the scores of `model` on `test_games` still in progress, against the frequencies in `training_games`."""
    rows = []
    for ply in PLIES:
        games = test_games.filter(pl.col("plies") > ply)
        forecasts = {
            "First sigmoid": model.add_draw_probability(predict_at_cutoff(model, games, ply)),
            "Live sigmoid": model.add_draw_probability(predict_live(model, games, ply)),
            "Result shares": predict_result_shares(training_games, ply, len(games)),
        }
        rows += [
            [ply, f"{len(games):,}", name, *format_outcome_scores(probabilities, games)]
            for name, probabilities in forecasts.items()
        ]
    print_table(["Ply", "Games", "Forecast", "Log loss", "Accuracy"], rows)


def print_cutoff_tables(models: dict[int, LstmModel], test_games: pl.DataFrame, training_games: pl.DataFrame) -> None:
    """Print the scores of `models`, keyed by cutoff, on `test_games`, against the frequencies in `training_games`."""
    games = filter_decisive(test_games)
    leaky_rows = []
    in_progress_rows = []
    for cutoff, model in models.items():
        predictions = predict_at_cutoff(model, games, cutoff) > 0.5, predict_with_trivial_rule(games, cutoff)
        ended_share = (games["plies"] <= cutoff).mean()
        leaky_rows.append(
            [
                cutoff,
                f"{ended_share:.0%}",
                *(format_mean(compute_correctness(forecast, games), games, ".1%") for forecast in predictions),
            ]
        )
        games_in_progress = test_games.filter(pl.col("plies") > cutoff)
        forecasts = (
            model.add_draw_probability(predict_at_cutoff(model, games_in_progress, cutoff)),
            predict_result_shares(training_games, cutoff, len(games_in_progress)),
        )
        losses, accuracies = zip(
            *(format_outcome_scores(forecast, games_in_progress) for forecast in forecasts), strict=True
        )
        in_progress_rows.append([cutoff, f"{len(games_in_progress):,}", *accuracies, *losses])
    print_table(["Plies seen", "Already over", "LSTM", "Trivial rule"], leaky_rows)
    print_table(
        ["Plies seen", "Games", "LSTM's accuracy", "Shares' accuracy", "LSTM's log loss", "Shares' log loss"],
        in_progress_rows,
    )


def print_padding_table(masked_model: LstmModel, test_games: pl.DataFrame, training_games: pl.DataFrame) -> None:
    """Print scores on `test_games` of `masked_model`, and of models fitted to `training_games` with other padding."""
    games = filter_decisive(test_games)
    models = {"masked": masked_model} | {
        padding: train_small_model(training_games, padding=padding) for padding in ("before", "after")
    }
    rows = [
        [name.title(), *format_decisive_scores(predict_at_cutoff(model, games, CUTOFF_PLIES), games)]
        for name, model in models.items()
    ]
    print_table(["Padding", "Log loss", "Accuracy"], rows)


def print_epoch_table(test_games: pl.DataFrame, training_games: pl.DataFrame) -> None:
    """Print the log loss on `training_games` and `test_games` after each epoch."""
    trainer = LstmTrainer(training_games, SETTINGS_BY_SIZE["small"], SEED)
    rows = []
    test_sample = filter_decisive(test_games)
    training_sample = filter_decisive(training_games).sample(
        min(len(test_sample), trainer.decisive_game_count), seed=SEED
    )
    for epoch in range(1, EPOCHS + 1):
        trainer.train_epoch(decay_learning_rate=False)
        training_scores, test_scores = (
            format_decisive_scores(predict_at_cutoff(trainer.model, sample, CUTOFF_PLIES), sample)
            for sample in (training_sample, test_sample)
        )
        rows.append([epoch, training_scores[0], *test_scores])
    print_table(["Epoch", "Log loss, training games", "Log loss, later games", "Accuracy, later games"], rows)


def print_shared_prefix_table(games: pl.DataFrame) -> None:
    """Print the distribution of the longest move prefix that each of a sample of `games` shares with another.

    In lexicographic order, that other game is adjacent.
    """
    standard_games = games.filter(pl.col("fen").is_null())
    san_sequences = to_san_sequences(standard_games.sample(min(len(standard_games), PREFIX_SAMPLE_GAMES), seed=SEED))
    sequences = Vocabulary(tuple(san_sequences.explode().unique().sort())).encode_sequences(san_sequences)
    token_matrix = sequences.to_padded_matrix(
        np.arange(len(san_sequences)), np.minimum(sequences.lengths, CUTOFF_PLIES), CUTOFF_PLIES
    )
    token_matrix = token_matrix[np.lexsort(token_matrix.T[::-1])]
    prefix_with_next = np.cumprod((token_matrix[1:] == token_matrix[:-1]) & (token_matrix[1:] > 0), axis=1).sum(axis=1)
    prefix_lengths = np.maximum(np.append(prefix_with_next, 0), np.append(0, prefix_with_next))
    quartiles = ", ".join(f"{plies:.0f}" for plies in np.quantile(prefix_lengths, [0.25, 0.5, 0.75]))
    print_table(
        ["Games", "Quartiles, in plies", *(f"{plies} or more" for plies in PREFIX_PLIES)],
        [[f"{len(token_matrix):,}", quartiles, *(f"{(prefix_lengths >= plies).mean():.1%}" for plies in PREFIX_PLIES)]],
    )


def run_small_experiments(training_games: pl.DataFrame, test_games: pl.DataFrame) -> None:
    """Train small models on `training_games`, and print every experiment's table for `test_games`."""
    for name, games in ("Trained", training_games), ("Scored", test_games):
        print(f"{name} on {len(games):,} games, {len(filter_decisive(games)):,} decisive.\n")
    print_shared_prefix_table(pl.concat([training_games, test_games]))
    models = {cutoff: train_small_model(training_games, cut=cutoff) for cutoff in (*PLIES, CUTOFF_PLIES)}
    print_cutoff_tables(models, test_games, training_games)
    print_leaky_table(models[CUTOFF_PLIES], test_games)
    print_in_progress_table(models[CUTOFF_PLIES], test_games, training_games)
    print_padding_table(models[CUTOFF_PLIES], test_games, training_games)
    print_epoch_table(test_games, training_games)


def run_full_experiment(
    training_games: pl.DataFrame, test_games: pl.DataFrame, label: str, minutes: float, output_directory: str
) -> None:
    """Train the full model on `training_games` for up to `minutes`, and print its scores on `test_games`.

    The model is saved in `output_directory`, with `label` as the name of its training data.
    """
    check_model_directory(output_directory, "lstm")
    start_time = time.process_time()
    model, run_statistics = fit_lstm(training_games, "full", minutes, SEED)
    cpu_seconds = time.process_time() - start_time
    period = compute_period(training_games["date"])
    seen_count = run_statistics["games_seen"]
    card = Card("lstm", "lstm", label, len(training_games), period.first, period.last, SEED, details=run_statistics)
    save_model(output_directory, card, model.to_files())
    print(
        f"In {run_statistics['seconds'] / 60:.1f} minutes, the {run_statistics['weights']:,} weights saw "
        f"{seen_count:,} of the "
        f"{run_statistics['decisive_games']:,} decisive games: {seen_count / run_statistics['seconds']:.1f} "
        f"games a second, or {seen_count / cpu_seconds:.1f} "
        f"for each second of CPU that the run got. It was scored on {len(test_games):,} later games.\n"
    )
    print(f"The published measure, **which leaks**: accuracy on decisive games, from the first {CUTOFF_PLIES} plies.\n")
    print_leaky_table(model, test_games)
    print("The honest measure: games still going on at that ply, draws included.\n")
    print_in_progress_table(model, test_games, training_games)


def predict_with_both_models(games: Games, rows: IntArray, default_model: Model, lstm: LstmModel) -> pl.DataFrame:
    """Return the probabilities of `default_model` and `lstm` at each of PLIES in `rows` of `games`, if in progress."""
    frames = []
    for batch in iter_game_batches(
        games, build_pre_game_table(games, default_model.forecast_model, rows), "date", "event"
    ):
        positions = build_position_batch(batch, lambda _, ply, plies: np.isin(ply, PLIES) & (ply < plies))
        forecasts = {
            "default": default_model.predictor.predict_probabilities(batch, positions),
            "lstm": lstm.predict_probabilities(batch, positions),
        }
        forecast_frame = pl.DataFrame({"ply": positions.ply, **forecasts})
        frames.append(batch.select("date", "event", "outcome")[positions.game].hstack(forecast_frame))
    return pl.concat(frames)


def build_stack_inputs(positions: pl.DataFrame, with_lstm: bool) -> FloatArray:
    """Return the default model's log probabilities in `positions`, plus the LSTM's logit if `with_lstm`."""
    log_probabilities = np.log(positions["default"].to_numpy().clip(MIN_PROBABILITY))
    lstm_probabilities = positions["lstm"].to_numpy()
    return (
        np.column_stack(
            [log_probabilities, logit(lstm_probabilities[:, WHITE_WINS] / (1 - lstm_probabilities[:, DRAW]))]
        )
        if with_lstm
        else log_probabilities
    )


def run_stacking_experiment(games: Games, split: datetime.date, default_model: Model, lstm: LstmModel) -> None:
    """Print the gain from stacking `lstm` on `default_model`, using the `games` from the date `split` on.

    Both stacks are refitted on the same games, so a gain is due to the LSTM and not to recalibration.
    """
    history = games.history
    rows = find_usable_rows(games.history)
    later_rows = rows[(history["date"].gather(rows) >= split).fill_null(False).to_numpy()]
    halves = split_by_time(history, sample_rows(later_rows, SEED, TEST_GAMES["stack"]), 0.5)
    print(f"Stacks fitted on {len(halves[0]):,} games and scored on the next {len(halves[1]):,}.\n")
    training_positions, test_positions = (predict_with_both_models(games, half, default_model, lstm) for half in halves)
    outcomes = test_positions["outcome"].to_numpy()
    stacks = np.empty((2, len(test_positions), len(RESULTS)))
    for ply in PLIES:
        position_mask = (test_positions["ply"] == ply).to_numpy()
        ply_positions = training_positions.filter(pl.col("ply") == ply)
        for probabilities, with_lstm in zip(stacks, (False, True), strict=True):
            regression = LogisticRegression(max_iter=1000).fit(
                build_stack_inputs(ply_positions, with_lstm), ply_positions["outcome"]
            )
            probabilities[position_mask] = regression.predict_proba(
                build_stack_inputs(test_positions.filter(position_mask), with_lstm)
            )
    lstm_losses, default_losses, combined_losses = (
        compute_log_losses(forecast, outcomes) for forecast in (test_positions["lstm"].to_numpy(), *stacks)
    )
    subsets = {ply: (test_positions["ply"] == ply).to_numpy() for ply in PLIES} | {
        "All": np.ones(len(test_positions), bool)
    }
    columns = (
        (lstm_losses, ".3f"),
        (default_losses, ".3f"),
        (combined_losses, ".3f"),
        (default_losses - combined_losses, "+.4f"),
    )
    lines = [
        [
            name,
            f"{position_mask.sum():,}",
            *(
                format_mean(values[position_mask], test_positions.filter(position_mask), format_spec)
                for values, format_spec in columns
            ),
        ]
        for name, position_mask in subsets.items()
    ]
    print_table(["Ply", "Positions", "LSTM alone", "Default", "Default and LSTM", "Gain"], lines)


def main() -> None:
    """Run the experiment that the arguments select."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=list(TEST_GAMES))
    parser.add_argument("games")
    parser.add_argument("--split", type=datetime.date.fromisoformat, required=True, help="the first day to score")
    parser.add_argument("--most", type=int, help="training games")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--save", help="where `full` writes its network")
    parser.add_argument("--default", help="a model that `halfmove live train` fitted on games before the split")
    parser.add_argument("--lstm", help="what `full` saved; or else a small one is taught at every ply")
    arguments = parser.parse_args()
    required_option = {"full": "save", "stack": "default"}.get(arguments.mode)
    if required_option and not getattr(arguments, required_option):
        parser.error(f"{arguments.mode} needs --{required_option}")

    games = open_games(arguments.games)
    is_before_split = pl.col("date") < arguments.split
    if arguments.mode == "stack" and arguments.lstm:
        with open_model(arguments.lstm, "lstm") as (_, files):
            lstm = LstmModel.from_files(files)
        return run_stacking_experiment(games, arguments.split, load_model(arguments.default), lstm)
    training_games = sample_finished_games(games, is_before_split, arguments.most or TRAINING_GAMES[arguments.mode])
    if arguments.mode == "stack":
        print(f"Trained on {len(training_games):,} games, {len(filter_decisive(training_games)):,} decisive.\n")
        return run_stacking_experiment(
            games, arguments.split, load_model(arguments.default), train_small_model(training_games, every_ply=True)
        )
    test_games = sample_finished_games(games, ~is_before_split, TEST_GAMES[arguments.mode])
    return (
        run_small_experiments(training_games, test_games)
        if arguments.mode == "small"
        else run_full_experiment(training_games, test_games, games.label, arguments.minutes, arguments.save)
    )


if __name__ == "__main__":
    main()
