"""The pipeline from input files to uncommitted store parts, in order and in bounded memory.

The caller splits the input into read tasks for its threads. A cluster worker cannot receive such a task, so it gets a
range of a dump's frames, or a whole file of any other kind, and runs the same pipeline on it.
"""

import copy
import errno
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from halfmove.formats.batches import GameBatch, ReadTask
from halfmove.games.duplicates import DUPLICATE_KEY, compute_duplicate_keys
from halfmove.games.ingest.files import InputFile, InputRange
from halfmove.games.ingest.plan import IngestPlan
from halfmove.games.store import SourceRecord, is_store, write_temporary_part
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import SERIAL_EXECUTOR, TaskExecutor

PART_BYTES = 48 << 20  # of games in memory


class IngestJob(NamedTuple):
    """One file to read from the position in `record`, which reading advances."""

    source_index: int  # in the manifest
    input: InputFile
    record: SourceRecord
    bytes_before: int = 0  # of the other jobs, for the progress bar


@dataclass
class PendingCommit:
    """The parts, rejected games and source records to commit in one step."""

    parts: list[tuple[Path, int]] = field(default_factory=list)  # each with its number of games
    rejected: list[pl.DataFrame] = field(default_factory=list)
    records: dict[int, SourceRecord] = field(default_factory=dict)  # by source index, as they will be after the commit
    games: list[pl.DataFrame] = field(default_factory=list)  # not yet written
    byte_count: int = 0


class _ReadResult(NamedTuple):
    """The result of one read task. Without `batch`, it marks the end of an archive member or of the source."""

    job: IngestJob
    member: int = 0
    name: str = ""
    size: int = 0
    batch: GameBatch | None = None
    warning: str | None = None
    ends_source: bool = False


def write_pending_commits(
    directory: Path,
    jobs: list[IngestJob],
    plan: IngestPlan,
    workers: TaskExecutor,
    advance: Callable[[float], None],
    *,
    remote: bool,
) -> Iterator[PendingCommit]:
    """Read `jobs` by `plan`, write temporary parts into `directory`, and yield the commits in input order.

    `advance` receives the number of bytes read so far. `remote` is true if `workers` are other processes.
    """
    if remote:
        return _merge_remote_results(
            jobs,
            workers.map(partial(_run_remote_task, directory.resolve(), plan), _iter_remote_tasks(jobs, plan)),
            advance,
        )
    results = workers.map(lambda read: read(), _iter_read_calls(jobs, plan, workers, advance))
    return workers.map(partial(_write_part, directory), _group_into_commits(results, plan))


def _iter_read_calls(
    jobs: list[IngestJob], plan: IngestPlan, workers: TaskExecutor, advance: Callable[[float], None]
) -> Iterator[Callable[[], _ReadResult]]:
    """Yield a callable for each unread task of `jobs`, and for the end of each section and source.

    `plan` gives the read options, `workers` decompress, and `advance` receives the number of bytes read.
    """
    for job in jobs:
        position = 0
        resume_position = job.record.position
        for member, section in enumerate(job.input.iter_sections(plan.read_options, workers)):
            for task in section.tasks:
                if job.record.complete:  # the limit is reached
                    break
                if position < resume_position < position + task.size:
                    raise HalfmoveError(
                        f"Another halfmove began reading {job.input.name}. Ingest it into a new folder."
                    )
                if position >= resume_position and task.size:
                    yield partial(_run_read_task, _ReadResult(job, member, section.name), task)
                position += task.size
                advance(job.bytes_before + section.get_bytes_read())
            if job.record.complete:
                break
            yield partial(_ReadResult, job, warning=section.get_warning())
        yield partial(_ReadResult, job, ends_source=True)


def _run_read_task(result: _ReadResult, task: ReadTask) -> _ReadResult:
    """Run `task`, and return `result` with its size and batch."""
    return result._replace(size=task.size, batch=task.read())


def _group_into_commits(results: Iterator[_ReadResult], plan: IngestPlan) -> Iterator[PendingCommit]:
    """Apply `plan` to `results`, and yield a pending commit for about every PART_BYTES of games."""
    commit = PendingCommit()
    for result in results:
        record = result.job.record
        if record.complete:
            continue
        if result.batch:
            _append_batch(result.batch, result, plan, commit)
        if result.warning and result.warning not in record.warnings:
            record.warnings.append(result.warning)
        record.complete |= result.ends_source
        commit.records[result.job.source_index] = copy.deepcopy(record)
        if commit.byte_count >= PART_BYTES:
            yield commit
            commit = PendingCommit()
    if commit.records:
        yield commit


