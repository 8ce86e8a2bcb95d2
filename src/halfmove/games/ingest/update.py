"""Resumable reading of games into a store, one part at a time."""

import copy
import logging
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import accumulate
from typing import Unpack

import polars as pl

from halfmove.formats.batches import ReadOptions
from halfmove.games.ingest.byes import count_byes
from halfmove.games.ingest.files import InputFile, InputPart
from halfmove.games.ingest.inputs import list_inputs, list_sources, sanitize_name
from halfmove.games.ingest.pipeline import IngestJob, PendingCommit, write_pending_commits
from halfmove.games.ingest.plan import IngestPlan, add_fide_names, describe_unknown_players
from halfmove.games.ingest.revisions import merge_revisions
from halfmove.games.result import Ingested
from halfmove.games.selection import parse_read_options, parse_selection
from halfmove.games.store import SourceRecord, Store, count_reasons, open_store_for_writing, scan_parts
from halfmove.games.unfinished import format_unfinished_notice
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import create_thread_executor, get_executor
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.sources.names import LATE_ANALYSES_FILE_NAME

_MAX_GAMES_FOR_SUGGESTIONS = 1_000_000  # suggesting a name reads the headers again, into memory
_log = logging.getLogger("halfmove")


def ingest(
    games: Source,
    output: StrPath,
    *,
    headers_only: bool = False,
    threads: int | None = None,
    **options: Unpack[Options],
) -> Ingested:
    """Read games into a store. A new source is appended, and an unfinished one is resumed.

    Args:
        games: A file, directory, store or download source, or a list of them. "-" is standard input.
        output: The directory of the store, which is created if needed.
        headers_only: Whether to skip the moves, which is faster and makes a smaller store.
        threads: The number of reader threads. None chooses it from the number of cores.
        **options: Selection and reading options, such as `player`, `speed` and `limit`. `where` is not accepted.

    Returns:
        The counts of games that were read, added, rejected and not selected.

    Raises:
        HalfmoveError: The input holds no readable game, an option is invalid, or `output` cannot be used as a store.

    Example:
        >>> halfmove.ingest("games.pgn", "store").total_games
        1500
    """
    plan = IngestPlan(parse_read_options(options, headers_only), parse_selection(options), options.get("limit"))
    directory = expand_path(output)
    if options.get("where") is not None:
        raise HalfmoveError("`where` needs all the games at once. Ingest them first, and give it to a study or export.")
    if threads is not None and threads < 1:
        raise HalfmoveError(f"`threads` must be at least 1, got {threads}.")
    with ExitStack() as cleanup:
        inputs = [
            replace(
                input_file,
                location=sanitize_name(str(path.absolute() if (path := expand_path(source)).exists() else source)),
            )
            for source in list_sources(games)
            for input_file in list_inputs(source, cleanup, excluded_directory=directory, limit=plan.limit)
        ]
        with open_store_for_writing(directory) as store:
            result = update_store(store, inputs, plan, options.get("scheduler"), threads)
        if (
            plan.selection.players
            and not result.games
            and not plan.limit
            and result.unselected <= _MAX_GAMES_FOR_SUGGESTIONS
        ):
            for message in describe_unknown_players(plan, inputs, "these games"):
                _log.warning(message)
    notice = format_unfinished_notice(store)
    if notice:  # by some other source
        _log.warning(notice)
    log_ingest_warnings([result])
    return result


