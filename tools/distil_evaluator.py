"""Train the evaluator on the engine evals in some games: python tools/distil_evaluator.py OUTPUT GAMES...

It learns the quiet positions of the earlier games, and is scored on those of the latest, beside a count of material.
"""

import sys
from dataclasses import asdict

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import compute_positions_after, enumerate_plies, extract_main_lines
from halfmove.board.pieces import compute_material_leads
from halfmove.board.position import (
    TURN_FIELD,
    is_in_check,
    read_position,
)
from halfmove.games.loading import open_games
from halfmove.models.networks import Classifier, run_forward_pass
from halfmove.models.storage import Card, save_model
from halfmove.position.clocks import flatten_per_ply
from halfmove.runtime.arrays import Array, IntArray
from halfmove.runtime.jit import allocating_kernel
from halfmove.search.captures import allocate_capture_stack, compute_capture_gain
from halfmove.search.evaluator import HIDDEN_SIZE, MODEL_KIND, Evaluator
from halfmove.search.evaluator_inputs import INPUT_SIZE, MAX_ACTIVE_FEATURES, write_active_features
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters

CP_PER_LOGIT = 400
MATE_CP = 1_800
VALIDATION_FRACTION = 0.03
EPOCHS = 10
BATCH_SIZE = 2048
LEARNING_RATE = 0.004
WEIGHT_PENALTY = 0.002


@allocating_kernel
def extract_quiet_inputs(positions: PositionArray, search_buffers: Array) -> tuple[IntArray, IntArray]:
    """Return the concatenated active inputs of `positions`, and each one's count, which is 0 unless it is quiet.

    `search_buffers` is scratch space for the quiescence search.
    """
    inputs = np.empty(90 * len(positions) + MAX_ACTIVE_FEATURES, np.int32)
    counts = np.zeros(len(positions), np.int64)
    offset = 0
    for index in range(len(positions)):
        position = read_position(positions[index])
        if not is_in_check(position) and not compute_capture_gain(position, search_buffers):
            counts[index] = write_active_features(position, inputs[offset:])
            offset += counts[index]
    return inputs[:offset], counts


def main(output: str, *sources: str) -> None:
    """Train the evaluator on the evals in `sources`, and save it in the directory `output`."""
    opened_games = open_games(list(sources))
    games = opened_games.table.fetch_rows(
        opened_games.history.filter("selected")["row"], ["moves", "fen", "plies", "evals_cp", "evals_mate", "date"]
    )
    games = games.filter(pl.col("evals_cp").is_not_null())
    plies = games["plies"].to_numpy()
    positions = compute_positions_after(extract_main_lines(games))
    cp, mate = (flatten_per_ply(games[name], plies) for name in ("evals_cp", "evals_mate"))
    cp = np.where(np.isnan(mate), cp.clip(-MATE_CP, MATE_CP), np.sign(mate) * MATE_CP) * (
        1 - 2 * positions[:, TURN_FIELD]
    )
    active_indices, counts = extract_quiet_inputs(positions, allocate_capture_stack())
    inputs = csr_array(
        (np.ones(len(active_indices), np.float32), active_indices, np.append(0, counts.cumsum())), (len(cp), INPUT_SIZE)
    )
    game_indices = enumerate_plies(plies)[0]
    usable_mask = (counts > 0) & ~np.isnan(cp)
    win_probabilities = expit(cp / CP_PER_LOGIT)
    training_rows, validation_rows = (
        np.flatnonzero(usable_mask & ((game_indices < (1 - VALIDATION_FRACTION) * len(games)) == is_training))
        for is_training in (True, False)
    )

    classifier = Classifier((INPUT_SIZE, HIDDEN_SIZE, 2), WEIGHT_PENALTY, LEARNING_RATE, 0)
    targets = np.column_stack([win_probabilities, 1 - win_probabilities]).astype(np.float32)
    for epoch in range(EPOCHS):
        classifier.learning_rate = LEARNING_RATE * min(1, (EPOCHS - epoch) / 7) ** 2
        classifier.train_epoch(inputs, targets, classifier.rng.permutation(training_rows), BATCH_SIZE)
        predicted = expit(run_forward_pass(inputs[validation_rows], classifier.layers) @ [1, -1])
        print(
            f"Epoch {epoch + 1}: a mean error of {np.abs(predicted - win_probabilities[validation_rows]).mean():.4f}",
            flush=True,
        )

    clusters = choose_clusters(pl.DataFrame({"game": game_indices[validation_rows]}))
    predictions_by_score = {
        "error": predicted,
        "material_error": expit(120 * compute_material_leads(positions[validation_rows]) / CP_PER_LOGIT),
    }
    scores = {
        name: asdict(bootstrap_mean(np.abs(predictions - win_probabilities[validation_rows]), clusters))
        for name, predictions in predictions_by_score.items()
    }
    card = Card(
        MODEL_KIND,
        "distilled",
        opened_games.card_label,
        len(games),
        games["date"].min(),
        games["date"].max(),
        0,
        scores,
    )
    (hidden_weights, biases) = classifier.layers[0]
    output_layer = np.vstack(classifier.layers[1])
    save_model(
        output,
        card,
        Evaluator(hidden_weights, biases, CP_PER_LOGIT * (output_layer[:, 0] - output_layer[:, 1])).to_files(),
    )
    print(len(training_rows), "positions.", scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
