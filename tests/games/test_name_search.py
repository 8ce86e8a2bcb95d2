import pytest

import halfmove
from halfmove.games.loading import open_games
from tests.samples import format_game, write_games

NAMES = ["Alder,M", "Alder,H", "Maria,Z", "Birch, Benjamin", "Li,Na", "Cédar, Cy", "Knight_Owl99", "RowanOak"]


@pytest.fixture(scope="module")
def games_path(tmp_path_factory):
    return write_games(
        tmp_path_factory.mktemp("names") / "games.pgn", *(format_game(White=name, Black="?") for name in NAMES)
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Maria Alder", "Alder,M"),
        ("Alder, Maria", "Alder,M"),
        ("Maria Aldder", "Alder,M"),
        ("alder", "Alder,H or Alder,M"),
        ("Birch,B", "Birch, Benjamin"),
        ("Benjamin Birch", "Birch, Benjamin"),
        ("Na Li", "Li,Na"),
        ("Cy Cedar", "Cédar, Cy"),
        ("knightowl", "Knight_Owl99"),
        ("Rowan Oak", "RowanOak"),
        ("Quentin Zed", None),
        ("", None),
        ("(.*", None),
    ],
)
def test_describe_unknown_name_suggests_most_similar_names(games_path, query, expected):
    message = open_games(games_path).identities.describe_unknown_name(query, "games.pgn")
    assert message.endswith(f"Did you mean {expected}?" if expected else "lists the most active.")


def test_selection_suggests_a_name_for_files_frames_and_partial_matches(games_path, caplog):
    for source in games_path, halfmove.load(games_path):
        with pytest.raises(halfmove.HalfmoveError, match=r"Did you mean Alder,M\?"):
            halfmove.info(source, player="Maria Alder")
    assert halfmove.info(games_path, player=["Maria Alder", "Li,Na"]).games == 1
    assert "Did you mean Alder,M?" in caplog.text
