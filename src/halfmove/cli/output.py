"""Printing results as text or JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from halfmove.runtime.text import escape_control_characters
lazy from halfmove.render.result import build_view
lazy from halfmove.render.text import print_view


def print_result(result: object, as_json: bool, output_path: object = None) -> None:
    """Print the view of `result` and name `output_path` if given, or with `as_json` print `result` as JSON."""
    if as_json:
        return print_json(result)
    print_view(build_view(result))
    return print_lines("", f"Wrote {output_path}.") if output_path else None


def print_lines(*lines: str) -> None:
    """Print each of `lines` with its control characters escaped."""
    for line in lines:
        print(escape_control_characters(line))


def print_json(result: object) -> None:
    """Print `result` as one line of JSON."""
    print(json.dumps(_to_json_value(result), allow_nan=False))


def _to_json_value(value: Any) -> Any:
    """Convert `value` recursively to JSON types. Non-finite floats become None, and unknown types become strings."""
    if dataclasses.is_dataclass(value):
        json_fields = (field for field in dataclasses.fields(value) if field.metadata.get("json", True))
        return {field.name: _to_json_value(getattr(value, field.name)) for field in json_fields}
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    for method_name in ("to_dicts", "to_list", "tolist", "isoformat"):  # frames, series, arrays and dates
        if hasattr(value, method_name):
            return _to_json_value(getattr(value, method_name)())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
