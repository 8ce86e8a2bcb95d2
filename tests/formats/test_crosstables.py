"""Chess-Results crosstables and pairing lists, as CSV and as .xlsx."""

import datetime
import io
from itertools import combinations

import pytest
import xlsxwriter

import halfmove
from halfmove.formats.reports.crosstable_cells import get_berger_pairing
from halfmove.runtime.errors import HalfmoveError
from tests.formats.test_containers import create_zip
from tests.formats.test_trf_records import read_tags, sum_points
from tests.samples import read_sample

TITLES = (
    "From the Tournament-Database of Chess-Results https://chess-results.com\nHarbour Open \nLast update 01.02.2025\n"
)
FOOTER = "\nYou find all details to this tournament under  https://chess-results.com/tnr1.aspx?lan=1\n"
SWISS = f"""{TITLES}Final Ranking crosstable after 2 Rounds
Rk.,,Name,Rtg,FED,1.Rd,2.Rd,Pts. ,TB1
1,WFM,Ash Ada ,2100,NOR,  4w1,  2b½,1.5,2
,,Beech Bo ,1900,NOR,-1,  1w½,1.5,2
3,,Cork Cy ,0,SWE,-½,  4b+,1.5,1
4,,Dale Di ,1700,SWE,  1b0,  3w-,0,3

Annotation:
Tie Break1: Direct Encounter (The results of the players in the same point group)
"Tie Break2: Buchholz Tie-Break Variable (2023) (Gamepoints, Cut1)"
Tie Break3: Sonneborn-Berger-Tie-Break variable
{FOOTER}"""
GRID = f"""{TITLES}Final Ranking crosstable after 3 Rounds
Rk.,,Name,Rtg,FED,1,2,3,4,Pts. ,TB1
1,GM,Ash Ada,2500,NOR,*,½,1,+,2.5,2
2,,Beech Bo,1900,NOR,½,*,½,1,2,2
3,,Cork Cy,1800,SWE,0,½,*,1,1.5,1
4,,Dale Di,1700,SWE,-,0,0,*,0,0
{FOOTER}"""
PAIRINGS = f"""{TITLES}Round 1 on 2025/01/30 at 10:00
Bo.,No.,,White,Rtg,Pts. ,Result,Pts. ,,Black,Rtg,No.
1,1,WFM,Ash Ada ,2100,0,½ - 0,0,,Dale Di ,1700,4
2,2,,Beech Bo ,1900,0,1,,,bye,,
3,3,,Cork Cy ,0,0,,,,not paired,,
{FOOTER}"""


def create_workbook(*sheets):
    output = io.BytesIO()
    options = {"strings_to_numbers": True, "strings_to_urls": False, "default_date_format": "dd/mm/yy"}
    with xlsxwriter.Workbook(output, options) as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return output.getvalue()


def test_swiss_crosstable_has_games_byes_and_forfeits():
    games, _ = read_sample(SWISS)
    assert games.select("round", "white", "black", "result", "termination").rows() == [
        ("1", "Ash Ada", "Dale Di", "1-0", None),
        ("1", "Beech Bo", None, None, "unplayed"),
        ("1", "Cork Cy", None, "1/2-1/2", "unplayed"),
        ("2", "Beech Bo", "Ash Ada", "1/2-1/2", None),
        ("2", "Dale Di", "Cork Cy", None, "unplayed"),
    ]
    assert games.select("event", "white_title", "white_elo").row(0) == ("Harbour Open", "WFM", 2100)
    assert sum_points(SWISS) == [1.5, 1.5, 1.5, 0]
    row = read_tags(SWISS)[0]
    assert [row[tag] for tag in ("EventType", "EventRounds", "EventTiebreaks")] == ["swiss", "2", "DE,BH/C1,SB"]


def test_crosstable_reader_ignores_extra_title_rows():
    text = "# Downloaded today\nClub archive\n" + SWISS.replace("Rk.,", "Sorted by points\nRk.,")
    assert read_tags(text) == read_tags(SWISS)


def test_interim_crosstable_has_pending_games_and_is_not_finished():
    text = "Ranking crosstable after Round 1\nRk.;Name;1.Rd;2.Rd;Pkt.\n1;Ash;2w½;2s;0,5\n2;Beech;1s½;1w;0,5\n"
    finished_game, pending_game = read_tags(text)
    assert (finished_game["EventFinished"], finished_game.get("EventRounds"), finished_game["WhiteScore"]) == (
        "false",
        None,
        "0.5",
    )
    assert (pending_game["White"], pending_game.get("WhiteScore")) == ("Beech", None)


def test_crosstable_reader_accepts_starting_numbers_as_opponents():
    text = "Rk.,SNo,Name,1.Rd,Pts.\n1,3,Ash,1w1,1\n2,2,Beech,-1,1\n3,1,Cork,3b0,0\n"
    game = read_tags(text)[0]
    assert (game["White"], game["Black"], game["WhiteStartNumber"]) == ("Ash", "Cork", "3")


