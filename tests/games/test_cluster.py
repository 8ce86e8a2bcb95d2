"""A real scheduler and worker processes on loopback must give the same results as a single process."""

import json
import random
import struct
import subprocess
import sys
import threading
import time
from compression import zstd
from contextlib import ExitStack
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.engine import remote
from halfmove.formats.pgn import ranges
from halfmove.games.ingest import update
from halfmove.games.store import Store
from tests.lm.helpers import run_without_extras
from tests.samples import format_game, write_games

distributed = pytest.importorskip("distributed")
LOOPBACK_ARGUMENTS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, directory, cleanup):
        self.directory = directory
        self.cleanup = cleanup
        self.workers = {}
        self.scheduler = self.start_process(
            "scheduler", "--port", "0", "--scheduler-file", directory / "scheduler.json"
        )
        self.client = distributed.Client(scheduler_file=directory / "scheduler.json", timeout=120, set_as_default=False)
        cleanup.callback(self.client.close)
        self.address = self.client.scheduler.address

    def start_process(self, *arguments):
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK_ARGUMENTS], cwd=self.directory)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def ensure_worker_count(self, count):
        for _ in range(count - len(self.workers)):
            name = f"worker-{time.monotonic_ns()}"
            self.workers[name] = self.start_process(
                "worker", self.address, "--nthreads", "1", "--no-nanny", "--name", name
            )
        self.client.wait_for_workers(count, 120)

    def kill_busy_worker(self):
        """Kill one worker that is processing a task, and return whether there was one."""
        busy_addresses = [address for address, tasks in self.client.processing().items() if tasks]
        if busy_addresses:
            self.workers.pop(self.client.scheduler_info()["workers"][busy_addresses[0]]["name"]).kill()
        return bool(busy_addresses)

    def count_executed_tasks(self):
        return sum(self.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Cluster(tmp_path_factory.mktemp("cluster"), cleanup)


@pytest.fixture
def cluster(shared_cluster, monkeypatch):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 12_000)
    shared_cluster.ensure_worker_count(2)
    return shared_cluster


def write_dump(path, game_count=4_000, separator="\n\n", damage=None):
    """Write a dump of about 25 frames, which split games at arbitrary bytes. Some games are illegal."""
    names = [f"{random.Random(number).getrandbits(128):x}" for number in range(game_count)]
    moves = ["1. e5 1-0" if number % 90 == 7 else "1. e4 e5 2. Nf3 1-0" for number in range(game_count)]
    text = "".join(format_game(line, White=name, Black=name[:2]) for line, name in zip(moves, names, strict=True))
    data = text.replace("\n\n", separator).encode()
    options = {zstd.CompressionParameter.checksum_flag: 1}
    frames = [zstd.compress(data[start : start + 20_011], options=options) for start in range(0, len(data), 20_011)]
    if damage == "checksum":
        frames[13] = frames[13][:-2] + b"??"
    compressed = b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    path.write_bytes(compressed[:-6_000] if damage == "end" else compressed)
    return path


def assert_same_store(directory, expected_directory):
    assert_frame_equal(
        *(
            halfmove.load(store, keep_duplicates=True).drop("origin").collect()
            for store in (directory, expected_directory)
        )
    )
    assert [path.read_text() for path in directory.glob("*.jsonl")] == [
        path.read_text() for path in expected_directory.glob("*.jsonl")
    ]
    assert Store.open(directory).manifest.sources == Store.open(expected_directory).manifest.sources
    assert sorted(directory.glob("*.parquet")) == Store.open(directory).parts and not list(directory.glob("*.draft"))


@pytest.mark.parametrize(
    ("dump_options", "options", "expected_part_counts"),
    [
        ({}, {}, range(6, 30)),
        ({"separator": "\r\n\r\n"}, {"headers_only": True, "sample_players": 0.5}, range(6, 30)),
        ({"damage": "end"}, {}, range(6, 30)),
        ({"damage": "checksum"}, {}, range(4, 30)),
        ({"separator": " "}, {}, [2]),  # no frame shows where a game starts
        ({}, {"limit": 1_000}, [2]),
    ],
)
def test_ingest_on_cluster_matches_local_ingest(
    cluster, tmp_path, monkeypatch, dump_options, options, expected_part_counts
):
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere
    sources = [
        write_dump(tmp_path / "dump.pgn.zst", **dump_options).name,
        write_games(tmp_path / "club.pgn", format_game(), format_game("1. Ke2 *")).name,
    ]
    halfmove.ingest(sources, "here", **options)
    halfmove.ingest(sources, "there", scheduler=cluster.address, **options)
    assert_same_store(tmp_path / "there", tmp_path / "here")
    assert len(Store.open(tmp_path / "there").parts) in expected_part_counts


