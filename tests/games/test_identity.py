import polars as pl
import pytest

import halfmove
from halfmove.formats.containers import streams
from halfmove.games.arrays import to_arrays
from halfmove.games.loading import open_games
from tests.samples import format_game, write_games

LICHESS_URL = "https://lichess.org/"


def write_games_as_white(tmp_path, *players, **common_tags):
    """Write one game a day against B1, B2 and so on for each of `players`: a name, or a name and a FIDE id."""
    games = []
    for day, player in enumerate(players, 1):
        name, fide_id = player if isinstance(player, tuple) else (player, None)
        games.append(
            format_game(White=name, WhiteFideId=fide_id, Black=f"B{day}", Date=f"2024.03.{day:02}", **common_tags)
        )
    return write_games(tmp_path / "games.pgn", *games)


def list_opponents(games, player, **options):
    return halfmove.history(games, player=player, **options)["black"].to_list()


@pytest.mark.parametrize(
    "names",
    [
        ("Player, A", "Player A", "PLAYER,A.", "Pláyer, Á", "player-a"),
        ("PlayerA", "playera"),
        ("O'Player, Łø", "OPlayer Lo", "O’PLAYER, LO"),
        ("Игрок, Ё", "ИГРОК Е"),
        ("Παίκτης", "ΠΑΙΚΤΗΣ"),
    ],
)
def test_history_merges_variants_of_one_name(tmp_path, names):
    path = write_games_as_white(tmp_path, *names, names[0])
    assert halfmove.history(path)["white"].unique().to_list() == [names[0]]
    assert all(len(list_opponents(path, name)) == len(names) + 1 for name in names)
    assert halfmove.info(path).most_active[names[0]] == len(names) + 1
    assert halfmove.load(path).collect()["white"].to_list() == [*names, names[0]]


def test_history_keeps_different_names_distinct(tmp_path):
    names = [
        "Ab, Cd",
        "Abc, D",
        "Engine 1.7",
        "Engine 17",
        "棋士甲",
        "棋士乙",
        "Игрок Й",
        "Игрок И",
        "は",
        "ば",
        "कि",
        "का",
    ]
    assert halfmove.history(write_games_as_white(tmp_path, *names))["white"].to_list() == names


@pytest.mark.parametrize("site", [LICHESS_URL, "Chess.com"])
def test_history_distinguishes_online_accounts_by_punctuation(tmp_path, site):
    path = write_games_as_white(tmp_path, "a_b", "a-b", "ab", "A_B", Site=site)
    assert [list_opponents(path, name) for name in ("a_b", "A-B", "ab")] == [["B1", "B4"], ["B2"], ["B3"]]


def test_fide_id_merges_name_variants_and_separates_namesakes(tmp_path):
    path = write_games_as_white(
        tmp_path, ("Player, Aa", "11"), ("Player,A", "011"), ("Player,A", "22"), "PLAYER AA", ("Player,A", "0")
    )
    assert list_opponents(path, "player aa") == list_opponents(path, "11") == ["B1", "B2", "B4"]
    display_names = halfmove.history(path)["white"].to_list()
    assert (display_names[2], display_names[4]) == ("Player,A (FIDE 22)", "Player,A (no FIDE id)")
    assert (list_opponents(path, display_names[2]), list_opponents(path, display_names[4])) == (["B3"], ["B5"])
    with pytest.raises(halfmove.HalfmoveError, match=r"3 players are called 'Player,A'.*FIDE 22"):
        halfmove.load(path, player="Player,A")
    with pytest.raises(halfmove.HalfmoveError, match="different FIDE ids"):
        halfmove.info(path, same_person=["11", "22"])


def test_ingest_selects_name_variant_that_precedes_requested_name(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 5_000)
    other_games = [format_game(White=f"p{number}") for number in range(200)]
    first = format_game(White="Player,A", WhiteFideId="11")
    last = format_game(White="Player, Aa", WhiteFideId="11")
    path = write_games(tmp_path / "games.pgn", format_game(White="player a"), *other_games, first, *other_games, last)
    assert halfmove.ingest(path, tmp_path / "store", player="Player, Aa").games == 3