def test_grid_gives_each_pair_one_game():
    rows = read_tags(GRID)
    assert (len(rows), sum_points(GRID)) == (6, [2.5, 2, 1.5, 0])
    assert {(row["EventType"], row["EventRounds"], row["EventColours"]) for row in rows} == {
        ("round-robin", "3", "assumed")
    }


@pytest.mark.parametrize(
    "text",
    [
        "No.,Name,1,2,Pts.\n1,Ash,*,1 ½,1.5\n2,Beech,0 ½,*,0.5",
        "No.,Name,1,,2,,Pts.\n1,Ash,*,*,1,½,1½\n2,Beech,0,½,*,*,½",
    ],
)
def test_crosstable_reader_reads_double_round_robin_grid(text):
    assert read_sample(text)[0].select("white", "result").rows() == [("Ash", "1-0"), ("Beech", "1/2-1/2")]
    assert read_tags(text)[0]["EventType"] == "double round-robin"


def test_berger_pairings_match_the_table_for_six_players():
    rounds = [set() for _ in range(5)]
    for low, high in combinations(range(1, 7), 2):
        round_number, has_white = get_berger_pairing(low, high, 6)
        rounds[round_number - 1].add(f"{low}{high}" if has_white else f"{high}{low}")
    assert rounds == [set(row.split()) for row in ("16 25 34", "64 53 12", "26 31 45", "65 14 23", "36 42 51")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SWISS.replace("3w-,0,", "3w-,1,"), "line 9: the results of Dale Di sum to 0"),
        (SWISS.replace("4w1", "4x1"), "line 6: Ash Ada has '4x1'"),
        (SWISS.replace("4,,Dale Di ,1700,SWE,  1b0,  3w-,0,3", ""), "Ash Ada plays no. 4 in round 1"),
        (GRID.replace("4,,Dale Di,1700,SWE,-,0,0,*,0,0", ""), "3 players, but columns for 4"),
        (GRID.replace("Name", "Team"), "crosstable of teams"),
        ("Rk.,Name,1.Rd,Pts.\n1,,2w1,1\n2,,1b0,0\n", "without players' names"),
    ],
    ids=["points", "cell", "missing row", "missing grid row", "teams", "no names"],
)
def test_crosstable_reader_rejects_inconsistent_table(text, message):
    with pytest.raises(HalfmoveError, match=message):
        read_sample(text)


def test_detect_reader_distinguishes_game_table_from_crosstable():
    assert read_sample("Round,Board,White,Black,Result\n1,2,Player,Bo,1-0\n")[0]["white"].to_list() == ["Player"]


def test_pairing_list_has_titles_partial_scores_and_no_footer():
    games, rejected = read_sample(PAIRINGS)
    assert rejected.is_empty()
    assert games.select("white_title", "result").rows() == [("WFM", None), (None, "1-0"), (None, "0-1")]
    assert [read_tags(PAIRINGS)[0][tag] for tag in ("WhiteScore", "BlackScore")] == ["0.5", "0"]


@pytest.mark.parametrize(
    "text", [SWISS.replace(", Cut1", " Cut1").replace('"', ""), GRID, PAIRINGS], ids=["swiss", "grid", "pairings"]
)
def test_workbook_equals_its_csv(text):
    workbook = create_workbook([line.split(",") for line in text.splitlines()])
    assert read_sample(workbook)[0].to_dicts() == read_sample(text)[0].to_dicts()


def test_read_sheets_reads_every_game_sheet_with_typed_cells():
    day = datetime.date(2025, 3, 4)
    header = ["Date", "White", "Black", "White Elo", "Result"]
    workbook = create_workbook(
        [["Notes"]], [header, [day, "Ash", "Bo", 1850, 0.5]], [], [header, [day, "Bo", "Ash", None, "1-0"]]
    )
    assert read_sample(workbook)[0].select("date", "white_elo", "result").rows() == [
        (day, 1850, "1/2-1/2"),
        (day, None, "1-0"),
    ]


def test_load_rejects_workbook_with_games_and_crosstable(tmp_path):
    games = [["White", "Black", "Result"], ["Ash", "Beech", "1-0"]]
    grid = [["Name", 1, 2], ["Ash", "*", 1], ["Beech", 0, "*"]]
    path = tmp_path / "club.xlsx"
    path.write_bytes(create_workbook(games, games))
    assert halfmove.info(path).games == 2
    path.write_bytes(create_workbook(games, grid))
    with pytest.raises(HalfmoveError, match="sheets of different kinds"):
        halfmove.load(path)


def test_read_sheets_rejects_corrupt_or_oversized_workbook():
    with pytest.raises(HalfmoveError, match="damaged workbook"):
        read_sample(create_zip({"xl/workbook.xml": "<workbook"}))
    with pytest.raises(HalfmoveError, match="spans over 50,000,000 cells"):
        read_sample(create_workbook([["a"], *[[]] * 9_999, [*[None] * 9_999, "b"]]))