@pytest.mark.parametrize(("starts_on_cluster", "resumes_on_cluster"), [(True, True), (True, False), (False, True)])
def test_ingest_resumes_with_or_without_cluster(cluster, tmp_path, monkeypatch, starts_on_cluster, resumes_on_cluster):
    source = write_dump(tmp_path / "dump.pgn.zst")
    commit = update._apply_commit
    halfmove.ingest(source, tmp_path / "here")

    def commit_or_interrupt(store, pending_commit, inputs):
        if len(store.parts) == 3:
            raise KeyboardInterrupt
        commit(store, pending_commit, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(update, "_apply_commit", commit_or_interrupt)
        patch.setattr("halfmove.games.ingest.pipeline.PART_BYTES", 1)
        with pytest.raises(KeyboardInterrupt):
            halfmove.ingest(source, tmp_path / "there", scheduler=cluster.address if starts_on_cluster else None)
    while any(cluster.client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(0.05)
    result = halfmove.ingest(source, tmp_path / "there", scheduler=cluster.address if resumes_on_cluster else None)
    assert 0 < result.added < result.games
    assert_same_store(tmp_path / "there", tmp_path / "here")


def test_info_and_score_on_cluster_match_local_results(cluster, tmp_path):
    halfmove.simulate(tmp_path / "league.pgn.zst", games=600, players=8, days=20)
    store = halfmove.ingest(tmp_path / "league.pgn.zst", tmp_path / "store").store
    halfmove.ingest(write_dump(tmp_path / "dump.pgn.zst", 300), store)
    style = halfmove.style.train(store, top=3, until="2024-01-18")
    test_period = {"since": "2024-01-20"}
    for command in (
        lambda **options: pl.DataFrame([halfmove.info([store, store], **options)]).drop(
            "sources", "unfinished_sources"
        ),
        lambda **options: halfmove.forecast.score(store, **test_period, **options).predictions,
        lambda **options: halfmove.live.score(store, **test_period, **options).predictions,
        lambda **options: halfmove.style.score(store, model=style, **test_period, **options).predictions,
        lambda **options: halfmove.lm.score(store, **test_period, **options).predictions,
    ):
        expected = command()
        initial_task_count = cluster.count_executed_tasks()
        assert_frame_equal(command(scheduler=cluster.address), expected)
        assert cluster.count_executed_tasks() > initial_task_count


@pytest.mark.parametrize("command_name", ["positions", "find", "live", "lm"])
def test_queries_and_scorers_survive_worker_failure(cluster, tmp_path, monkeypatch, command_name):
    for seed in range(4):
        halfmove.simulate(tmp_path / f"{seed}.pgn", games=60, players=8, days=20, seed=seed)
        store = halfmove.ingest(tmp_path / f"{seed}.pgn", tmp_path / "store").store
    command = {
        "positions": lambda **options: halfmove.positions(store, **options).select("game", "ply", "fen").collect(),
        "find": lambda **options: halfmove.find(store, move="O-O", **options).tables["next_moves"],
        "live": lambda **options: halfmove.live.score(store, **options).predictions,
        "lm": lambda **options: halfmove.lm.score(store, **options).predictions,
    }[command_name]
    expected = command()
    killed = []

    def kill_first_busy_worker():
        while not cluster.kill_busy_worker():
            if stop_event.wait(0.001):
                return
        killed.append(True)

    stop_event = threading.Event()
    kill_thread = threading.Thread(target=kill_first_busy_worker)
    kill_thread.start()
    try:
        for _ in range(50):  # short tasks may all end between two looks at the workers
            assert_frame_equal(command(scheduler=cluster.address), expected)
            if killed:
                break
    finally:
        stop_event.set()
        kill_thread.join()
    assert killed


def test_annotate_on_cluster_matches_local_result(cluster, tmp_path, monkeypatch, stockfish):
    monkeypatch.setattr(remote, "_POSITIONS_PER_TASK", 6)
    source = write_games(
        tmp_path / "games.pgn", *(format_game(f"1. {move} Nf6 2. Nf3 d5 1-0") for move in ("e4", "d4", "c4"))
    )
    for name, scheduler in ("here", None), ("there", cluster.address):
        monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / f"cache-{name}"))
        assert halfmove.annotate(source, tmp_path / name, nodes=200, scheduler=scheduler).searched == 12
    assert_frame_equal(*(halfmove.load(tmp_path / name).drop("origin").collect() for name in ("here", "there")))


