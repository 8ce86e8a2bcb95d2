"""A card for each team and player of an event: rank, tie-breaks, games, rating change and chances."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import polars as pl

from halfmove.events.page_tables import format_points, format_ranks, format_result, get_tiebreak_formats, has_forecast
from halfmove.events.pairings import FORFEIT, PLAYED
from halfmove.events.tournament import Event
from halfmove.render.cards import Card, CardSearch, CardTable
from halfmove.render.phrases import format_number, format_percent
from halfmove.runtime.text import format_count

_TOP_RANK_COUNTS = (3, 10)
_MIN_LISTED_PROBABILITY = 0.005


def build_card_search(event: Event) -> CardSearch:
    """Return the cards of any teams of `event` and then of its players, each in the order of their standings."""
    if event.teams is None:
        return CardSearch("Find a player", list(_build_cards(event, event.standings, event.crosstable, 0)))
    squads = defaultdict(list)
    for index, row in enumerate(event.standings.iter_rows(named=True), len(event.teams)):
        squads[row["team"]].append((index, str(row["rating"] or ""), f"{format_points(row['points'])}/{row['games']}"))
    team_cards = [
        card._replace(tables=[*card.tables, CardTable("Players", ("Name", "Rating", "Score"), squads[card.name])])
        for card in _build_cards(event, event.teams, event.crosstable, 0)
    ]
    team_rows = {
        card.name: (index, dict(card.figures)["Rank"], dict(card.figures).get("Chance to win", ""))
        for index, card in enumerate(team_cards)
    }
    header = ("Name", "Rank", "Chance to win" if has_forecast(event) else "")
    player_cards = list(_build_cards(event, event.standings, event.player_games, len(team_cards)))
    for index, (card, team) in enumerate(zip(player_cards, event.standings["team"], strict=True)):
        if team in team_rows:
            player_cards[index] = card._replace(tables=[*card.tables, CardTable("Team", header, [team_rows[team]])])
    return CardSearch("Find a team or a player", team_cards + player_cards)


def _build_cards(event: Event, standings: pl.DataFrame, games: pl.DataFrame, first_index: int) -> Iterator[Card]:
    """Yield a card for each row of `standings` in `event`, with its `games`, numbered from `first_index`."""
    is_team = standings is event.teams
    is_entrant = is_team or event.teams is None
    indices = {name: index for index, name in enumerate(standings["player"], first_index)}
    ratings = {name: str(rating or "") for name, rating in standings.select("player", "rating").rows()}
    game_rows = defaultdict(list)
    rated_counts = Counter[str]()
    for game in games.iter_rows(named=True):
        opponent = game["opponent"]
        rated_counts[game["player"]] += game["kind"] == PLAYED and bool(ratings.get(opponent))
        round_text = f"{game['round']} {(game['colour'] or '').title()}".strip()
        opponent_cells = indices.get(opponent, ""), ratings.get(opponent, "")
        game_rows[game["player"]].append((round_text, *opponent_cells, _describe_result(game, is_team)))
    next_rounds = {row["player"]: row for row in event.next_round.iter_rows(named=True)}
    for row, rank in zip(standings.iter_rows(named=True), format_ranks(standings), strict=True):
        name = row["player"]
        header = ("Round", "Opponent", "Rating", "Result")
        tables = [CardTable("Matches" if is_team else "Games", header, game_rows[name])] if game_rows[name] else []
        figures = [("Rank" if is_entrant else "Rank by points", rank)]
        figures.append(("Match points" if is_team else "Points", format_points(row["points"])))
        if is_entrant and has_forecast(event):
            figures += _format_rank_probabilities(row, len(standings))
            tables += _build_next_round_table(next_rounds.get(name))
        # An opponent without a rating in the file may have one, so the label gives the games that count.
        rated_count = rated_counts[name]
        basis = "" if rated_count == row["games"] else f" ({format_count(rated_count, 'rated game')})"
        formats = {"rating_change": (f"Rating change{basis}", "+.1f"), "performance": (f"Performance{basis}", "d")}
        formats |= {"board_points": ("Board points", "g")} if is_team else {}
        formats |= get_tiebreak_formats(event) if is_entrant else {}
        figures += [
            (title, format_number(row[column], spec))
            for column, (title, spec) in formats.items()
            if row.get(column) is not None
        ]
        rating = f"Rating {row['rating']}" if row["rating"] else "No rating in the file"
        detail = " · ".join(filter(None, ("Team" if is_team else row["title"], row.get("team"), rating)))
        yield Card(name, detail, " ".join(filter(None, (row.get("team"), row.get("fide_id")))), figures, tables)


def _describe_result(game: dict[str, Any], is_team: bool) -> str:
    """Return the result of `game`, a row of `Event.crosstable`, with both sides' board points if `is_team`."""
    if game["kind"] == FORFEIT:
        return f"forfeit {'win' if game['score'] else 'loss'}"
    if game["kind"] == PLAYED and is_team:
        return f"{format_points(game['score'])}–{format_points(game['opponent_score'])}"
    return format_result(game).replace("–", "not paired")


def _format_rank_probabilities(row: dict[str, Any], entrant_count: int) -> list[tuple[str, str]]:
    """Return the (label, value) figures for the simulated rank of a standings `row` among `entrant_count`."""
    figures = [("Chance to win", format_percent(row["p_first"]))]
    for count in _TOP_RANK_COUNTS:
        if count < entrant_count:
            figures.append((f"Chance of top {count}", format_percent(min(1, sum(row["p_places"][:count])))))
    cumulative = pl.Series(row["p_places"]).cum_sum()
    best, worst = (cumulative.search_sorted(quantile) + 1 for quantile in (0.1, 0.9))
    if best <= len(cumulative):
        upper = f"{worst}" if worst <= len(cumulative) else f"over {len(cumulative)}"
        figures.append(("Likely final rank (80%)", str(best) if best == worst else f"{best} to {upper}"))
    else:
        figures.append(("Likely final rank (80%)", f"over {len(cumulative)}"))
    return figures


def _build_next_round_table(row: dict[str, Any] | None) -> list[CardTable]:
    """Return a table for a `row` of `Event.next_round`, or no table if the entrant has no visible chance."""
    probabilities = [row[f"if_{result}"] for result in ("win", "draw", "loss")] if row else []
    if row is None or max(filter(None, probabilities), default=0) < _MIN_LISTED_PROBABILITY:
        return []
    opponent = f", against {row['opponent']}" if row["opponent"] else ""
    cells = ["" if probability is None else format_percent(probability) for probability in probabilities]
    return [CardTable(f"Chance to win after the next round{opponent}", ("Win", "Draw", "Loss"), [cells])]
