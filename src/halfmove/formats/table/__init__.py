"""The reader for tables of results, with one game in each row."""

from halfmove.formats.table.header import is_table
from halfmove.formats.table.reader import iter_table_tasks

__all__ = ["is_table", "iter_table_tasks"]
