"""The page renderer: one self-contained HTML document, whose security policy forbids network requests."""

import base64
import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import jinja2
import polars as pl
import polars.selectors as cs
from markupsafe import Markup
lazy import vl_convert

from halfmove.render.blocks import Note, Section, View
from halfmove.render.boards import encode_board, encode_puzzle, get_piece_svgs, render_diagram_url
from halfmove.render.cards import encode_cards
from halfmove.render.charts import VEGA_LITE_VERSION
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import copy_prebuilt_directory, get_code_cache_directory
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.spreadsheets import escape_csv_formulas
from halfmove.runtime.text import escape_control_characters, truncate_text
from halfmove.runtime.version import VERSION

MAX_PAGE_BYTES = 4_900_000
_MAX_TEXT_LENGTH = 1_500  # characters; only text from an input file can exceed it
_OMITTED_BLOCK_NOTE = Note("A part of this section is left out, to keep the page under 5 MB.")


def write_page(view: View, path: Path) -> None:
    """Write `view` to `path` as an HTML page."""
    write_file(path, render_page(view).encode())


def write_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically. An OSError other than a broken pipe becomes a HalfmoveError."""
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HalfmoveError(f"Cannot write {path}: {error.strerror}. Write somewhere else.") from error


def render_page(view: View) -> str:
    """Return `view` as an HTML page. The largest blocks are replaced by a note until it fits MAX_PAGE_BYTES."""
    opening_sections = [Section("result", "", view.finding, view.blocks)] if view.blocks or not view.sections else []
    sections = [*opening_sections, *view.sections]
    while len((html := _render_document(replace(view, sections=sections))).encode()) > MAX_PAGE_BYTES:
        blocks = [(section, block) for section in sections for block in section.blocks]
        _, largest_block = max(
            blocks, key=lambda pair: len(render_section(replace(pair[0], blocks=[pair[1]])).encode())
        )
        sections = [
            replace(
                section, blocks=[_OMITTED_BLOCK_NOTE if block is largest_block else block for block in section.blocks]
            )
            for section in sections
        ]
    return html


def _render_document(view: View) -> str:
    """Return the HTML of `view` with no size limit. A view without opening blocks starts with a list of findings."""
    kinds = {block.kind for section in view.sections for block in section.blocks}
    block_scripts = [f"{kind}.js" for kind in ("puzzles", "cards") if kind in kinds]
    scripts = [_load_vega_bundle()] if "chart" in kinds else []
    scripts.append(read_assets("squares.js", "board.js", *block_scripts, "page.js"))
    template = get_template_environment().get_template("page.html")
    return template.render(
        view=view,
        sections=[section for section in view.sections if not section.fold_label],
        render_section=render_section,
        style=Markup(read_assets("theme.css", "board.css", "page.css")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=" ".join(compute_csp_hash(script) for script in scripts),
        version=VERSION,
    )


def render_section(section: Section) -> Markup:
    """Return `section` as an HTML fragment."""
    return Markup(get_template_environment().get_template("section.html").render(section=section))


def format_csv(data: pl.DataFrame) -> str:
    """Return `data` as CSV, with spreadsheet formulas escaped and floats rounded to six significant digits."""
    return escape_csv_formulas(data).with_columns(cs.float().round_sig_figs(6)).write_csv()


@cache
def get_template_environment() -> jinja2.Environment:
    """Return the shared Jinja environment, which escapes all output."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("halfmove.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_sanitise_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Jinja's `tojson` escapes <, > and &, so no text can end the script element that holds it.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "csv": format_csv,
        "diagram": render_diagram_url,
        "encode_board": encode_board,
        "encode_puzzle": encode_puzzle,
        "encode_cards": encode_cards,
    }
    environment.globals["pieces"] = get_piece_svgs()
    return environment


def _sanitise_value(value: object) -> object:
    """Return `value` truncated and with control characters escaped if it is a plain string, or else unchanged.

    Control characters could reorder the surrounding text or fail to encode.
    """
    return escape_control_characters(truncate_text(value, _MAX_TEXT_LENGTH)) if type(value) is str else value


def get_script_cache_directory() -> Path:
    """Return the directory in which the Vega bundle for the installed versions is cached."""
    return get_code_cache_directory() / f"vega-{VEGA_LITE_VERSION}-{metadata.version('vl-convert-python')}"


@cache
def _load_vega_bundle() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script. Bundling takes seconds, so it is cached on disk."""
    directory = get_script_cache_directory()
    copy_prebuilt_directory(directory)
    bundle_path = directory / "bundle.js"
    with suppress(OSError):
        return bundle_path.read_bytes().decode()
    script = str(vl_convert.javascript_bundle(vl_version=VEGA_LITE_VERSION))
    with suppress(OSError):
        bundle_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(bundle_path) as temporary_path:
            temporary_path.write_bytes(script.encode())
    return script


def read_assets(*names: str) -> str:
    """Return the concatenated text of the files `names` in the templates directory."""
    return "".join((resources.files("halfmove.render") / "templates" / name).read_text("utf-8") for name in names)


def compute_csp_hash(script: str) -> str:
    """Return the hash source with which a content security policy allows the inline `script`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