def update_store(
    store: Store, inputs: list[InputFile], plan: IngestPlan, scheduler: str | None, threads: int | None = None
) -> Ingested:
    """Read the unread parts of `inputs` into `store`, which is open for writing, as `plan` specifies.

    The work runs on the cluster at `scheduler`, or else on `threads` threads.
    """
    manifest = store.manifest
    if manifest.parts and manifest.headers_only != plan.read_options.headers_only:
        content, advice = ("headers only", "Add") if manifest.headers_only else ("whole games", "Leave out")
        raise HalfmoveError(f"{store.directory} holds {content}. {advice} `headers_only`, or name another folder.")
    manifest.headers_only = plan.read_options.headers_only
    initial_count = _count_games(store)
    first_added_row = sum(manifest.parts.values())
    initial_source_count = len(manifest.sources)
    sources = _register_sources(store, inputs, plan)
    records = {index: copy.deepcopy(manifest.sources[index]) for index in sources}
    unread_inputs = {index: input_file for index, input_file in sources.items() if not records[index].complete}
    if unread_inputs:
        store.commit()  # so that the store shows as unfinished, however soon this run is stopped
        start_offsets = [0, *accumulate(input_file.size for input_file in unread_inputs.values())]
        jobs = [
            IngestJob(index, unread_inputs[index], records[index], start)
            for index, start in zip(unread_inputs, start_offsets, strict=False)
        ]
        try:
            plan = add_fide_names(plan, sources.values())
            with (
                nullcontext(get_executor(scheduler)) if scheduler else create_thread_executor(threads) as workers,
                show_progress("Reading", start_offsets[-1]) as advance,
            ):
                for commit in write_pending_commits(
                    store.directory, jobs, plan, workers, advance, remote=bool(scheduler)
                ):
                    _apply_commit(store, commit, sources)
        except HalfmoveError as error:
            _unregister_failed_sources(Store.open(store.directory), initial_source_count, str(error))
            raise
    _close_superseded_sources(store, sources.values(), plan)
    store.remove_uncommitted()  # a worker that crashed may have left temporary parts

    reasons = count_reasons(records.values())
    selected_count, unselected_count = (
        sum(getattr(record, name) for record in records.values()) for name in ("games", "unselected")
    )
    if not selected_count + unselected_count:
        raise HalfmoveError(_format_empty_ingest_error(store, list(records.values())))
    _add_late_analyses(store, inputs)
    total_count = _count_games(store)
    warnings = [text for index in records for text in manifest.sources[index].warnings]
    rejected_count = reasons.total()
    reason_counts = dict(reasons.most_common())
    byes = count_byes(store, records.keys(), first_added_row)
    return Ingested(
        store=store.directory,
        games=selected_count - byes.in_sources,
        rejected=rejected_count,
        reasons=reason_counts,
        added=total_count - initial_count - byes.added,
        unselected=unselected_count,
        total_games=total_count - byes.total,
        warnings=tuple(warnings),
        byes=byes.in_sources,
    )


def _count_games(store: Store) -> int:
    """Return the number of rows in `store`, less those that repeat an earlier version of their file."""
    return sum(store.manifest.parts.values()) - sum(source.repeated for source in store.manifest.sources)


def _unregister_failed_sources(store: Store, initial_source_count: int, error_message: str) -> None:
    """Remove from `store` the unread source that `error_message` names, so that no later run retries it.

    If this run read nothing, all sources after the first `initial_source_count` are removed.
    """
    sources = store.manifest.sources
    if not any(source.position for source in sources[initial_source_count:]):
        del sources[initial_source_count:]
    sources[:] = [source for source in sources if source.position or not error_message.startswith(source.name)]
    store.commit()


def _close_superseded_sources(store: Store, input_files: Collection[InputFile], plan: IngestPlan) -> None:
    """Mark as complete the unfinished sources of `store` that `input_files`, read with the same `plan`, replace.

    A file that changed or was removed after an interrupted ingest cannot be resumed.
    """
    locations = {
        name for input_file in input_files for name in (input_file.location or input_file.name, input_file.name)
    } - {"-"}
    signature = plan.compute_signature()
    unfinished = [source for source in store.manifest.sources if not source.complete and source.options == signature]
    for record in unfinished:
        record.complete = (record.place or record.name) in locations
    if unfinished:
        store.commit()


