import hashlib
import io
import json
import logging
import random
import re
import shutil
import struct
import subprocess
import sys
import threading
import zipfile
from compression import zstd
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import halfmove
from halfmove.games.ingest.inputs import list_inputs
from halfmove.runtime.cache import CacheKind, get_cache_path, get_cache_root
from halfmove.runtime.errors import HalfmoveError
from halfmove.sources import analyses, dumps, lichess, web
from halfmove.sources.downloads import download_source
from tests.loopback import LoopbackServer
from tests.samples import format_game

DUMP_NAME = "lichess_db_standard_rated_2023-09.pgn.zst"
DUMP_PATH = f"/standard/{DUMP_NAME}"
EXPORT_PATH = "/api/games/user/ann"
CHESSCOM_GAMES_PATH = "/pub/player/ann/games"
FIRST_REQUEST_PATHS = {
    "lichess:2023-09": DUMP_PATH,
    "lichess:@ann": EXPORT_PATH,
    "chesscom:@ann": f"{CHESSCOM_GAMES_PATH}/archives",
    "twic:1500": "/zips/twic1500g.zip",
}


def make_lichess_game(number, status="resign", **fields):
    players = {side: {"user": {"name": name}, "rating": 1500} for side, name in [("white", "ann"), ("black", "bob")]}
    start = 1_700_000_000_000 + 1000 * (number // 2)  # two games share each start
    default_fields = {
        "id": f"game{number:04}",
        "createdAt": start,
        "status": status,
        "players": players,
        "moves": "e4 e5",
    }
    return default_fields | {"rated": True, "variant": "standard", "speed": "blitz", "winner": "white"} | fields


def serve_months(server, months):
    server.files["/pub/player/ann"] = b'{"username": "ann"}'
    server.files[f"{CHESSCOM_GAMES_PATH}/archives"] = json.dumps(
        {"archives": [f"{server.url}{CHESSCOM_GAMES_PATH}/{month}" for month in months]}
    ).encode()
    sides = {"white": {"username": "ann", "result": "win"}, "black": {"username": "bob", "result": "resigned"}}
    for month, numbers in months.items():
        games = [{"url": f"/game/live/{n}", "pgn": format_game(Round=n), "rules": "chess", **sides} for n in numbers]
        server.files[f"{CHESSCOM_GAMES_PATH}/{month}"] = json.dumps({"games": games}).encode()


def serve_dump(server, count):
    rng = random.Random(1)
    text = "".join(format_game(Round=number, Site=rng.randbytes(100).hex()) for number in range(count)).encode()
    frames = [zstd.compress(text[start : start + 30_000]) for start in range(0, len(text), 30_000)]
    compressed = server.files[DUMP_PATH] = b"".join(
        struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames
    )
    server.files["/standard/sha256sums.txt"] = f"{hashlib.sha256(compressed).hexdigest()}  {DUMP_NAME}\n".encode()


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path, caplog):
    """A loopback server that stands in for every service. Sleeps are recorded in `waits` and skipped."""
    server = LoopbackServer()
    for service in (web.LICHESS, web.DUMPS, web.CHESSCOM, web.TWIC):
        monkeypatch.setenv(service.url_variable, server.url)
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("LICHESS_TOKEN", raising=False)
    server.waits = []
    monkeypatch.setattr(web, "sleep", server.waits.append)
    caplog.set_level(logging.DEBUG)
    serve_dump(server, 200)
    serve_months(server, {"2023/06": [1], "2023/07": [2, 3], "2023/08": [4, 5]})
    server.players["ann"] = [make_lichess_game(number) for number in range(41)]
    for issue in (1500, 1501):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(f"twic{issue}.pgn", format_game(Round=issue))
        server.files[f"/zips/twic{issue}g.zip"] = buffer.getvalue()
    yield server
    stop_server(server)


def stop_server(server):
    server.shutdown()
    server.server_close()