def test_ingest_command_accepts_scheduler(cluster, tmp_path, run):
    source = write_dump(tmp_path / "dump.pgn.zst")
    completed_process = run("ingest", source, "-o", tmp_path / "store", "--scheduler", cluster.address, "--json")
    assert json.loads(completed_process.stdout)["games"] == 3_955
    (line,) = completed_process.stderr
    assert "Set aside 45 games" in line


@pytest.mark.skipif(sys.platform != "linux", reason="it takes a path that differs from one process to another")
def test_info_reports_path_that_workers_cannot_see(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    halfmove.ingest(write_games(tmp_path / "games.pgn", format_game()), "store")
    with pytest.raises(halfmove.HalfmoveError, match=r"A worker cannot see .* at the same path"):
        halfmove.info("/proc/self/cwd/store", scheduler=cluster.address)


def test_ingest_survives_worker_failure(cluster, tmp_path, monkeypatch):
    source = write_dump(tmp_path / "dump.pgn.zst", 12_000)
    commit = update._apply_commit
    killed = []
    halfmove.ingest(source, tmp_path / "here")

    def kill_worker_and_commit(store, pending_commit, inputs):
        if store.parts and not killed and cluster.kill_busy_worker():
            killed.append(len(store.parts))
        commit(store, pending_commit, inputs)

    monkeypatch.setattr(update, "_apply_commit", kill_worker_and_commit)
    halfmove.ingest(source, tmp_path / "there", scheduler=cluster.address)
    assert killed and len(cluster.client.nthreads()) == 1
    assert_same_store(tmp_path / "there", tmp_path / "here")


def test_connect_warns_and_waits_without_workers(cluster, monkeypatch):
    from halfmove.runtime.cluster import connect_to_scheduler

    submit, _ = connect_to_scheduler(cluster.address)
    while cluster.workers:
        cluster.workers.popitem()[1].kill()
    while cluster.client.nthreads():
        time.sleep(0.05)
    warnings = []
    monkeypatch.setattr("halfmove.runtime.cluster.TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(
        "halfmove.runtime.cluster._logger.warning", lambda text: (warnings.append(text), cluster.ensure_worker_count(1))
    )
    assert submit(partial(pow, 2, 5)).result() == 32
    assert len(warnings) == 1 and "no workers left" in warnings[0]


def test_info_command_reports_lost_scheduler_in_one_line(tmp_path):
    with ExitStack() as cleanup:
        private_cluster = Cluster(tmp_path, cleanup)
        private_cluster.ensure_worker_count(1)
        source = write_games(tmp_path / "games.pgn", format_game())
        command = [sys.executable, "-m", "halfmove", "info", source, "--scheduler", private_cluster.address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and not any(private_cluster.client.processing().values()):
                time.sleep(0.01)
            private_cluster.scheduler.kill()
            (error_line,) = process.communicate(timeout=120)[1].splitlines()
    assert error_line.startswith(f"Error: The scheduler at {private_cluster.address} was lost.")


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:9", "carrier-pigeon://"])
def test_ingest_rejects_unreachable_scheduler(tmp_path, monkeypatch, address):
    monkeypatch.setattr("halfmove.runtime.cluster.TIMEOUT_SECONDS", 0.2)
    with pytest.raises(halfmove.HalfmoveError, match="No Dask scheduler answers"):
        halfmove.ingest(write_games(tmp_path / "games.pgn", format_game()), tmp_path / "store", scheduler=address)
    assert not (tmp_path / "store").exists()


def test_cluster_error_names_missing_extra():
    script = """
from halfmove.runtime.executors import get_executor
try:
    get_executor("tcp://127.0.0.1:9")
except Exception as error:
    print(error)
"""
    assert 'pip install ".[cluster]"' in run_without_extras(script)
