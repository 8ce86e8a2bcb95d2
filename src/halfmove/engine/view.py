"""The view of the result of `annotate`."""

from halfmove.engine.annotation import Annotated
from halfmove.render.blocks import View
from halfmove.render.result import build_view
from halfmove.runtime.text import format_count


@build_view.register
def _build_annotated_view(result: Annotated) -> View:
    """Return a view that states the counts of games and positions in `result`."""
    finding = (
        f"Added the evals of {result.engine} at {result.nodes:,} nodes to "
        f"{format_count(result.games, 'game')} in {result.store}. "
        f"Of {format_count(result.positions, 'position')}, {result.searched:,} had to be searched."
    )
    if result.skipped:
        finding += f" Skipped {format_count(result.skipped, 'game')} with evals already or no moves."
    return View("Engine evals", finding)
