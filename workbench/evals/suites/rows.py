"""Reads the rows of a JSON Lines, JSON or CSV file, each with its place, for `reader` to make cases of."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from workbench.host.files import TABLE_SUFFIXES, read_lines
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json, read_json

MAX_CHARS = 64 * 2**20
"""The most that is read at once: a line, a cell, or a JSON list, which may well be one line."""
_LINES_ABOVE_HEADER = 20
_FENCE = "```"
"""It ends a table that was copied from a chat."""

SPELLINGS = {
    "id": ("case", "case_id", "test_id"),
    "input": ("prompt", "question", "query", "user", "request", "user_input"),
    "messages": ("history",),
    "system": ("system_prompt",),
    "variables": ("vars",),
    "tools": ("functions", "function"),
    "schema": ("output_schema", "json_schema"),
    "language": ("lang",),
    "category": ("kind", "group", "tag"),
    "expect": ("expected", "expected_output", "expected_answer", "expected_result", "answer", "target"),
    "calls": ("call", "expected_calls", "expected_call", "expect_calls", "tool_calls", "expected_tool_calls"),
    "ground_truth": ("possible_answer",),
    "data": ("expected_data", "expected_json"),
    "contains": ("expected_text",),
    "tool": ("expected_tool", "expected_name", "expected_function", "tool_name"),
    "arguments": ("expected_arguments", "expected_args", "args"),
    "leaderboard": (),
}
"""Every key of a case, and its other spellings."""
_KEYS = {spelling: key for key, spellings in SPELLINGS.items() for spelling in (key, *spellings)}
_ALSO_VARIABLES = ("id", "input", "language", "category")
"""A column of one of these names keeps its usual meaning, even where a variable has the same name and is set by it."""

Row = tuple[str, Json | ValueError]
"""A row comes with its place in the file, such as "line 3".

One that cannot be read comes as a ValueError, so that the rest can still be checked.
"""


def rows(path: Path, variables: Collection[str] = ()) -> Iterator[Row]:
    """Yields a file's rows, with known keys in their usual spelling.

    A table's columns that are named after one of `variables` come together under the key "variables".
    """
    lines = read_lines(path, MAX_CHARS)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _table_rows(lines, {_normalised(name): name for name in variables})
    return _json_rows(lines)


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    is_first_row = True
    for number, line in enumerate(lines, 1):
        if is_first_row and line.lstrip().startswith("["):
            # The blank lines are put back, for a fault to name the right line.
            blank_lines = "\n" * (number - 1)
            yield from _listed_rows(chain(blank_lines, [line], lines))
        elif line.strip():
            is_first_row = False
            yield _line(number), _parsed(line, number)


def _parsed(line: str, number: int) -> Json | ValueError:
    try:
        return _keyed(read_json(line.strip()))
    except ValueError as error:
        try:
            # Read again at its place in the file, for the fault to name the right line.
            read_json("\n" * (number - 1) + line.strip())
        except ValueError as placed:
            return placed
        return error


def _listed_rows(lines: Iterator[str]) -> Iterator[Row]:
    """Yields the items of a file that is one JSON list. That has to be read at once, so its size is limited."""
    kept = []
    size = 0
    for line in lines:
        kept.append(line)
        size += len(line)
        if size > MAX_CHARS:
            raise InputError(say("cases.list_too_large", megabytes=MAX_CHARS // 2**20))
    try:
        items = read_json("".join(kept))
    except ValueError as error:
        raise InputError(str(error)) from None
    for number, item in enumerate(items, 1):
        try:
            yield say("cases.item", number=number), _keyed(item)
        except ValueError as error:
            yield say("cases.item", number=number), error


def _keyed(row: object) -> Json:
    """Returns the row with its keys in their usual spelling. Raises ValueError if it is no JSON object."""
    if not isinstance(row, dict):
        raise ValueError(say("cases.not_an_object"))
    return dict(zip(_keys(list(row)), row.values(), strict=True))


def _table_rows(lines: Iterator[str], variables: dict[str, str]) -> Iterator[Row]:
    """Yields a table's rows. `variables` gives each variable's name by the normalised name of its column."""
    csv.field_size_limit(MAX_CHARS)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    lines_above, delimiter = _find_header(top, variables)
    reader = csv.reader(chain(top[lines_above:], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    number = lines_above + 1
    try:
        columns = _Columns(next(reader), variables)
        number = lines_above + reader.line_num + 1
        for cells in reader:
            filled = {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}
            width = len(columns.header)
            if max(filled, default=0) >= width:
                yield _line(number), ValueError(say("cases.extra_cells", columns=width, delimiter=delimiter))
            elif filled and cells not in (columns.header, [_FENCE]):
                yield _line(number), columns.row(filled)
            number = lines_above + reader.line_num + 1
    except (csv.Error, ValueError) as error:
        raise InputError(about(_line(number), say("cases.not_csv", problem=str(error)))) from None


class _Columns:
    """What each column of a table holds: a key of the row, a variable, or both."""

    def __init__(self, header: list[str], variables: dict[str, str]) -> None:
        self.header = header
        self._variables: dict[int, str] = {}
        key_names: dict[int, str] = {}
        for index, heading in enumerate(header):
            name = _normalised(heading)
            if name in variables:
                self._variables[index] = variables[name]
            if name not in variables or name in _ALSO_VARIABLES:
                key_names[index] = heading.strip() or f"#{index + 1}"
        keys = _keys(list(key_names.values()))
        self._keys = dict(zip(key_names, keys, strict=True))

    def row(self, filled: dict[int, str]) -> Json:
        """Makes a row of the cells that are not blank, given by their column. A blank input is kept."""
        row: Json = {}
        for index, key in self._keys.items():
            if index in filled or key == "input":
                row[key] = filled.get(index, "")
        if self._variables:
            variables = read_json(row.get("variables", "{}"))
            if isinstance(variables, dict):
                variables |= {self._variables[index]: filled[index] for index in filled if index in self._variables}
            row["variables"] = variables
        return row


def _find_header(top: list[str], variables: Collection[str]) -> tuple[int, str]:
    """Returns the number of lines above the header, and the delimiter that splits it and so the whole table.

    The header is the first line that names an input or a variable.
    """
    for index, line in enumerate(top):
        for delimiter in ",;\t|":
            headings = next(csv.reader([line], delimiter=delimiter), [])
            names = {_normalised(heading) for heading in headings}
            names_an_input = any(_KEYS.get(name) in ("input", "messages", "variables") for name in names)
            if names_an_input or names.intersection(variables):
                return index, delimiter
    raise InputError(say("cases.no_header"))


def _line(number: int) -> str:
    return say("cases.line", number=number)


def _normalised(name: str) -> str:
    """Returns a key or heading in the form in which it is looked up: "Expected Output" becomes expected_output."""
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').lower())


def _keys(names: list[str]) -> list[str]:
    """Returns the key that each name stands for. An unknown name stays as it is.

    Given both `input` and its other spelling `prompt`, it leaves `prompt` as an unknown name. Given two other
    spellings, such as `prompt` and `query`, it cannot choose and raises ValueError.
    """
    normalised_names = {_normalised(name) for name in names}
    keys = []
    for name in names:
        key = _KEYS.get(_normalised(name))
        yields_to_usual_spelling = key in normalised_names and key != _normalised(name)
        keys.append(name if key is None or yields_to_usual_spelling else key)
    for known_key in SPELLINGS:
        if keys.count(known_key) > 1:
            twins = [name for name, key in zip(names, keys, strict=True) if key == known_key]
            raise ValueError(say("cases.twins", names=twins))
    return keys