def test_sample_players_selects_all_name_variants_or_none(tmp_path):
    names = [template.format(number) for number in range(40) for template in ("Player, A{}", "PLAYER A{}")]
    path = write_games(tmp_path / "games.pgn", *(format_game(White=name, Black="?") for name in names))
    counts = halfmove.history(path, sample_players=0.5)["white"].unique_counts()
    assert 10 < len(counts) < 30 and set(counts) == {2}
    assert halfmove.ingest(path, tmp_path / "store", sample_players=0.5).games == counts.sum()


def test_info_excludes_byes_and_treats_placeholders_as_unnamed(tmp_path):
    path = write_games(
        tmp_path / "games.pgn",
        format_game(Black="B1"),
        format_game("1-0", Black="BYE"),
        format_game("0-1", White="-bye-", Black="a", Result="0-1"),
        format_game("1-0", Black="B2", Termination="unplayed"),
        format_game("+/-", Black="B3", Result="+/-"),
        format_game(Black="??"),
        format_game("1. d4 d5 1-0", Black="N.N."),
        format_game(Black="Bye", BlackElo="1500", Site=LICHESS_URL),
    )
    assert list_opponents(path, "a") == ["B1", None, None, "Bye"]
    summary = halfmove.info(path)
    assert (summary.games, summary.unplayed, summary.results) == (4, 4, {"1-0": 4})
    assert summary.most_active == {"a": 4, "B1": 1, "Bye": 1}
    assert len(halfmove.load(path).collect()) == 8


def test_same_person_keeps_rating_per_account(tmp_path):
    def make_online_game(number, name, rating):
        tags = {"Site": "Chess.com", "Date": "2023.01.03", "TimeControl": "180", "Round": number}
        return format_game(White=name, WhiteElo=rating, Black=f"B{number}", BlackElo=rating, **tags)

    path = write_games(
        tmp_path / "games.pgn",
        make_online_game(1, "old", 2008),
        make_online_game(2, "new", 808),
        make_online_game(3, "new", 816),
    )
    options = {"same_person": [["NEW", "old"]]}
    assert list_opponents(path, "old") == ["B1"]
    assert halfmove.history(path, player="old", **options).select("white", "white_rating").rows() == [
        ("new", 2000),
        ("new", 800),
        ("new", 808),
    ]
    games = open_games(path, **options)
    old_account, new_account, repeated_account = to_arrays(games.history).players[:, 0]
    assert old_account != new_account == repeated_account
    assert games.identities.get_account_names(new_account) == {
        old_account: "old (chess.com)",
        new_account: "new (chess.com)",
    }
    assert halfmove.ingest(path, tmp_path / "store", player="old", **options).games == 3


def test_history_gives_one_player_an_account_per_site(tmp_path):
    history = open_games(
        write_games(tmp_path / "games.pgn", format_game(Site=LICHESS_URL), format_game("1. d4 1-0", Site="Chess.com"))
    ).history
    assert history["white"].n_unique() == 1
    assert len(set(to_arrays(history).players.ravel())) == 4


def test_info_command_accepts_same_person(tmp_path, run):
    path = write_games_as_white(tmp_path, "Player, A", "Other, A", "Third, A")
    stdout = run("info", path, "--same-person", "Other, A=Player A", "--same-person", "other a=third a").stdout
    assert "Other, A 3" in " ".join(stdout.split())
    with pytest.raises(halfmove.HalfmoveError, match="Did you mean Other, A"):
        halfmove.info(path, same_person=["Othr, A", "Player, A"])


def test_history_accepts_games_without_names():
    games = pl.DataFrame({"white": [None], "black": [None], "result": ["1-0"]})
    assert halfmove.history(games)["white"].to_list() == [None]
    assert (halfmove.info(games).players, len(halfmove.history(games.clear()))) == (0, 0)


def test_find_known_player_prefers_fide_id_to_name(tmp_path):
    identities = open_games(
        write_games_as_white(tmp_path, ("Player,A", "11"), ("Player, Aa", "22"), "Other, A")
    ).identities
    queries = [("Player, Aa", "11"), ("Player, Aa", "33"), ("Other A", "44"), ("player aa", None)]
    player_ids = [identities.find_known_player(*query) for query in queries]
    assert [player_id and identities.names[player_id] for player_id in player_ids] == [
        "Player,A",
        None,
        "Other, A",
        "Player, Aa",
    ]