def read_lichess_ids(files):
    return [int(json.loads(line)["id"][4:]) for file in files for line in file.read_text().splitlines()]


def read_chesscom_ids(files):
    return [int(record["url"].rpartition("/")[2]) for file in files for record in json.loads(file.read_text())["games"]]


def get_download_error(source, limit=None):
    with pytest.raises(HalfmoveError) as caught:
        download_source(source, limit)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("source", "count"), [("lichess:2023-09", 200), ("lichess:@Ann", 41), ("chesscom:@ann", 5), ("twic:1500-1501", 2)]
)
def test_ingest_adds_downloaded_games_once(server, tmp_path, source, count):
    assert [halfmove.ingest(source, tmp_path / "store").added for _ in range(2)] == [count, 0]
    assert all(request.headers["User-Agent"].startswith("halfmove/") for request in server.requests)


@pytest.mark.parametrize("source", ["lichess:2023-09", "lichess:@ann", "chesscom:@ann"])
def test_load_limit_applies_to_downloads(source):
    assert len(halfmove.load(source, limit=3).collect()) == 3


@pytest.mark.parametrize(
    "source",
    [
        *("lichess:", "lichess:ann", "lichess:2023-13", "lichess:2012-12", "lichess:@../a", "lichess:@ann\n"),
        *("chesscom:@a?b", "chess.com:@ann", "twic:1510-1500", "twic:3", "twic:new"),
    ],
)
def test_download_rejects_malformed_source_without_request(server, source):
    get_download_error(source)
    assert server.requests == []


@pytest.mark.skipif(sys.platform == "win32", reason="a name cannot hold a colon")
def test_list_inputs_prefers_local_file_and_ignores_drive_letter(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "twic:1500").write_text(format_game())
    assert [input_file.name for input_file in list_inputs("twic:1500", ExitStack())] == ["twic:1500"]
    with pytest.raises(HalfmoveError, match="no file or folder"):
        list_inputs(r"C:\games.pgn", ExitStack())
    assert server.requests == []


def test_ingest_import_does_not_load_httpx():
    code = "import sys, halfmove.games.ingest; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("source", FIRST_REQUEST_PATHS)
@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [(404, "404"), (410, "410"), (429, "429"), (500, "500"), (403, "403"), ("html", "web page")],
)
def test_download_reports_persistent_failure_and_recovers(server, source, fault, expected_text):
    server.faults[FIRST_REQUEST_PATHS[source]] = [fault] * 20
    assert expected_text in get_download_error(source)
    attempts = web.MAX_ATTEMPTS if fault in (429, 500) else 4 if (source, fault) == ("chesscom:@ann", 404) else 1
    assert len(server.get_requests(FIRST_REQUEST_PATHS[source])) == attempts
    server.faults.clear()
    assert download_source(source)


@pytest.mark.parametrize("source", FIRST_REQUEST_PATHS)
def test_download_retries_transient_failures(server, caplog, source):
    server.faults[FIRST_REQUEST_PATHS[source]] = [429, (429, {"Retry-After": 90}), 500, "half"]
    assert download_source(source)
    assert server.waits[:3] == [60, 90, 8]
    assert "Waiting 60 seconds" in caplog.text


@pytest.mark.parametrize("honours_range", [True, False])
def test_download_resumes_and_caches_dump(server, caplog, honours_range):
    server.honours_range = honours_range
    server.faults[DUMP_PATH] = ["half", 403, "html"]
    get_download_error("lichess:2023-09")
    get_download_error("lichess:2023-09")
    (file,) = download_source("lichess:2023-09")
    assert file.read_bytes() == server.files[DUMP_PATH]
    assert server.requests[-1].headers["Range"] == f"bytes={len(server.files[DUMP_PATH]) // 2}-"
    assert "kB is here already" in caplog.text
    file.rename(f"{file}.part")  # as if killed just before the end
    assert download_source("lichess:2023-09")[0].read_bytes() == server.files[DUMP_PATH]
    stop_server(server)
    assert download_source("lichess:2023-09") == download_source("lichess:2023-09", 5) == [file]


