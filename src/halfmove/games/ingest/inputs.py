"""Resolving the user's arguments, such as directories, pipes, stores and downloads, to input files."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from compression import zstd
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, cast

from halfmove.formats.containers.archives import is_compressed, is_hidden_path
from halfmove.games.frames import is_frame
from halfmove.games.ingest.files import InputFile, InputPart
from halfmove.games.store import Store, is_store
from halfmove.games.unfinished import check_finished
from halfmove.runtime.cache import CacheKind, create_temporary_directory, get_cache_path, get_cache_root
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Source, StrPath
from halfmove.sources.downloads import download_source
from halfmove.sources.names import is_source


def list_sources(games: Source) -> list[StrPath]:
    """Return `games` as a non-empty list of paths or download sources. A frame raises HalfmoveError."""
    if is_frame(games):
        raise HalfmoveError("This needs files, not a frame. Write the frame with halfmove.export first.")
    sources: list[StrPath] = [games] if isinstance(games, str | os.PathLike) else list(cast(Sequence[StrPath], games))
    if not sources:
        raise HalfmoveError("No games were named. Give a file, a folder or a store.")
    return sources


def list_inputs(
    source: StrPath, cleanup: ExitStack, *, excluded_directory: Path | None = None, limit: int | None = None
) -> list[InputFile]:
    """Return the files that `source`, one GAMES argument, refers to, skipping `excluded_directory`.

    `cleanup` removes any temporary copy. A download fetches no more than `limit` games need.
    """
    path = expand_path(source)
    if source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise HalfmoveError("Nothing is piped to standard input. Pipe games in, or name a file.")
        return [_spool_pipe(sys.stdin.buffer, "standard input", cleanup)]
    if is_source(str(source)) and not os.path.lexists(path):
        download_directory = get_cache_path(CacheKind.DOWNLOADS)
        return [
            InputFile(file, file.relative_to(download_directory).as_posix())
            for file in download_source(str(source), limit)
        ]
    if source == "" or not path.exists():
        raise HalfmoveError(f"There is no file or folder {str(source)!r}. Check the name.")
    if path.is_dir():
        input_files = list(_iter_directory_inputs(path, path.resolve().name, excluded_directory, set()))
        if not input_files:
            raise HalfmoveError(f"{path} holds no games. Name a folder of game files.")
        return input_files
    if not path.is_file():
        return [_spool_pipe(cleanup.enter_context(path.open("rb")), path.name, cleanup)]
    return [InputFile(path, sanitize_name(path.name))]


def _iter_directory_inputs(
    directory: Path, name: str, excluded_directory: Path | None, visited: set[Path]
) -> Iterator[InputFile]:
    """Yield the files under `directory`, or a store's parts, with names prefixed by `name`.

    Hidden paths, the cache and `excluded_directory` are skipped, and an unfinished store is refused. `visited` collects
    resolved directories, to stop at cycles of symbolic links.
    """
    if directory.resolve() in visited or (excluded_directory and directory.resolve() == excluded_directory.resolve()):
        return
    visited.add(directory.resolve())
    if is_store(directory):
        store = Store.open(directory)
        check_finished(store)
        yield from (InputPart(part, sanitize_name(f"{name}/{part.name}")) for part in store.parts)
        return
    for path in sorted(directory.iterdir(), key=lambda path: path.name):
        if path.is_dir() and not is_hidden_path(path.name) and path.resolve() != get_cache_root().resolve():
            yield from _iter_directory_inputs(path, f"{name}/{path.name}", excluded_directory, visited)
        elif path.is_file() and not is_hidden_path(path.name):
            yield InputFile(path, sanitize_name(f"{name}/{path.name}"), is_explicit=False)


def sanitize_name(name: str) -> str:
    """Return the file name `name` with any invalid Unicode replaced."""
    return name.encode("utf-8", "replace").decode()  # a file's name need not be valid Unicode


def _spool_pipe(pipe: BinaryIO, name: str, cleanup: ExitStack) -> InputFile:
    """Copy `pipe` to a compressed temporary file called `name` in messages, which `cleanup` removes.

    The copy can be hashed and resumed like any other file.
    """
    path = cleanup.enter_context(create_temporary_directory()) / "piped"
    if sys.platform != "win32":  # importing Polars stops Ctrl-C from interrupting a blocked read
        signal.siginterrupt(signal.SIGINT, True)
    head = pipe.read(64)
    with path.open("wb") as file:
        if is_compressed(head):
            file.write(head)
            shutil.copyfileobj(pipe, file)
        else:
            with zstd.open(file, "wb", level=1) as compressor:
                compressor.write(head)
                while chunk := pipe.read(1 << 20):
                    compressor.write(chunk)
    return InputFile(path, name)
