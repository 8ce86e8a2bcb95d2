"""The view of an event: leaders, a search for any entrant, probabilities, highlights and tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from halfmove.events.page_cards import build_card_search
from halfmove.events.page_tables import (
    LEADER_COUNT,
    build_crosstable_section,
    build_leaders_table,
    build_standings_section,
    build_ties_section,
    format_points,
    get_entrant_standings,
    has_forecast,
)
from halfmove.events.tournament import Event
from halfmove.live.advantages import format_advantage
from halfmove.live.game.movetext import format_numbered_move
from halfmove.render import charts
from halfmove.render.blocks import Block, Board, Boards, Chart, GameMoves, Link, Note, Section, View
from halfmove.render.charts import Field
from halfmove.render.phrases import describe_period, format_percent
from halfmove.render.result import build_view
from halfmove.render.tables import FormattedNumber, Header, Table
from halfmove.runtime.text import format_count

_FORMAT_NAMES = {"round-robin": "round robin", "swiss": "Swiss", "unknown": "event"}
_CHART_LINE_COUNT = 6
_CONTENDER_COUNT = 12
_MAX_LISTED_NAMES = 5


@build_view.register
def _build_view(event: Event) -> View:
    """Return the view of `event`."""
    standings = get_entrant_standings(event)
    notes = [Section("notes", "What is assumed", "", list(map(Note, event.notes)))] if event.notes else []
    sections = [
        *_build_forecast_section(event, standings),
        *_build_highlight_sections(event),
        *notes,
        build_standings_section(event),
    ]
    sections += build_ties_section(event) if event.format == "knockout" else build_crosstable_section(event)
    sentences = _describe_leaders(event, standings), event.caveat, _describe_unrated_leaders(event, standings)
    blocks = build_card_search(event), build_leaders_table(event)
    return View(event.name, " ".join(filter(None, sentences)), blocks, event.simulated, _describe_size(event), sections)


def _describe_size(event: Event) -> str:
    """Return the subtitle of `event`: the format, and the counts of entrants, rounds and games."""
    kind = "team " * (event.teams is not None) + _FORMAT_NAMES.get(event.format, event.format)
    entrants = format_count(len(get_entrant_standings(event)), "player" if event.teams is None else "team")
    text = f"{'An' if kind[0] in 'aeiou' else 'A'} {kind} of {entrants}"
    if event.finished and event.has_known_format:
        text += f", {format_count(event.after_round, 'round')}"
    elif event.format not in ("arena", "gauntlet"):
        has_round_count = event.has_known_format and event.format != "knockout"
        text += f", after round {event.after_round}" + f" of {event.rounds}" * has_round_count
    text += f". {describe_period(event.played)}"
    if not event.pending:
        return f"{text}."
    unit = "" if event.teams is None else f" team match{'es' * (event.pending > 1)}"
    return f"{text}, and {event.pending:,}{unit} to come."


def _join_names(names: Sequence[str], noun: str) -> str:
    """Return `names` as a phrase, or their count of `noun` if there are more than _MAX_LISTED_NAMES."""
    if len(names) > _MAX_LISTED_NAMES:
        return format_count(len(names), noun)
    separator = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, (separator.join(names[:-1]), names[-1])))


def _describe_leaders(event: Event, standings: pl.DataFrame) -> str:
    """Return the headline for the `standings` of `event`, which names a winner only if the event has one."""
    first = standings.row(0, named=True)
    is_knockout = event.format == "knockout"
    score_column = (
        "board_points" if event.tiebreaks[:1] == ["board_points"] and "points" in event.tiebreaks else "points"
    )
    unit = "point" if event.teams is None else "match point" if score_column == "points" else "board point"
    score = (
        "" if is_knockout else f" with {format_points(first[score_column])} {unit}{'s' * (first[score_column] != 1)}"
    )
    leaders = standings.filter(rank=1) if is_knockout else standings.filter(pl.col(score_column) == first[score_column])
    noun = "player" if event.teams is None else "team"
    names = _join_names(leaders["player"].to_list(), noun)
    is_sole_leader = len(leaders) == 1
    if event.winner is not None and is_sole_leader:
        return f"{event.winner} won{score}."
    if event.finished and event.has_known_format and not is_sole_leader:
        tie_sentence = f"{names} {'finished' if event.winner else 'are'} level in first place{score}."
        if event.winner is not None:
            return f"{tie_sentence} {event.winner} won the tie-break."
        first_names = standings.filter(rank=1)["player"].to_list()
        if len(first_names) == len(leaders):
            return tie_sentence
        verb = "is" if len(first_names) == 1 else "are"
        return f"{tie_sentence} {_join_names(first_names, noun)} {verb} ahead on the tie-breaks used here."
    lead_clause = f"{names} lead{'s' * is_sole_leader}{score}"
    if not has_forecast(event):
        return f"{lead_clause}." if event.after_round else "No game has a result yet."
    favourite, probability = standings.top_k(1, by="p_first").select("player", "p_first").row(0)
    forecast = f"{favourite} is the favourite, with a chance of {format_percent(probability)}."
    if is_knockout or not event.after_round:
        return forecast
    if names == favourite:
        return f"{lead_clause}, and has a chance of {format_percent(probability)} to win."
    return f"{lead_clause}. {forecast}"


def _describe_unrated_leaders(event: Event, standings: pl.DataFrame) -> str:
    """Return a sentence on the unrated leaders in `standings`, or '' if no probability of `event` depends on one."""
    if not has_forecast(event):
        return ""
    if not standings["rating"].count():
        return "The file has no ratings, so every strength is estimated from this event’s results."
    is_leader = (pl.int_range(pl.len()) < LEADER_COUNT) | (pl.col("p_first") == pl.max("p_first"))
    names = standings.filter(is_leader, pl.col("rating").is_null())["player"].to_list()
    if not names:
        return ""
    subject = f"{names[0]} has" if len(names) == 1 else f"{len(names)} of the leaders have"
    return f"{subject} no rating in the file, so their strength is estimated from this event’s results."


def _build_forecast_section(event: Event, table: pl.DataFrame) -> Iterator[Section]:
    """Yield the section on the probabilities of winning `event`, if any. `table` is the entrants' standings."""
    blocks: list[Block] = []
    if event.by_round["round"].n_unique() > 1:
        peaks = event.by_round.group_by("player").agg(pl.max("p_first"), last=pl.last("p_first"))
        peaks = peaks.sort(pl.col("p_first") + pl.col("last"), "player", descending=True).head(_CHART_LINE_COUNT)
        lines = peaks.select("player").join(event.by_round, "player", maintain_order="left_right")
        axes = Field("round", "After round", "d"), Field("p_first", "Chance to win", ".0%")
        caption = "Each point is simulated from the ratings and the results until then."
        blocks.append(
            Chart("by_round", "How the chances moved", caption, charts.build_line_plot(lines, *axes, "player", 300))
        )
    if not has_forecast(event):
        if blocks:
            name, probability = event.by_round.filter(player=table["player"][0]).select("player", "p_first").row(0)
            finding = f"Before the first round, {name} had a chance of {format_percent(probability)}."
            yield Section("chances", "The race for first", finding, blocks)
        return
    contenders = table.head(_CONTENDER_COUNT).select("player", chance=pl.col("p_places").list.head(_CONTENDER_COUNT))
    cells = contenders.explode("chance").with_columns(place=pl.int_range(1, pl.len() + 1).over("player"))
    fields = Field("place", "Place", "d"), Field("player", ""), Field("chance", "Chance", ".0%")
    plot = charts.build_heatmap(cells, *fields, height=26 * len(contenders))
    blocks.append(Chart("places", "The chance of each place", "Darker is likelier.", plot))
    header: Header = [
        "Player",
        "Opponent",
        ("Now", "", "p_first"),
        *((result_name, "", f"if_{result_name.lower()}") for result_name in ("Win", "Draw", "Loss")),
    ]
    rows = [
        (
            player,
            opponent,
            *(None if value is None else FormattedNumber(value, format_percent(value)) for value in probabilities),
        )
        for player, opponent, *probabilities in event.next_round.head(LEADER_COUNT).rows()
    ]
    if not event.next_round["opponent"].count():
        header = [header[0], *header[2:]]
        rows = [(row[0], *row[2:]) for row in rows]
    caption = "The chance of winning the event, after each result of one’s own next game. Search a name for any other."
    blocks.append(Table("next_round", "What the next round would do", header, rows, caption))
    favourites_text = "; ".join(
        f"{name} {format_percent(win_probability)}"
        for name, win_probability in event.next_round.select("player", "p_first").head(3).rows()
    )
    yield Section("chances", "Who will win?", f"In {event.runs:,} simulations of the rest: {favourites_text}.", blocks)


