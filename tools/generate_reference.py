"""Write the reference pages from the docstrings and the command definitions: `python -m tools.generate_reference`."""

import annotationlib
import dataclasses
import enum
import inspect
import re
import textwrap
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tools import public_api

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
_GENERATED_MARKER = "<!-- The rest of this page is written by `python -m tools.generate_reference`. -->\n"
_SHARED_PANELS = ("Choosing games", "Reading files", "Many machines")
_SECTION_TITLE = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples?):\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\*{0,2}\w+(?:, \w+)*):(.*?)(?=^\S|\Z)", re.MULTILINE | re.DOTALL)
_MODULE_PREFIX = re.compile(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z])")


def parse_docstring(documented: object) -> dict[str, str]:
    """Return the sections of the Google-style docstring of `documented` by title, with the description under ""."""
    description, *parts = _SECTION_TITLE.split(inspect.getdoc(documented) or "")
    bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
    return {"": description.strip(), **dict(zip(parts[::2], bodies, strict=True))}


def parse_entries(section: str) -> dict[str, str]:
    """Return the description of each name in an Args, Attributes or Raises `section`."""
    entries = _ENTRY.findall(section)
    return {name.lstrip("*"): " ".join(text.split()) for names, text in entries for name in names.split(", ")}


def collect_result_types() -> dict[type, str]:
    """Return the heading of each exported class, and of each dataclass whose JSON is nested in one."""
    headings = {result_type: name for name, result_type in public_api.get_classes().items()}
    queue = list(headings)
    for parent in queue:
        for field in dataclasses.fields(parent) if dataclasses.is_dataclass(parent) else ():
            is_in_json = field.metadata.get("json", True) and not field.name.startswith("_")
            for child in public_api.find_dataclasses(field.type) if is_in_json else ():
                if child not in headings and child.__module__.startswith("halfmove."):
                    headings[child] = f"{child.__name__} in {headings[parent].split()[0]}.{field.name}"
                    queue.append(child)
    return headings


def _format_type(annotation: Any) -> str:
    """Return `annotation` as inline code, without module names."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    text = annotation if isinstance(annotation, str) else annotationlib.type_repr(annotation)
    return f"`{_MODULE_PREFIX.sub('', text)}`"


def _format_table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Return a Markdown table of `header` and `rows` as one paragraph, or no paragraph if there are no rows."""
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows])
    return ["\n".join([next(lines), "|" + "---|" * len(header), *lines])] if rows else []


def _format_signature(name: str, function: Callable[..., Any]) -> str:
    """Return a call of `function` under `name` as inline code, with defaults and without annotations."""
    parameters = inspect.signature(function).parameters.values()
    unannotated = [
        parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(unannotated)}`"


def _describe_parameter(parameter: Any) -> list[str]:
    """Return the names, values, default and help of the command-line `parameter`."""
    annotation = parameter.type_descriptor.annotation
    choices = typing.get_args(annotation) if typing.get_origin(annotation) is typing.Literal else ()
    if inspect.isclass(annotation) and issubclass(annotation, enum.Enum):
        choices = [member.value for member in annotation]
    is_argument = parameter.param_type_name == "argument"
    names = [parameter.metavar or parameter.name.upper()] if is_argument else parameter.opts + parameter.secondary_opts
    values = ", ".join(f"`{choice}`" for choice in choices) or _format_type(annotation).replace(" | None", "")
    has_default = parameter.default is not None and parameter.default is not False
    default = "required" if parameter.required else f"`{parameter.default}`" if has_default else ""
    formatted_names = ", ".join(f"`{name}`" for name in names)
    return [formatted_names, "flag" if annotation is bool else values, default, parameter.help or ""]


def _is_game_option(parameter: Any) -> bool:
    """Return whether `parameter` is one of the options that every command on games shares."""
    return getattr(parameter, "rich_help_panel", None) in _SHARED_PANELS


def _iter_command_paragraphs() -> Iterator[str]:
    """Yield the paragraphs that describe the game options and every command."""
    commands = public_api.get_commands()
    header = ["Parameter", "Type", "Default", "Meaning"]
    yield "## Game options"
    yield from _format_table(header, list(map(_describe_parameter, filter(_is_game_option, commands["info"].params))))
    yield "## Commands"
    for name, command in commands.items():
        yield f"### {name}"
        yield " ".join(command.help.split())
        rows = [_describe_parameter(parameter) for parameter in command.params if not _is_game_option(parameter)]
        yield from _format_table(header, rows)
        shared = "It also takes the [game options](#game-options). " * any(map(_is_game_option, command.params))
        function_name = public_api.get_function_name(name)
        yield f"{shared}In Python it is [`{function_name}`](functions.md#{function_name.replace('.', '')})."


def _iter_function_paragraphs() -> Iterator[str]:
    """Yield the paragraphs that describe every exported function."""
    for name, function in public_api.get_functions().items():
        sections = parse_docstring(function)
        meanings = parse_entries(sections.get("Args", ""))
        signature = inspect.signature(function)
        yield from (f"## {name}", _format_signature(f"halfmove.{name}", function), sections[""])
        rows = [
            [f"`{key}`", _format_type(value.annotation), meanings[key]] for key, value in signature.parameters.items()
        ]
        yield from _format_table(["Parameter", "Type", "Meaning"], rows)
        returned = sections.get("Returns") or sections.get("Yields")
        if returned:
            yield f"**Returns** {_format_type(signature.return_annotation)}: {returned}"
        yield from (f"**Raises** `{error}`: {text}" for error, text in parse_entries(sections["Raises"]).items())
        yield f"```pycon\n{sections.get('Example') or sections['Examples']}\n```"


def _iter_result_paragraphs() -> Iterator[str]:
    """Yield the paragraphs that describe the documented attributes and the methods of every result class."""
    for result_type, heading in collect_result_types().items():
        sections = parse_docstring(result_type)
        meanings = parse_entries(sections.get("Attributes", ""))
        yield from (f"## {heading}", sections[""])
        attribute_types = public_api.get_attribute_types(result_type).items()
        rows = [[f"`{name}`", _format_type(hint), meanings[name]] for name, hint in attribute_types if name in meanings]
        yield from _format_table(["Attribute", "Type", "Meaning"], rows)
        methods = [
            [_format_signature(name, member), " ".join(parse_docstring(member)[""].split())]
            for name, member in vars(result_type).items()
            if inspect.isfunction(member) and not name.startswith("_") and " in " not in heading
        ]
        yield from _format_table(["Method", "Meaning"], methods)


def generate_pages() -> dict[Path, str]:
    """Return the full text of each reference page by path: its written introduction, then the generated part."""
    paragraphs_by_page = {
        DOCS_DIRECTORY / "reference.md": _iter_command_paragraphs(),
        DOCS_DIRECTORY / "functions.md": _iter_function_paragraphs(),
        DOCS_DIRECTORY / "results.md": _iter_result_paragraphs(),
    }
    pages = {}
    for path, paragraphs in paragraphs_by_page.items():
        introduction = path.read_text(encoding="utf-8").partition(_GENERATED_MARKER)[0]
        pages[path] = introduction + _GENERATED_MARKER + "\n" + "\n\n".join(paragraphs) + "\n"
    return pages


if __name__ == "__main__":
    for page_path, page_text in generate_pages().items():
        page_path.write_text(page_text, encoding="utf-8", newline="\n")