def _append_batch(batch: GameBatch, result: _ReadResult, plan: IngestPlan, commit: PendingCommit) -> None:
    """Append the games of `batch` that `plan` selects to `commit`, and advance the source record of `result`."""
    games = batch.games
    rejected = batch.rejected
    record = result.job.record
    if plan.limit is not None and len(games) >= (remaining_count := plan.limit - record.games - record.unselected):
        games = games.head(remaining_count)
        rejected = rejected.filter(pl.col("games_before") < remaining_count)
        record.complete = True
    selected = plan.select_games(games)
    if result.member != record.member:
        record.member = result.member
        record.line = 0
    if len(rejected):
        location_columns = pl.lit(result.name).alias("source"), pl.col("line") + record.line
        commit.rejected.append(rejected.select(*location_columns, "reason", "detail", "text"))
        record.rejected = dict(Counter(record.rejected) + Counter(dict(rejected["reason"].value_counts().rows())))
    if len(selected):
        commit.games.append(selected)
    commit.byte_count += int(selected.estimated_size() + rejected.estimated_size())
    record.games, record.unselected = record.games + len(selected), record.unselected + len(games) - len(selected)
    record.position, record.line, record.frame = record.position + result.size, record.line + batch.line_count, 0


def _write_part(directory: Path, commit: PendingCommit) -> PendingCommit:
    """Move the buffered games of `commit` to a temporary part in `directory`, and return `commit`."""
    if commit.games:
        games = [
            frame if DUPLICATE_KEY in frame else frame.hstack([compute_duplicate_keys(frame)]) for frame in commit.games
        ]
        commit.games.clear()
        commit.parts.append((write_temporary_part(directory, *games), sum(map(len, games))))
    return commit


def _iter_remote_tasks(jobs: list[IngestJob], plan: IngestPlan) -> Iterator[IngestJob]:
    """Yield the tasks for a cluster: frame ranges of `jobs` where `plan` permits, and otherwise whole files.

    A range starts with an empty record, since earlier counts are unknown. `bytes_before` includes the task itself.
    """
    for source_index, input_file, record, bytes_before in jobs:
        input_file = replace(input_file, path=input_file.path.resolve())
        can_split = plan.limit is None and (record.frame or not record.position)
        ranges = input_file.list_ranges(plan.read_options, record.frame) if can_split else []
        for input_range in ranges:
            if not record.complete:
                empty_record = SourceRecord(record.name, record.size, record.hash, record.options)
                yield IngestJob(
                    source_index, input_range, empty_record, bytes_before + (input_range.frames.last or input_file.size)
                )
        if not ranges:
            yield IngestJob(source_index, input_file, record, bytes_before + input_file.size)


def _run_remote_task(directory: Path, plan: IngestPlan, task: IngestJob) -> tuple[IngestJob, list[PendingCommit]]:
    """Read `task` by `plan` into the store at `directory`, and return the updated task and its pending commits."""
    if not is_store(directory):
        raise FileNotFoundError(errno.ENOENT, "No such store", str(directory))
    task = copy.deepcopy(task)
    return task, list(
        write_pending_commits(directory, [task], plan, SERIAL_EXECUTOR, lambda byte_count: None, remote=False)
    )


def _merge_remote_results(
    jobs: list[IngestJob], results: Iterator[tuple[IngestJob, list[PendingCommit]]], advance: Callable[[float], None]
) -> Iterator[PendingCommit]:
    """Yield one commit for each of `results`, updating the records of `jobs` and reporting bytes to `advance`."""
    records = {job.source_index: job.record for job in jobs}
    for task, commits in results:
        record = records[task.source_index]
        task_record = task.record
        if record.complete:  # an earlier range went on to the end
            continue
        rejected = [frame for commit in commits for frame in commit.rejected]
        if isinstance(task.input, InputRange):
            rejected = [frame.with_columns(pl.col("line") + record.line) for frame in rejected]
            task_record = _merge_records(
                record, task_record, task.input.frames.last if task.input.frames.handed_over else None
            )
        vars(record).update(vars(task_record))
        yield PendingCommit(
            [part for commit in commits for part in commit.parts], rejected, {task.source_index: task_record}
        )
        advance(task.bytes_before)


def _merge_records(record: SourceRecord, range_record: SourceRecord, next_frame: int | None) -> SourceRecord:
    """Return `record` plus the counts of `range_record`, resuming at `next_frame`, or complete if that is None."""
    return replace(
        record,
        **{
            name: getattr(record, name) + getattr(range_record, name)
            for name in ("games", "unselected", "position", "line")
        },
        rejected=dict(Counter(record.rejected) + Counter(range_record.rejected)),
        warnings=list(dict.fromkeys(record.warnings + range_record.warnings)),
        complete=next_frame is None,
        frame=next_frame or 0,
    )
