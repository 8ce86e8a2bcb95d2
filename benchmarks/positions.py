"""Search and the positions frame on a store, beside python-chess and pgn-extract on some of the same games as PGN.

    python benchmarks/positions.py [GAMES]

By default on 400,000 simulated games. Run nothing else meanwhile.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import chess.pgn
import dumps
import polars as pl
import timing

import halfmove

PYTHON_CHESS_GAMES = 400
PGN_EXTRACT_GAMES = 20_000


def main(scratch_directory: Path) -> None:
    """Time each search and its peers, with temporary files in `scratch_directory`, and print one table."""
    store = halfmove.ingest(
        sys.argv[1:] or dumps.create_full_dump(timing.DEFAULT_DIRECTORY, 400_000), scratch_directory / "store"
    ).store
    games = halfmove.load(store)
    sample = scratch_directory / "sample.pgn"
    plies = games.select(pl.col("plies").cast(pl.Int64)).collect()["plies"]
    halfmove.export(games.head(PGN_EXTRACT_GAMES).drop("origin"), sample)

    def replay_games() -> None:
        with sample.open(encoding="utf-8") as stream:
            for _ in range(PYTHON_CHESS_GAMES):
                game = chess.pgn.read_game(stream)
                board = game.board()
                for move in game.mainline_moves():
                    board.push(move)

    rates = {
        "python-chess, only replaying": plies.head(PYTHON_CHESS_GAMES).sum() / timing.measure_seconds(replay_games, 2)
    }
    program = shutil.which("pgn-extract") or shutil.which("pgn-extract", path="/usr/games")
    if program:
        (scratch_directory / "material").write_text("rp r\n", encoding="ascii")
        cost = timing.measure_process(
            program, "--quiet", f"-z{scratch_directory / 'material'}", "-o", scratch_directory / "found.pgn", sample
        )
        rates["pgn-extract, by material"] = plies.head(PGN_EXTRACT_GAMES).sum() / cost.seconds
    rows = halfmove.positions(store)
    has_bishop_pair = pl.col("white_bishops").bitwise_count_ones() == 2
    jobs = {
        "`find --material KRPvKR`": lambda: halfmove.find(store, material="KRPvKR"),
        '`find --pieces "Ng5 kg8"`': lambda: halfmove.find(store, pieces="Ng5 kg8"),
        "`find --fen`": lambda: halfmove.find(store, fen="rnbqk2r/pppp1ppp/4pn2/8/1bPP4/2N5/PP2PPPP/R1BQKBNR w KQkq -"),
        "A filter on a bitboard": lambda: rows.filter(has_bishop_pair).select(pl.len()).collect(engine="streaming"),
        "Every FEN": lambda: rows.select(pl.col("fen").str.len_bytes().max()).collect(engine="streaming"),
    }
    rates |= {name: plies.sum() / timing.measure_seconds(job, 3) for name, job in jobs.items()}
    baseline_rate = next(iter(rates.values()))
    table = ([name, f"{rate / 1e6:.3g}", f"{rate / baseline_rate:,.0f}"] for name, rate in rates.items())
    timing.print_table([f"{len(plies):,} games", "Million plies a second", "Times python-chess"], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
