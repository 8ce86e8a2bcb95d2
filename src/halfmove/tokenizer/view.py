"""A trained tokenizer, and tokenizers side by side."""

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Tokens, View
from halfmove.render.charts import Field
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.text import format_count
from halfmove.tokenizer.comparison import Compared
from halfmove.tokenizer.model import Trained


@build_view.register
def _build_trained_view(trained: Trained) -> View:
    """Return the view of the `trained` tokenizer."""
    return View("A tokenizer", f"A tokenizer of {format_count(trained.size, 'token')}: {trained.card.summary()}.")


@build_view.register
def _build_comparison_view(comparison: Compared) -> View:
    """Return the view of `comparison`: each tokenizer's split of the example, a chart and a table."""
    best = min(comparison.tokenizers, key=lambda metrics: metrics.tokens_per_ply)
    finding = (
        f"On {comparison.plies:,} plies of {format_count(comparison.games, 'game')} ({comparison.data}), the "
        f"most compact is {best.name}, "
        f"with {best.tokens_per_ply:.3f} tokens a ply."
    )
    header: Header = [
        "Tokenizer",
        "Size",
        ("Tokens a ply", ".3f"),
        ("Moves whole", ".1%"),
        ("Plies a second", ",.0f"),
        "Lossless",
    ]
    rows = [
        (
            metrics.name,
            metrics.size,
            metrics.tokens_per_ply,
            metrics.whole_moves,
            round(metrics.plies_per_second, -3),
            metrics.lossless,
        )
        for metrics in comparison.tokenizers
    ]
    table = Table("measures", "Side by side", header, rows)
    plot = charts.build_bar_plot(
        table.frame, Field("tokenizer", "Tokenizer"), Field("tokens_a_ply", "Tokens a ply", ".2f")
    )
    blocks: list[Block] = [
        *(
            Tokens(f"{metrics.name}, {format_count(len(metrics.pieces), 'token')}:", metrics.pieces)
            for metrics in comparison.tokenizers
        ),
        Chart("tokens", "Tokens a ply", "Fewer is better.", plot),
        table,
    ]
    return View("Tokenizers", finding, blocks)
