"""The files and stores from which games were read."""

from dataclasses import dataclass, field
from pathlib import Path

from halfmove.games.store import Store, count_reasons, is_store
from halfmove.runtime.errors import HalfmoveError


@dataclass(frozen=True)
class InputFiles:
    """The input paths that the user named, and the store of each. Both are empty for a frame."""

    paths: list[Path] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)

    @property
    def rejected_count(self) -> int:
        """The number of games that were rejected when the stores were ingested."""
        return count_reasons(source for store in self.stores for source in store.manifest.sources).total()

    def check_output_path(self, output: Path) -> None:
        """Raise HalfmoveError if writing `output` would overwrite an input file or write into a store."""
        target = output.resolve()
        input_paths = [path.resolve() for path in self.paths]
        source_names = {source.name for store in self.stores for source in store.manifest.sources if source.games}
        directory_files = {
            (path.parent / name).resolve() for path in input_paths if path.is_dir() for name in source_names
        }
        source_files = (source for source in (*input_paths, *directory_files) if source.is_file())
        if (
            target in input_paths
            or is_store(target.parent)
            or (target.exists() and any(map(target.samefile, source_files)))
        ):
            raise HalfmoveError(f"Writing {output} would overwrite the games or a store. Name another file.")