@pytest.mark.parametrize("source", ["lichess:2023-09", "twic:1500"])
def test_download_discards_damaged_file(server, source):
    server.files[FIRST_REQUEST_PATHS[source]] = server.files[FIRST_REQUEST_PATHS[source]][:-30]
    assert "damaged or cut short" in get_download_error(source)
    assert list(get_cache_path(CacheKind.DOWNLOADS).iterdir()) == []


def test_download_rejects_dump_larger_than_free_space(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    assert "100 bytes free" in get_download_error("lichess:2023-09")
    assert list(get_cache_path(CacheKind.DOWNLOADS).iterdir()) == []


def test_download_with_limit_streams_only_start_of_dump(server):
    serve_dump(server, 20_000)
    server.faults[DUMP_PATH] = ["half", 410]  # reading on into the second half would fail
    assert halfmove.load("lichess:2023-09", limit=150).collect()["round"].to_list() == list(map(str, range(150)))
    assert download_source("lichess:2023-09", 150)[0].stat().st_size < len(server.files[DUMP_PATH]) / 50
    assert len(server.requests) == 1


@pytest.mark.parametrize("chunk_size", [1, 7, 8, 1000])
@pytest.mark.parametrize("count", [1, 3, 5, 9])
def test_iter_first_games_is_independent_of_chunk_size(chunk_size, count):
    games = [format_game(Round=number).encode() for number in range(5)]
    text = io.BytesIO(b"".join(games))
    stream = dumps.Stream("dump", lambda size: text.read(chunk_size))
    assert b"".join(dumps._iter_first_games(stream, count)) == b"".join(games[:count])


def test_download_fetches_only_new_lichess_games(server, caplog):
    games = server.players["ann"]
    games[4]["status"] = "started"
    server.faults[EXPORT_PATH] = ["half"] * 3
    initial_files = download_source("lichess:@ann")
    initial_contents = [file.read_bytes() for file in initial_files]
    assert read_lichess_ids(initial_files) == [number for number in range(41) if number != 4]
    assert "takes 2 seconds" in caplog.text
    assert all(server.requests[-1].query[name] == "true" for name in ("clocks", "evals", "opening"))
    games[4]["status"] = "mate"
    games += [make_lichess_game(41), make_lichess_game(42)]
    updated_files = download_source("lichess:@ann")
    assert [file.read_bytes() for file in updated_files[: len(initial_files)]] == initial_contents
    assert read_lichess_ids(updated_files[len(initial_files) :]) == [4, 41, 42]
    assert int(server.requests[-1].query["since"]) == games[40]["createdAt"]
    assert download_source("lichess:@ann") == updated_files


@pytest.mark.parametrize("method_name", ["commit_journal", "save_state"])
def test_download_resumes_lichess_after_crash_without_loss_or_duplicates(server, monkeypatch, method_name):
    original_method = getattr(lichess._Archive, method_name)
    server.faults[EXPORT_PATH] = ["half"]

    def crash_with_partial_journal(archive):
        for journal in get_cache_path(CacheKind.DOWNLOADS, "lichess-ann").glob("*.part"):
            journal.write_bytes(journal.read_bytes() + b'{"id": "gam')
            raise SystemExit
        original_method(archive)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(lichess._Archive, method_name, crash_with_partial_journal)
        download_source("lichess:@ann")
    assert read_lichess_ids(download_source("lichess:@ann")) == list(range(41))
    assert "since" in server.requests[-1].query


def test_download_with_limit_returns_latest_games_and_allows_full_fetch(server):
    server.players["ann"][38]["status"] = "started"
    assert read_lichess_ids(download_source("lichess:@ann", 2)) == [40, 39]
    server.players["ann"][38]["status"] = "mate"
    assert read_lichess_ids(download_source("lichess:@ann", 2)) == [40, 38]
    assert read_lichess_ids(download_source("lichess:@ann")) == list(range(41))
    assert read_chesscom_ids(download_source("chesscom:@ann", 3)) == [3, 4, 5]
    assert not server.get_requests(f"{CHESSCOM_GAMES_PATH}/2023/06")
    assert read_chesscom_ids(download_source("chesscom:@ann")) == [1, 2, 3, 4, 5]


def test_download_reports_unknown_user_only_from_user_endpoint(server):
    assert "no user nobody" in get_download_error("lichess:@nobody")
    server.faults = {EXPORT_PATH: ["html 404"], "/api/user/ann": ["html 404"]}
    assert "web page" in get_download_error("lichess:@ann")
    assert "knows ann" in get_download_error("lichess:@ann")


def test_download_appends_file_for_new_chesscom_games(server, caplog):
    initial_files = download_source("chesscom:@ann")
    serve_months(server, {"2023/06": [1], "2023/07": [2, 3], "2023/08": [4, 5, 6], "2023/09": [7], "2023/10": [8]})
    server.faults = {f"{CHESSCOM_GAMES_PATH}/2023/08": ["half"], f"{CHESSCOM_GAMES_PATH}/2023/09": [404] * 4}
    assert read_chesscom_ids(file for file in download_source("chesscom:@ann") if file not in initial_files) == [6, 8]
    assert "2023-09 are listed" in caplog.text
    assert read_chesscom_ids(download_source("chesscom:@ann")) == list(range(1, 9))
    assert len(server.get_requests(f"{CHESSCOM_GAMES_PATH}/2023/06")) == 1
    assert "If-None-Match" in server.get_requests(f"{CHESSCOM_GAMES_PATH}/2023/07")[1].headers


@pytest.mark.parametrize("source", ["lichess:@ann", "chesscom:@ann"])
@pytest.mark.parametrize("limit", [None, 2])
def test_download_falls_back_to_cache_when_offline(server, caplog, source, limit):
    files = download_source(source, limit)
    stop_server(server)
    assert download_source(source, limit) == files
    assert "downloaded earlier" in caplog.text
    assert "cannot be reached" in get_download_error(source.replace("ann", "bob"), limit)


def test_mirror_receives_no_token(server, monkeypatch):
    monkeypatch.setenv("LICHESS_TOKEN", "lip_secret")
    download_source("lichess:@ann")
    assert {request.headers.get("Authorization") for request in server.requests} == {None}


@pytest.mark.parametrize(
    ("url", "has_token"),
    [
        ("", True),
        ("https://LICHESS.org:443/", True),
        ("http://lichess.org", False),
        ("https://lichess.org:8443", False),
        ("https://lichess.org.example", False),
    ],
)
def test_authorization_header_requires_the_official_origin(monkeypatch, url, has_token):
    monkeypatch.setenv("LICHESS_TOKEN", "lip_secret")
    monkeypatch.setenv(web.LICHESS.url_variable, url)
    assert bool(web._build_authorization_header(web.LICHESS)) == has_token  # builds a dict, and sends nothing


def test_clear_deletes_every_kind_of_download():
    for limit in None, 2:
        for source in FIRST_REQUEST_PATHS:
            halfmove.info(source, limit=limit)
    download_source("lichess:@ann")
    halfmove.cache(clear=True)
    assert [path.name for path in get_cache_root().iterdir()] == ["locks"]


def test_download_sends_token_only_to_lichess_api(server, monkeypatch, caplog):
    monkeypatch.setattr(lichess, "LICHESS", web.LICHESS._replace(url=server.url))
    monkeypatch.setenv("LICHESS_TOKEN", "lip_secret")
    server.faults[EXPORT_PATH] = [401]
    messages = get_download_error("lichess:@ann")
    for source in FIRST_REQUEST_PATHS:
        download_source(source)
    for request in server.requests:
        assert request.headers.get("Authorization") == ("Bearer lip_secret" if "/api/" in request.path else None)
    monkeypatch.setenv("LICHESS_TOKEN", "lip_secret\nmore")
    assert "secret" not in messages + get_download_error("lichess:@ann") + caplog.text


def test_download_never_follows_response_to_another_server(server):
    other_server = LoopbackServer()
    server.faults[EXPORT_PATH] = [
        (302, {"Location": other_server.url + EXPORT_PATH}),
        (302, {"Location": EXPORT_PATH + "?sort=dateAsc"}),
    ]
    assert "redirects" in get_download_error("lichess:@ann")
    assert len(read_lichess_ids(download_source("lichess:@ann"))) == 41
    server.files[f"{CHESSCOM_GAMES_PATH}/archives"] = json.dumps(
        {"archives": [f"{other_server.url}{CHESSCOM_GAMES_PATH}/2023/07"]}
    ).encode()
    assert read_chesscom_ids(download_source("chesscom:@ann")) == [2, 3]
    stop_server(other_server)
    assert other_server.requests == []


def test_download_waits_for_service_lock(server, monkeypatch):
    waiting_event = threading.Event()
    monkeypatch.setattr(web, "_log", SimpleNamespace(info=lambda message: waiting_event.set()))
    with web.open_client(web.TWIC):
        thread = threading.Thread(target=download_source, args=["twic:1500"])
        thread.start()
        assert waiting_event.wait(30)
        assert server.requests == []
    thread.join()
    assert len(server.requests) == 1


def test_download_retries_transient_chesscom_404(server):
    server.faults = {f"{CHESSCOM_GAMES_PATH}/archives": [404, "html 404"], f"{CHESSCOM_GAMES_PATH}/2023/08": [404, 404]}
    assert read_chesscom_ids(download_source("chesscom:@ann", 2)) == [4, 5]
    assert server.waits == [2, 4, 2, 4]
    assert "no user nobody" in get_download_error("chesscom:@nobody")
    assert len(server.waits) == 4


def test_download_limit_counts_only_usable_games(server):
    games = server.players["ann"]
    games[40] = make_lichess_game(40, "aborted", moves="", winner=None)
    games[39] = make_lichess_game(39, "noStart", moves="")
    games[38] = make_lichess_game(38, variant="atomic")
    expected_ids = {"game0034", "game0035", "game0036", "game0037"}
    assert set(halfmove.load("lichess:@ann", limit=4).collect()["game_id"]) == expected_ids
    (file,) = download_source("lichess:@ann", 4)
    file.write_text("".join(json.dumps(record) + "\n" for record in games[:-5:-1]))  # as when they all counted
    assert set(halfmove.load("lichess:@ann", limit=4).collect()["game_id"]) == expected_ids
    server.files[f"{CHESSCOM_GAMES_PATH}/2023/08"] = server.files[f"{CHESSCOM_GAMES_PATH}/2023/08"].replace(
        b'"chess"', b'"bughouse"'
    )
    assert read_chesscom_ids(download_source("chesscom:@ann", 3)) == [1, 2, 3]


def load_evals(games, **options):
    return dict(halfmove.load(games, **options).drop_nulls("evals_cp").select("game_id", "evals_cp").collect().rows())


@pytest.mark.parametrize("limit", [None, 10])
def test_load_includes_late_analysis(server, caplog, limit):
    initial_games = halfmove.load("lichess:@ann", limit=limit).collect()
    server.players["ann"][35]["analysis"] = [{"eval": 20}, {"eval": 35}]
    assert load_evals("lichess:@ann", limit=limit) == {"game0035": [20, 35]}
    analysis_columns = ["evals_cp", "evals_mate", "tags"]
    assert (
        halfmove.load("lichess:@ann", limit=limit)
        .collect()
        .drop(analysis_columns)
        .equals(initial_games.drop(analysis_columns))
    )
    server.players["ann"].append(make_lichess_game(50))
    assert load_evals("lichess:@ann", limit=limit) == {"game0035": [20, 35]}
    assert "duplicate" not in caplog.text


@pytest.mark.parametrize("limit", [None, 10])
def test_download_fetches_late_analysis_of_newest_game(server, limit):
    newest_game = server.players["ann"][-1]
    newest_game["lastMoveAt"] = newest_game["createdAt"] + 86_400_000
    download_source("lichess:@ann", limit)
    newest_game["analysis"] = [{"eval": 20}, {"eval": 35}]
    assert load_evals("lichess:@ann", limit=limit) == {"game0040": [20, 35]}


def test_download_paginates_truncated_analysis_response(server, monkeypatch):
    server.max_analysed_games = 5
    monkeypatch.setattr(analyses, "MAX_REPLY_GAMES", 5)
    games = server.players["ann"] = [
        make_lichess_game(number, createdAt=10**12 + number * 10**6) for number in range(14)
    ]
    download_source("lichess:@ann")
    for analysed_game in games[:-1]:
        analysed_game["analysis"] = [{"eval": 20}, {"eval": 35}]
    assert len(load_evals("lichess:@ann")) == 13


def test_ingest_adds_late_evals_without_new_games(server, tmp_path):
    store = halfmove.ingest("lichess:@ann", tmp_path / "store").store
    server.players["ann"][3]["analysis"] = [{"eval": 20}, {"eval": 35}]
    assert halfmove.ingest("lichess:@ann", store).total_games == 41
    assert load_evals(store) == {"game0003": [20, 35]}


def test_download_rescans_oldest_games_monthly(server, monkeypatch):
    monkeypatch.setattr(analyses, "MAX_CONSECUTIVE_KNOWN", 5)
    games = server.players["ann"]
    analysis = [{"eval": 20}, {"eval": 35}]
    for record in games[10:20]:
        record["analysis"] = analysis
    download_source("lichess:@ann")
    games[0]["analysis"] = games[30]["analysis"] = analysis
    assert {"game0000", "game0030"} & load_evals("lichess:@ann").keys() == {"game0030"}
    next_month = analyses.time() + analyses.FULL_SCAN_INTERVAL_SECONDS + 1
    monkeypatch.setattr(analyses, "time", lambda: next_month)
    assert load_evals("lichess:@ann").keys() == {f"game{number:04}" for number in (0, *range(10, 20), 30)}


def get_first_frame_size(compressed):
    return 12 + struct.unpack("<III", compressed[:12])[2]


@pytest.mark.parametrize("limit", [None, 500])
@pytest.mark.parametrize("between_frames", [True, False])
def test_download_discards_truncated_dump_without_checksum(server, limit, between_frames):
    del server.files["/standard/sha256sums.txt"]
    complete_dump = server.files[DUMP_PATH]
    server.files[DUMP_PATH] = complete_dump[: get_first_frame_size(complete_dump) if between_frames else -30]
    assert re.search("cut short|ends too early", get_download_error("lichess:2023-09", limit))
    assert list(get_cache_path(CacheKind.DOWNLOADS).iterdir()) == []
    server.files[DUMP_PATH] = complete_dump
    server.faults[DUMP_PATH] = [slice(get_first_frame_size(complete_dump))]
    assert len(halfmove.load("lichess:2023-09", limit=limit).collect()) == 200


def test_download_sends_contact_in_user_agent(server, monkeypatch):
    monkeypatch.delenv("HALFMOVE_CONTACT", raising=False)
    server.faults[f"{CHESSCOM_GAMES_PATH}/archives"] = [403]
    assert "set HALFMOVE_CONTACT" in get_download_error("chesscom:@ann")
    monkeypatch.setenv("HALFMOVE_CONTACT", "me@example.org")
    download_source("chesscom:@ann")
    assert server.requests[-1].headers["User-Agent"].endswith("; contact: me@example.org)")
    monkeypatch.setenv("HALFMOVE_CONTACT", "me\nCookie: x")
    assert "HALFMOVE_CONTACT takes" in get_download_error("chesscom:@ann")