def _build_highlight_sections(event: Event) -> Iterator[Section]:
    """Yield a section for the upsets of `event` and one for its swings, where there are any."""

    def describe_upset(game: dict[str, Any]) -> str:
        return f"By the ratings, that win had a chance of {format_percent(game['chance'])}."

    def describe_swing(game: dict[str, Any]) -> str:
        side = "White" if game["eval_cp"] > 0 else "Black"
        advantage = format_advantage(abs(game["eval_cp"]))
        move = format_numbered_move(game["moves"][game["ply"] - 1], game["ply"], game["fen"])
        return f"After {move}, {game['eval_source']} had {side} ahead by {advantage}."

    for name, title, games, describe_game in (
        ("upsets", "Upsets", event.upsets, describe_upset),
        ("swings", "Largest swings", event.swings, describe_swing),
    ):
        rows = list(games.iter_rows(named=True))
        if rows:
            boards = [_build_board(game, describe_game(game)) for game in rows if game["moves"]]
            moveless_rows = [(_format_game_title(game), describe_game(game)) for game in rows if not game["moves"]]
            blocks: list[Block] = [Boards(boards)] if boards else []
            blocks += [Table("games", "", ["Game", ("", "", "why")], moveless_rows)] if moveless_rows else []
            blocks += [Note(event.judged_by)] * (name == "swings")
            yield Section(name, title, f"{_format_game_title(rows[0])}. {describe_game(rows[0])}", blocks)


def _format_game_title(game: dict[str, Any]) -> str:
    """Return the round, players, ratings and result of the highlight `game`."""
    white, black = (
        game[side] + f" ({game[f'{side}_rating']})" * bool(game[f"{side}_rating"]) for side in ("white", "black")
    )
    return f"Round {game['round']}: {white} {game['result'].replace('1/2', '½')} {black}"


def _build_board(game: dict[str, Any], text: str) -> Board:
    """Return a board that steps through the highlight `game`, with the caption `text`."""
    moves = GameMoves(game["fen"], game["moves"], game["ply"] or len(game["moves"]))
    link = game["url"] and Link("Open the game", game["url"])
    return Board(game["fens"][moves.ply - 1], game["result"] == "0-1", _format_game_title(game), text, link, game=moves)
