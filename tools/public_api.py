"""Introspection of the public functions, result classes and commands."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import typer

import halfmove
from halfmove.cli.main import app


def iter_exports() -> Iterator[tuple[str, Any]]:
    """Yield each exported name, qualified by its subpackage, with its value."""
    for name in halfmove.__all__:
        value = getattr(halfmove, name)
        if isinstance(value, types.ModuleType):
            yield from ((f"{name}.{member}", getattr(value, member)) for member in value.__all__)
        else:
            yield name, value


def get_functions() -> dict[str, Callable[..., Any]]:
    """Return the exported functions by qualified name."""
    return {name: value for name, value in iter_exports() if inspect.isfunction(value)}


def get_classes() -> dict[str, type]:
    """Return the exported classes by qualified name."""
    return {name: value for name, value in iter_exports() if inspect.isclass(value)}


def get_commands(group: Any = None, prefix: str = "") -> dict[str, Any]:
    """Return the commands under `group`, by default the whole program, keyed by `prefix` and their full name."""
    commands = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        is_group = hasattr(command, "commands")
        commands |= get_commands(command, f"{prefix}{name} ") if is_group else {prefix + name: command}
    return commands


def get_function_name(command_name: str) -> str:
    """Return the qualified name of the function that the command `command_name` calls."""
    return "find_mistakes" if command_name == "mistakes" else command_name.replace(" ", ".")


def get_attribute_types(result_type: type) -> dict[str, Any]:
    """Return the annotation of each public field and property of `result_type`."""
    fields = dataclasses.fields(result_type) if dataclasses.is_dataclass(result_type) else ()
    annotations = {field.name: field.type for field in fields}
    for name, member in vars(result_type).items():
        if isinstance(member, property | functools.cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            annotations[name] = getter.__annotations__["return"]
    return {name: annotation for name, annotation in annotations.items() if not name.startswith("_")}


def find_dataclasses(annotation: Any) -> list[type]:
    """Return the dataclasses that `annotation` mentions, at any depth."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.evaluate()
    if dataclasses.is_dataclass(annotation):
        return [annotation]
    return list(
        dict.fromkeys(match for argument in typing.get_args(annotation) for match in find_dataclasses(argument))
    )
