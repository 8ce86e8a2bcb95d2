"""The generated tables of docs/figures.md."""

import re

import pytest

from halfmove import HalfmoveError
from tools.generate_figures import PAGE_PATH, TABLE_GENERATORS, format_table, replace_table

PAGE = PAGE_PATH.read_text(encoding="utf-8")


def test_page_has_one_marker_for_each_generator():
    assert re.findall(r"(?m)^<!-- table: (.*) -->$", PAGE) == list(TABLE_GENERATORS)


@pytest.mark.parametrize("name", ["default-curves", "default-errors", "shipped-models"])
def test_table_of_shipped_values_is_current(name, tmp_path):
    assert replace_table(PAGE, name, format_table(TABLE_GENERATORS[name](tmp_path))) == PAGE


def test_replace_table_changes_only_the_named_table():
    template = "<!-- table: a -->\n\n{}\n<!-- end table -->\ntext\n<!-- table: b -->\n\n| b |\n\n<!-- end table -->\n"
    actual = replace_table(template.format("| old |\n"), "a", format_table([["x", "y"], ["1", "2"]]))
    assert actual == template.format("| x | y |\n|---|---|\n| 1 | 2 |\n")


def test_replace_table_rejects_a_missing_end_marker():
    with pytest.raises(HalfmoveError, match="'a', got 0"):
        replace_table("<!-- table: a -->\ntext\n<!-- table: b -->\n<!-- end table -->\n", "a", "| x |\n")


def test_generator_names_the_missing_data(tmp_path):
    with pytest.raises(HalfmoveError, match="matches 'titled-tuesday'"):
        list(TABLE_GENERATORS["forecast"](tmp_path))