def log_ingest_warnings(ingests: list[Ingested]) -> None:
    """Log the warnings of `ingests`, and one summary of their rejected games."""
    for result in ingests:
        for warning in result.warnings:
            _log.warning(warning)
    reasons = sum((Counter(result.reasons) for result in ingests), Counter[str]())
    if reasons:
        reason_text = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common())
        rejected_paths = ", ".join(str(Store.open(result.store).rejected_file) for result in ingests if result.rejected)
        _log.warning(f"Set aside {format_count(reasons.total(), 'game')} ({reason_text}). See {rejected_paths}")


def _register_sources(store: Store, inputs: list[InputFile], plan: IngestPlan) -> dict[int, InputFile]:
    """Add the new `inputs` to the manifest of `store` under `plan`, and return each distinct one by its index."""
    records = store.manifest.sources
    signature = plan.compute_signature()
    index_by_key = {(record.hash, record.options): index for index, record in enumerate(records)}
    sources: dict[int, InputFile] = {}
    for input_file in inputs:
        if (input_file.hash, signature) not in index_by_key:
            index_by_key[input_file.hash, signature] = len(records)
            records.append(
                SourceRecord(input_file.name, input_file.size, input_file.hash, signature, place=input_file.location)
            )
        sources.setdefault(index_by_key[input_file.hash, signature], input_file)
    return sources


def _apply_commit(store: Store, commit: PendingCommit, inputs: dict[int, InputFile]) -> None:
    """Apply `commit` to `store` in one step. `inputs` maps an index in the manifest's sources to its file."""
    for part, game_count in commit.parts:
        store.publish_part(part, game_count)
    if commit.rejected:
        store.append_rejected(pl.concat(commit.rejected))
    for index, record in commit.records.items():
        store.manifest.sources[index] = record
    completed_indices = [index for index, record in commit.records.items() if record.complete]
    # A part of another store is no revision: it is reconciled already, and may hold superseded versions.
    merge_revisions(store, [index for index in completed_indices if not isinstance(inputs[index], InputPart)])
    store.commit()


def _add_late_analyses(store: Store, inputs: list[InputFile]) -> None:
    """Add to the games of `store` that lack evals those that Lichess computed after `inputs` were downloaded."""
    analysis_paths = {
        input_file.path.with_name(LATE_ANALYSES_FILE_NAME)
        for input_file in inputs
        if input_file.path.suffix == ".ndjson"
    }
    files = [InputFile(path, path.name) for path in sorted(analysis_paths) if path.is_file()]
    if not files or store.manifest.headers_only:
        return
    analysed_games = pl.concat(games for file in files for games in file.iter_games(ReadOptions())).unique("game_id")
    needs_evals = pl.col("game_id").is_in(analysed_games["game_id"].implode()) & pl.col("evals_cp").is_null()
    for part in store.parts:
        if scan_parts([part]).select(needs_evals.any()).collect().item():
            games = scan_parts([part]).with_row_index("index").collect()
            updates = games.filter(needs_evals).select("index", "game_id").join(analysed_games, on="game_id")
            store.rewrite_part(part, games.update(updates, on="index").drop("index"))


def _format_empty_ingest_error(store: Store, records: list[SourceRecord]) -> str:
    """Return the message that explains why the sources in `records` gave `store` no game."""
    names = records[0].name if len(records) == 1 else "these files"
    if not any(record.rejected for record in records):
        warning = next((f" {text}" for record in records for text in record.warnings), "")
        return f"There are no games in {names}.{warning} Give PGN, Lichess or chess.com JSON, or a table."
    rejected = pl.scan_ndjson(
        store.rejected_file.read_bytes(),
        schema={"source": pl.String, "line": pl.Int64, "reason": pl.String, "detail": pl.String},
    )
    source, line, reason, detail = rejected.last().collect().row(0)
    count_text = format_count(count_reasons(records).total(), "game")
    cause = f"{reason} ({detail})" if detail else reason
    return f"No game in {names} could be read ({count_text} tried). {source}, line {line}: {cause}. Mend the file."
