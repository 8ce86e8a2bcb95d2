"""One player's games from their own viewpoint, with what was known when each began."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from halfmove.analysis import AnalysisConfig
from halfmove.formats.schema import POINTS, SIDES
from halfmove.games.collection import Games
from halfmove.games.links import build_game_url
from halfmove.games.sessions import scan_sessions
from halfmove.live.model import Model, build_pre_game_table, load_model
from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY
from halfmove.odds.runs.null_model import NullModel, build_schedules, compute_schedule_probabilities
from halfmove.personal.evaluated_games import EvaluatedGames, fetch_games
from halfmove.personal.expectation import build_baseline_curve, fit_player_curve
from halfmove.personal.finding import MIN_GAMES
from halfmove.rating.deviations import recover_deviations
from halfmove.rating.glicko import PROVISIONAL_DEVIATION
from halfmove.runtime.errors import TooFewGamesError

MAX_EVALUATED_GAMES = 1_200  # the number of latest games in which every move is evaluated
_SIDE_COLUMNS = ("is_white", "opponent", "account", "score", "rating", "after", "opponent_rating", "provisional")


@dataclass(frozen=True)
class PlayerRecord:
    """The games of the player whose id in `games` is `player`, with lazily derived tables."""

    games: Games
    player: int

    @property
    def name(self) -> str:
        """The player's name."""
        return str(self.games.players[self.player])

    @cached_property
    def played_games(self) -> pl.DataFrame:
        """The history's columns for each of the player's games, selected or not, in time order.

        It adds index (the row in the history) and, from the player's viewpoint, _SIDE_COLUMNS, rating_after, in_a_row
        (the position in the session from 1, or null if the order is unknown) and last_score (of the session's previous
        game).
        """
        history = self.games.history
        sides = scan_sessions(history, "order", *_SIDE_COLUMNS, players=[self.player], across_speeds=True).collect()
        sides = sides.unique("order", keep="first", maintain_order=True)  # a player may face their own other account
        player_games = history[sides["order"]].hstack(sides.rename({"order": "index"}))
        has_known_order = (pl.col("timed") | pl.col("round").is_not_null()) & pl.col("speed").ne_missing(
            "correspondence"
        )
        return player_games.with_columns(
            index=pl.col("index").cast(pl.Int64),
            rating_after=pl.coalesce("after", "rating"),
            provisional=_is_provisional(player_games),
            in_a_row=pl.when(has_known_order).then("in_a_row"),
            last_score=pl.when(has_known_order).then(pl.col("score").shift().over("session")),
        )

    @cached_property
    def selected_games(self) -> pl.DataFrame:
        """The selected rows of `played_games`."""
        return self.played_games.filter("selected")

    @cached_property
    def schedule(self) -> pl.DataFrame:
        """The schedule of the selected, rated games in which the player's rating was not provisional."""
        is_eligible = pl.col("selected") & pl.col("rated").fill_null(True) & ~pl.col("provisional")
        return build_schedules(self.played_games.with_columns(selected=is_eligible), pl.Series([self.player]))

    @cached_property
    def gap_fraction(self) -> float:
        """The fraction of Lichess games whose rating differs from that after the previous game at the same speed."""
        games = self.played_games.filter(pl.col("rated").fill_null(True), ~pl.col("chess960"), scale="lichess")
        return games.select((pl.col("rating") != pl.col("after").shift()).over("account", "speed").mean()).item() or 0.0

    @cached_property
    def baseline_curve(self) -> NullModel:
        """The default curve for the player's rating scale, speed and level."""
        return build_baseline_curve(self.schedule, self.selected_games["scale"].mode().sort()[0])

    @cached_property
    def fitted_curve(self) -> NullModel:
        """The curve fitted to `schedule`. It raises TooFewGamesError with fewer than MIN_GAMES games."""
        if len(self.schedule) < MIN_GAMES:
            raise TooFewGamesError(
                f"it takes {MIN_GAMES} rated games with a result, both ratings and a rating past its provisional "
                f"stage, and there are {len(self.schedule)}"
            )
        return fit_player_curve(self.schedule, self.baseline_curve)

    @cached_property
    def rated_games(self) -> pl.DataFrame:
        """The rows of `played_games` in `schedule`, with day, gap, expected (score) and that score's variance."""
        probabilities = compute_schedule_probabilities(self.schedule, self.fitted_curve)
        schedule = self.schedule
        return self.played_games[schedule["order"]].with_columns(
            schedule["day"],
            gap=pl.col("rating").cast(pl.Int32) - pl.col("opponent_rating"),
            expected=probabilities @ POINTS,
            variance=probabilities @ POINTS**2 - (probabilities @ POINTS) ** 2,
        )

    @cached_property
    def live_inputs(self) -> tuple[Model, pl.DataFrame]:
        """The shipped live model, and its pre-game table for the latest games with moves, with the player's side."""
        games = self.selected_games.filter(pl.col("plies") > 0, pl.col("score").is_not_null()).tail(MAX_EVALUATED_GAMES)
        if len(games) < MIN_GAMES:
            raise TooFewGamesError(f"it takes {MIN_GAMES} games with moves and a result, and there are {len(games)}")
        model = load_model(SHIPPED_MODELS_DIRECTORY / "live")
        pre_game_rows = build_pre_game_table(self.games, model.forecast_model, games["index"].to_numpy())
        return model, pre_game_rows.hstack(games.select("is_white", "score", "opponent"))

    def fetch_latest_games(self, config: AnalysisConfig, max_games: int = MAX_EVALUATED_GAMES) -> pl.DataFrame:
        """Fetch the latest `max_games` games with moves, or more if `config` has more for its engine."""
        games = self.selected_games.filter(pl.col("plies") > 0, ~pl.col("chess960"))
        return fetch_games(self.games, games.tail(max(max_games, config.engine_game_count or 0)))

    def mark_player_moves(self, evaluated: EvaluatedGames) -> pl.DataFrame:
        """Return `evaluated.moves` with the column own, which is true for the player's moves."""
        moves = evaluated.moves.join(self.played_games.select("row", "is_white"), on="row", maintain_order="left")
        return moves.with_columns(own=pl.col("is_white") == (pl.col("colour") == 0))

    def add_game_details(self, moves: pl.DataFrame) -> pl.DataFrame:
        """Return `moves`, which has the column row, with the details of each game that `list_games` gives."""
        return moves.drop("colour").join(self._game_details, on="row", maintain_order="left")

    def list_games(self, members: pl.DataFrame) -> pl.DataFrame:
        """Return the table `Finding.games` for `members`, a frame with group and row."""
        listed_games = members.select("group", "row").with_row_index("place").join(self._game_details, on="row")
        sort_keys = pl.col("place").min().over("group"), -pl.col("index")
        return listed_games.sort(sort_keys).drop("row", "index", "place")

    @cached_property
    def _game_details(self) -> pl.DataFrame:
        """The date, colour, opponent, result, event and URL of each selected game, with its row and index."""
        player_games = self.selected_games
        is_white = pl.col("is_white")
        metadata = self.games.table.fetch_rows(player_games["row"], ("event", "site", "game_id", *SIDES))
        return metadata.hstack(player_games.select("index", "date", "is_white", "score", "opponent_rating")).select(
            pl.col("row", "index", "date"),
            colour=pl.when(is_white).then(pl.lit("white")).otherwise(pl.lit("black")),
            opponent=pl.when(is_white).then("black").otherwise("white"),
            opponent_rating="opponent_rating",
            result=pl.col("score").replace_strict({1.0: "win", 0.5: "draw", 0.0: "loss"}, default=None),
            event="event",
            url=build_game_url(),
        )


def filter_main_account(games: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `games` of the account with most games, since ratings are comparable only within one."""
    return games.filter(pl.col("account") == pl.col("account").mode().min())


def find_main_speed(games: pl.DataFrame) -> str | None:
    """Return the most common speed in `games`, or None if no speed is known."""
    return next(iter(games["speed"].drop_nulls().mode().sort()), None)


def _is_provisional(player_games: pl.DataFrame) -> pl.Series:
    """Return whether the rating in each of `player_games` was provisional, so possibly hundreds of points wrong."""
    deviations = recover_deviations(player_games)
    side_indices = (np.arange(len(player_games)), (~player_games["is_white"]).to_numpy().astype(int))
    pre_game_deviations = np.where(
        np.isnan(deviations.before[side_indices]),
        deviations.from_own_game[side_indices],
        deviations.before[side_indices],
    )
    return player_games["provisional"] | (player_games["scale"] == "lichess") & pl.Series(
        pre_game_deviations > PROVISIONAL_DEVIATION
    )
