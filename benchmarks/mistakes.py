"""Compare halfmove's judgements with the evals that come with some games, such as Lichess's analysis.

    python benchmarks/mistakes.py GAMES [--games 200] [--engine PATH | --no-engine] [--flat-depth 8]

It prints recall, precision and F1 for each size of error, with 95% bootstrap intervals by game, the CPU time, and the
factor that best calibrates the engine's centipawns. With --flat-depth, it scores the baseline instead: one independent
search of each position to that depth.
"""

import argparse
import os
import tempfile

import chess
import chess.engine
import numpy as np
import polars as pl

from halfmove.analysis import analyse_games, resolve_analysis_config
from halfmove.analysis.scores import convert_to_win_percents, get_centipawn_scale
from halfmove.analysis.stored_evals import HAS_EVALS
from halfmove.board.lines import compute_positions_after, format_fens
from halfmove.games.loading import open_games
from halfmove.position.judgement import JUDGEMENT_THRESHOLDS, START_CP, convert_percent_to_cp
from halfmove.position.replay import Replay

_RESAMPLE_COUNT = 1_000


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its finished children."""
    return sum(os.times()[:4])


def search_flat(games: pl.DataFrame, engine_path: str, depth: int) -> pl.DataFrame:
    """Return the mover's win percentage before and after each ply of `games`, from uncalibrated searches to `depth`."""
    replay = Replay(games)
    with chess.engine.SimpleEngine.popen_uci(engine_path) as engine:
        infos = [
            engine.analyse(chess.Board(fen), chess.engine.Limit(depth=depth), info=chess.engine.INFO_SCORE)
            for fen in format_fens(compute_positions_after(replay.lines))
        ]
        engine.quit()  # waits for the process, so that its CPU time is counted
    after = -np.array([info["score"].relative.score(mate_score=100_000) for info in infos], float)
    before = np.where(replay.ply > 0, -np.roll(after, 1), START_CP)
    return pl.DataFrame(
        {"win_percent_before": convert_to_win_percents(before), "win_percent_after": convert_to_win_percents(after)}
    )


def print_scores(reference: pl.DataFrame, actual: pl.DataFrame) -> None:
    """Print how well the drops of win percentage in the frame `actual` reproduce those in `reference`."""
    expected_drops, actual_drops = (
        (frame["win_percent_before"] - frame["win_percent_after"]).to_numpy() for frame in (reference, actual)
    )
    known_mask = ~np.isnan(expected_drops)
    is_listed = (actual["judgement"] != "ok").to_numpy() if "judgement" in actual else True
    game_indices = reference["game"].to_numpy()
    game_count = game_indices.max() + 1
    resamples = np.random.default_rng(0).integers(game_count, size=(_RESAMPLE_COUNT, game_count))
    for threshold in JUDGEMENT_THRESHOLDS:
        expected_mask = expected_drops >= threshold
        actual_mask = (actual_drops >= threshold) & known_mask & is_listed
        counts = np.array(
            [np.bincount(game_indices, mask) for mask in (expected_mask & actual_mask, expected_mask, actual_mask)]
        )
        true_count, expected_count, actual_count = counts.sum(axis=1)
        resampled_counts = counts[:, resamples].sum(axis=2)
        low, high = np.percentile(2 * resampled_counts[0] / resampled_counts[1:].sum(axis=0), [2.5, 97.5])
        print(
            f"drop >= {threshold}: {expected_count:.0f} moves, recall {true_count / expected_count:.3f}, precision "
            f"{true_count / actual_count:.3f}, F1 {2 * true_count / (expected_count + actual_count):.3f} "
            f"[{low:.3f}, {high:.3f}]"
        )
    print(f"root mean square error of a drop: {np.sqrt(np.nanmean((actual_drops - expected_drops) ** 2)):.3f}")


def fit_scale(reference: pl.DataFrame, actual: pl.DataFrame) -> float:
    """Return the factor on the centipawns in `actual` that minimises the squared error of its win percentages."""
    cp = np.array([convert_percent_to_cp(percent) for percent in actual["win_percent_after"].fill_null(50)])
    expected = reference["win_percent_after"].to_numpy()
    factors = np.arange(0.5, 2.5, 0.01)
    errors = [np.nanmean((convert_to_win_percents(factor * cp) - expected) ** 2) for factor in factors]
    return factors[np.argmin(errors)]


def main() -> None:
    """Run the comparison that the command line describes."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", metavar="GAMES")
    parser.add_argument("--games", type=int, default=200, help="Number of latest games with evals.")
    parser.add_argument("--engine")
    parser.add_argument("--no-engine", action="store_true")
    parser.add_argument("--flat-depth", type=int)
    arguments = parser.parse_args()
    games = open_games(arguments.source)
    rows = games.table.fetch_rows(games.history["row"].tail(5 * arguments.games)).filter(HAS_EVALS)["row"]
    rows = rows.tail(arguments.games)
    config = resolve_analysis_config(0 if arguments.no_engine else None, arguments.engine)
    reference = analyse_games(games, rows, resolve_analysis_config(0, None), 0)
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["HALFMOVE_CACHE"] = cache_directory
        start_seconds = get_cpu_seconds()
        if arguments.flat_depth:
            assert config.engine_path
            plies = search_flat(reference.games, config.engine_path, arguments.flat_depth)
            scale = 1.0
        else:
            analysis = analyse_games(games, rows, config, use_evals=False)
            plies = analysis.plies
            scale = get_centipawn_scale(analysis.engine_name or "")
        cpu_seconds = get_cpu_seconds() - start_seconds
    print(f"{len(rows)} games, {len(plies):,} plies, {1000 * cpu_seconds / len(plies):.2f} ms of CPU time per ply")
    print_scores(reference.plies, plies)
    print(f"best factor on the centipawns: {scale * fit_scale(reference.plies, plies):.2f} (in use: {scale})")


if __name__ == "__main__":
    main()
