"""The terminal renderer. It omits charts, and prints only the finding of each section."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import cycle

from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.text import Text

from halfmove.render.blocks import Block, Boards, Branch, Heading, Headlines, Note, Paragraph, Tokens, Tree, View
from halfmove.render.game import Game
from halfmove.render.tables import Table
from halfmove.runtime.text import escape_control_characters
lazy from halfmove.render.game_text import print_game

_WIDTH = 100
_TOKEN_STYLES = [f"black on color({number})" for number in (153, 223, 157, 218, 229)]


def print_view(view: View) -> None:
    """Print `view` to standard output, with a blank line between its parts."""
    for index, part in enumerate(_iter_view_parts(view)):
        if index:
            print()
        if isinstance(part, Game):
            print_game(part)
        elif isinstance(part, Tokens):
            _print_tokens(part)
        else:
            print(*part, sep="\n")


def format_view_lines(view: View) -> list[str]:
    """Return the lines that `print_view` prints for `view`, except for game charts and coloured tokens."""
    return [line for part in _iter_view_parts(view) if isinstance(part, list) for line in ("", *part)][1:]


def format_table_lines(table: Table) -> list[str]:
    """Return the header and rows of `table` as lines with aligned columns."""
    cells = [[f"{value} ({detail})" if detail else value for value, detail in row] for row in table.formatted_rows]
    rows = [
        [escape_control_characters(cell) for cell in row]
        for row in ([table.titles] if any(table.titles) else []) + cells
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    is_text = table.is_text

    def pad_cell(cell: str, index: int) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if is_text[index] else padding + cell

    lines = ["  " + "   ".join(pad_cell(cell, index) for index, cell in enumerate(row)).rstrip() for row in rows]
    if not table.wraps_last_column:
        return lines
    indent = " " * (2 + sum(width + 3 for width in widths[:-1]))
    return [
        part for line in lines for part in textwrap.wrap(line, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)
    ]


def _iter_view_parts(view: View) -> Iterator[list[str] | Game | Tokens]:
    """Yield each paragraph of `view` as a list of lines, or as the block itself if it is drawn in colour."""
    if view.subtitle:
        yield [*_wrap_text(view.title), *_wrap_text(view.subtitle)]
    if view.finding:
        yield _wrap_text(f"Simulated games. {view.finding}" if view.simulated else view.finding)
    for block in view.blocks:
        part = block if isinstance(block, Game | Tokens) else _format_block_lines(block)
        if part:
            yield part
    for section in (section for section in view.sections if not section.fold_label):
        summary = section.finding or " ".join(block.text for block in section.blocks if isinstance(block, Note))
        yield _wrap_text(f"{section.title}{f' ({section.badge.lower()})' if section.badge else ''}: {summary}")
    yield from map(_wrap_text, view.group_folded_sections())


def _format_block_lines(block: Block) -> list[str]:
    """Return the lines of `block`, or none if a terminal omits its type."""
    match block:
        case Heading() | Paragraph() | Note():
            return _wrap_text(block.text)
        case Headlines():
            rows = [(figure.label, f"{figure.value}\n{figure.detail}") for figure in block.figures]
            return format_table_lines(Table("", "", ["", ""], rows))
        case Table():
            return [*_wrap_text(block.title), *format_table_lines(block), *_wrap_text(block.caption)]
        case Boards():
            return [
                line
                for board in block.boards
                for line in (*_wrap_text(f"{board.title}: {board.text}"), f"  {board.fen}")
            ]
        case Tree():
            return [*_wrap_text(block.title), *_format_branch_lines(block.branches, 1), *_wrap_text(block.caption)]
    return []


def _format_branch_lines(branches: Sequence[Branch], depth: int) -> Iterator[str]:
    """Yield a line for each of `branches` and their descendants, indented from `depth`."""
    for branch in branches:
        yield escape_control_characters(
            "  " * depth + "  ".join(filter(None, (branch.label, branch.name, branch.detail)))
        )
        yield from _format_branch_lines(branch.branches, depth + 1)


def _print_tokens(tokens: Tokens) -> None:
    """Print `tokens` in alternating colours, separated by vertical bars so that colour is not required."""
    styled_tokens = (
        Text(escape_control_characters(piece), style) for piece, style in zip(tokens.pieces, cycle(_TOKEN_STYLES))
    )
    print(escape_control_characters(tokens.title))
    Console(soft_wrap=True).print(Text("  ") + Text("|").join(styled_tokens))


def _wrap_text(text: str) -> list[str]:
    """Return `text` escaped and wrapped into lines. A path or a URL is never split, so that it can be copied."""
    return textwrap.wrap(escape_control_characters(text), _WIDTH, break_on_hyphens=False, break_long_words=False)
