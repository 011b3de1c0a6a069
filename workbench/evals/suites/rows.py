"""The rows of a JSON Lines or CSV file, each with its line number."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from workbench.host.files import read_lines
from workbench.types.errors import InputError
from workbench.types.schemas import Json, read_json

MAX_LINE_CHARS = 8 * 2**20
_TABLE_SUFFIXES = (".csv", ".tsv")
_LINES_ABOVE_HEADER = 20
_SPELLINGS = {
    "id": ("case", "case_id", "test_id"),
    "input": ("prompt", "question", "query", "user", "request", "user_input"),
    "tools": ("functions", "function"),
    "schema": ("output_schema", "json_schema"),
    "language": ("lang",),
    "category": ("kind", "group", "tag"),
    "expect": ("expected", "expected_output", "expected_answer", "answer", "target"),
    "calls": ("expected_calls", "expected_call", "expect_calls", "tool_calls", "expected_tool_calls"),
    "ground_truth": ("possible_answer",),
    "data": ("expected_data", "expected_json"),
    "contains": ("expected_text",),
    "tool": ("expected_tool", "expected_name", "expected_function", "tool_name"),
    "arguments": ("expected_arguments", "expected_args", "args"),
}
_KEYS = {spelling: key for key, spellings in _SPELLINGS.items() for spelling in spellings}

Row = tuple[int, Json | ValueError]
"""A row that cannot be read comes as its fault, so that the rest can still be checked."""


def rows(path: Path) -> Iterator[Row]:
    """Keys come in one spelling. Blank rows and blank cells are left out."""
    reader = _table_rows if path.suffix.lower() in _TABLE_SUFFIXES else _json_rows
    return reader(read_lines(path, MAX_LINE_CHARS))


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = read_json(line.strip())
                if not isinstance(row, dict):
                    raise ValueError('expected one object on each line, such as {"input": "..."}')
                yield number, dict(zip(_keys(list(row)), row.values(), strict=True))
            except ValueError as error:
                yield number, ValueError(str(error).replace("at line 1, column", "at column"))


def _table_rows(lines: Iterator[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARS)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    above, delimiter = _find_header(top)
    reader = csv.reader(chain(top[above:], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    number = above + 1
    try:
        header = next(reader)
        keys, number = _keys(header), above + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(keys) :]):
                yield number, ValueError(f"more cells than the header's {len(keys)}; quote cells that hold {delimiter}")
            elif cells != header and (row := {k: v.strip() for k, v in zip(keys, cells, strict=False) if v.strip()}):
                yield number, row
            number = above + reader.line_num + 1
    except (csv.Error, ValueError) as error:
        raise InputError(f"line {number}: not valid CSV: {error}") from None


def _find_header(top: list[str]) -> tuple[int, str]:
    """The header is the first line that names an input column. What splits it splits the rest."""
    for index, line in enumerate(top):
        for delimiter in ",;\t|":
            if {"input", "messages"} & set(map(_key, next(csv.reader([line], delimiter=delimiter), []))):
                return index, delimiter
    raise InputError("no header row names an `input` column")


def _key(name: str) -> str:
    plain = re.sub(r"[\s-]+", "_", name.strip().strip('"').lower())
    return _KEYS.get(plain, plain)


def _keys(names: list[str]) -> list[str]:
    """Of two spellings of a key, the usual one wins. Two others are ambiguous."""
    usual = {name.strip().lower() for name in names} & _SPELLINGS.keys()
    keys = [name if _key(name) in usual and name.strip().lower() not in usual else _key(name) for name in names]
    for key in _SPELLINGS:
        if keys.count(key) > 1:
            twins = " and ".join(f"`{name}`" for name in names if _key(name) == key)
            raise ValueError(f"{twins} mean the same; keep one")
    return keys
