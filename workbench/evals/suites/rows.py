"""The rows of a JSON Lines, JSON or CSV file, each with its place."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from workbench.host.files import read_lines
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json, read_json

MAX_CHARS = 64 * 2**20
"""The most that is read at once: a line, a cell, or a JSON list, which may well be one line."""
_TABLE_SUFFIXES = (".csv", ".tsv")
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
"""Such a column keeps its meaning where it also sets a variable."""

Row = tuple[str, Json | ValueError]
"""A row that cannot be read comes as its fault, so that the rest can still be checked."""


def rows(path: Path, variables: Collection[str] = ()) -> Iterator[Row]:
    """Known keys come in one spelling, and a table's columns for `variables` under that key."""
    lines = read_lines(path, MAX_CHARS)
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return _table_rows(lines, {_plain(name): name for name in variables})
    return _json_rows(lines)


def _json_rows(lines: Iterator[str]) -> Iterator[Row]:
    first = True
    for number, line in enumerate(lines, 1):
        if first and line.lstrip().startswith("["):
            yield from _listed_rows(chain("\n" * (number - 1), [line], lines))
        elif line.strip():
            first = False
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
    """One JSON list has to be read at once, so its size is limited."""
    kept = []
    size = 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > MAX_CHARS:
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
    if not isinstance(row, dict):
        raise ValueError(say("cases.not_an_object"))
    return dict(zip(_keys(list(row)), row.values(), strict=True))


def _table_rows(lines: Iterator[str], variables: dict[str, str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_CHARS)
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    above, delimiter = _find_header(top, variables)
    reader = csv.reader(chain(top[above:], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    number = above + 1
    try:
        header = next(reader)
        sets = {at: variables[_plain(name)] for at, name in enumerate(header) if _plain(name) in variables}
        named = {at: name for at, name in enumerate(header) if at not in sets or _plain(name) in _ALSO_VARIABLES}
        keys = dict(zip(named, _keys([name.strip() or f"#{at + 1}" for at, name in named.items()]), strict=True))
        number = above + reader.line_num + 1
        for cells in reader:
            filled = {at: cell.strip() for at, cell in enumerate(cells) if cell.strip()}
            if max(filled, default=0) >= len(header):
                yield _line(number), ValueError(say("cases.extra_cells", columns=len(header), delimiter=delimiter))
            elif filled and cells != header and cells != [_FENCE]:
                row: Json = {key: filled.get(at, "") for at, key in keys.items() if at in filled or key == "input"}
                values = {sets[at]: cell for at, cell in filled.items() if at in sets}
                yield _line(number), _with_variables(row, values) if sets else row
            number = above + reader.line_num + 1
    except (csv.Error, ValueError) as error:
        raise InputError(about(_line(number), say("cases.not_csv", problem=str(error)))) from None


def _with_variables(row: Json, values: dict[str, str]) -> Json:
    listed = read_json(row.get("variables", "{}"))
    return row | {"variables": listed | values if isinstance(listed, dict) else listed}


def _find_header(top: list[str], variables: Collection[str]) -> tuple[int, str]:
    """The header is the first line that names an input or a variable. What splits it splits the rest."""
    for index, line in enumerate(top):
        for delimiter in ",;\t|":
            names = set(map(_plain, next(csv.reader([line], delimiter=delimiter), [])))
            if {"input", "messages", "variables"} & set(map(_KEYS.get, names)) or names.intersection(variables):
                return index, delimiter
    raise InputError(say("cases.no_header"))


def _line(number: int) -> str:
    return say("cases.line", number=number)


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').lower())


def _keys(names: list[str]) -> list[str]:
    """Of two spellings of a key, the usual one wins and the other stays unknown. Two others are ambiguous."""
    usual = set(map(_plain, names)) & SPELLINGS.keys()
    keys = [_KEYS.get(_plain(name), name) for name in names]
    keys = [name if key in usual and _plain(name) != key else key for name, key in zip(names, keys, strict=True)]
    if twice := next((key for key in SPELLINGS if keys.count(key) > 1), None):
        raise ValueError(
            say("cases.twins", names=[name for name, key in zip(names, keys, strict=True) if key == twice])
        )
    return keys
