import json

import pytest

import halfmove
from halfmove.personal.owner import open_record
from halfmove.personal.rejected_games import count_rejected_games
from tests.samples import format_game, write_games

LEGAL = "e4 e5 Nf3"
ILLEGAL = "e4 e5 Ke3"
GAMES = [
    ("alder", "birch", LEGAL),
    ("birch", "cedar", LEGAL),
    ("alder", "cedar", ILLEGAL),
    ("cedar", "Alder", ILLEGAL),
    ("alderman", "cedar", ILLEGAL),
    ("cedar", "old_alder", ILLEGAL),
]


def format_pgn(white, black, moves):
    return format_game(f"{moves} 1-0", White=white, Black=black, Annotator="alder")


def format_csv(white, black, moves):
    return f"{white},{black},1-0,{moves}\n"


def format_lichess_json(white, black, moves):
    players = {"white": {"user": {"name": white}}, "black": {"user": {"name": black}}}
    record = {"id": white + black, "variant": "standard", "status": "resign", "winner": "white", "createdAt": 10**12}
    return json.dumps(record | {"players": players, "moves": moves}) + "\n"


@pytest.mark.parametrize(
    ("file_name", "header", "format_game"),
    [
        ("games.pgn", "", format_pgn),
        ("games.csv", "white,black,result,moves\n", format_csv),
        ("games.ndjson", "", format_lichess_json),
    ],
)
def test_count_rejected_games_counts_only_games_that_name_the_player(tmp_path, file_name, header, format_game):
    path = write_games(tmp_path / file_name, header, *(format_game(*fields) for fields in GAMES))
    store = tmp_path / "club [2024]"
    halfmove.ingest(path, store)
    counts = {name: count_rejected_games(open_record(name, store)).total() for name in ("alder", "birch", "cedar")}
    assert counts == {"alder": 2, "birch": 0, "cedar": 4}


def test_player_page_omits_rejected_games_of_other_players(tmp_path):
    path = write_games(tmp_path / "games.pgn", *(format_pgn(*fields) for fields in GAMES))
    assert halfmove.player("birch", path, tmp_path / "birch.html", analyse=0).left_out == {}
    assert sum(halfmove.player("alder", path, tmp_path / "alder.html", analyse=0).left_out.values()) == 2
