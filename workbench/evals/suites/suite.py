"""Loads a suite as a checked copy of its cases, which is kept on disk so that memory does not grow with it."""

import hashlib
import os
import random
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from workbench.evals.suites.case import Case
from workbench.evals.suites.reader import SuiteFile, language_in
from workbench.host import paths
from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.schemas import parameters_by_name

_MANY_TOOL_SETS = 10
"""With at least this many different sets of tools, `Suite.halves` keeps the cases of each set together."""


class _CaseTable:
    """The cases of a suite as JSON in a temporary database, shared by all its parts and samples."""

    def __init__(self) -> None:
        # An empty name makes a private file that SQLite deletes, also after a kill.
        self.db = sqlite3.connect("", check_same_thread=False)
        self.db.execute("CREATE TABLE cases (position INTEGER PRIMARY KEY, id TEXT UNIQUE, body TEXT)")
        self.count = 0
        self.fills_input = False
        weakref.finalize(self, self.db.close)

    def add(self, case: Case) -> None:
        self.db.execute("INSERT INTO cases VALUES (?, ?, ?)", (self.count, case.id, case.model_dump_json()))
        self.count = self.count + 1
        self.fills_input = self.fills_input or case.fills_input

    def body(self, position: int) -> str:
        (body,) = self.db.execute("SELECT body FROM cases WHERE position = ?", (position,)).fetchone()
        return str(body)


@dataclass(frozen=True)
class Suite:
    """A sequence of cases: all those that were loaded, or a selection of them."""

    name: str
    description: str
    notes: list[str]
    """What the user should know of it, such as a column that is not used."""
    _copy: _CaseTable
    _positions: Sequence[int]
    """Where this selection's cases stand in `_copy`, the table of all that were loaded."""

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Case]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Case:
        return Case.model_validate_json(self._copy.body(self._positions[index]))

    def __setitem__(self, index: int, case: Case) -> None:
        row = case.model_dump_json(), self._positions[index]
        self._copy.db.execute("UPDATE cases SET body = ? WHERE position = ?", row)

    def find(self, case_id: str) -> Case | None:
        row = self._copy.db.execute("SELECT body FROM cases WHERE id = ?", (case_id,)).fetchone()
        return Case.model_validate_json(row[0]) if row else None

    @property
    def fills_input(self) -> bool:
        """Whether a case needs the preset's own input."""
        return self._copy.fills_input

    @property
    def is_whole(self) -> bool:
        """Whether it has every case that was loaded, and is not a slice, a sample or a half."""
        return len(self) == self._copy.count

    def fingerprint(self) -> str:
        """Returns a hash of what the cases send. Their names and right answers have no part in it."""
        digest = hashlib.sha256()
        for case in self:
            digest.update(case.fingerprint.encode())
        return digest.hexdigest()

    def narrowed(self, *, language: str = "", part: slice | None = None, sample: int = 0, seed: int = 0) -> Self:
        """Narrows the suite to one language, then to a slice, then to a seeded sample. Cases keep their order."""
        positions = self._positions
        if language:
            positions = [position for position, case in self._placed() if case.language == language.lower()]
        if part is not None:
            positions = positions[part]
        if 0 < sample < len(positions):
            positions = sorted(random.Random(seed).sample(positions, sample))
        if not positions:
            raise InputError(about("suite", say("cases.none_left", count=len(self), suite=self.name)))
        return replace(self, _positions=positions)

    def halves(self, seed: int = 0) -> tuple[Self, Self]:
        """Returns the half to tune or train on, and the held-out one, with the same mix of languages and answers.

        Cases with one input stay together. Where a suite has many sets of tools, so do the cases of each set, and the
        held-out half then has tools that training never saw.
        """
        training: list[int] = []
        held_out: list[int] = []
        chance = random.Random(seed)
        outlines = [_outline(position, case) for position, case in self._placed()]
        for groups in _groups_by_kind(outlines).values():
            for group in chance.sample(groups, len(groups)):
                smaller_half = min(training, held_out, key=len)
                smaller_half.extend(group)
        return replace(self, _positions=sorted(training)), replace(self, _positions=sorted(held_out))

    def without(self, ids: set[str]) -> Self:
        kept = [position for position, case in self._placed() if case.id not in ids]
        return replace(self, _positions=kept)

    def _placed(self) -> Iterator[tuple[int, Case]]:
        return zip(self._positions, self, strict=True)


class _Outline(NamedTuple):
    """All that splitting a suite needs to know of a case."""

    position: int
    question: str
    tool_names: str
    kind: tuple[str, ...]
    """Its language, its category and the kind of its answer."""


def _outline(position: int, case: Case) -> _Outline:
    tool_names = " ".join(sorted(parameters_by_name(case.tools or [])))
    answer_kind = case.expected.kind if case.expected else ""
    return _Outline(position, case.input or case.id, tool_names, (case.language, case.category, answer_kind))


def _groups_by_kind(outlines: list[_Outline]) -> dict[tuple[str, ...], list[list[int]]]:
    """Groups the positions that must stay in one half. Each group is listed under the kind of its first case."""
    has_many_tool_sets = len({outline.tool_names for outline in outlines}) >= _MANY_TOOL_SETS
    groups: dict[str, list[int]] = defaultdict(list)
    group_name_by_question: dict[str, str] = {}
    groups_by_kind: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    for outline in outlines:
        goes_by_tools = has_many_tool_sets and outline.tool_names
        group_name = outline.tool_names if goes_by_tools else outline.question
        # A question that was asked before joins the group that it was put in then.
        group_name = group_name_by_question.setdefault(outline.question, group_name)
        group = groups[group_name]
        if not group:
            groups_by_kind[outline.kind].append(group)
        group.append(outline.position)
    return groups_by_kind


def load_suite(*sources: str | os.PathLike[str], presets: Sequence[Preset] = ()) -> Suite:
    """Loads these shipped or saved names, or paths, as one suite. Raises InputError, naming bad rows.

    `presets` are those that will run it: their variables may be columns, and their tools may be named as answers.
    """
    copy = _CaseTable()
    notes = list[str]()
    files = [SuiteFile(_locate(source), presets) for source in sources]
    for file in files:
        with notices_to(notes.append):
            _copy_cases(file, copy, among_others=len(files) > 1)
        notes += file.notes()
    name = " + ".join(file.path.stem for file in files)
    description = " ".join(str(file.header.get("description", "")) for file in files).strip()
    return Suite(name, description, notes, copy, range(copy.count))


def _copy_cases(file: SuiteFile, copy: _CaseTable, *, among_others: bool) -> None:
    """Adds a file's cases to the table.

    With `among_others`, several files make one suite. The file's name then serves as the default category, and goes
    before an id that is only a number, since the other files may use the same numbers.
    """
    for _, case in file.entries():
        if among_others:
            case.category = case.category or file.path.stem
            if case.id.isdecimal():
                case.id = f"{file.path.stem}/{case.id}"
        try:
            copy.add(case)
        except sqlite3.IntegrityError:
            raise InputError(about(file.path.name, say("cases.id_in_earlier_file", id=case.id))) from None


def typed_suite(inputs: Sequence[str], known: Iterable[Case] = ()) -> Suite:
    """Makes a suite with a case for each input. Each takes its right answer from a `known` case that asks the same."""
    if not inputs or not all(text.strip() for text in inputs):
        raise InputError(about("input", say("cases.blank_input")))
    copy = _CaseTable()
    answered = {case.input: case for case in known}
    for number, text in enumerate(inputs, 1):
        case = Case(id=str(number), input=text, language=language_in(text))
        twin = answered.get(text)
        if twin and twin.question == case.question:
            case.expected = twin.expected
        copy.add(case)
    return Suite(say("cases.typed"), "", [], copy, range(copy.count))


def suite_of(case: Case, name: str) -> Suite:
    """Makes a suite of one case."""
    copy = _CaseTable()
    copy.add(case)
    return Suite(name, "", [], copy, range(copy.count))


def suite_names() -> list[str]:
    """Returns the names of the shipped and the saved suites."""
    return sorted(_files())


def find_suite(name: str) -> Path | None:
    """Returns the file of a shipped or saved suite, whose name may be given in any case."""
    return next((path for known, path in _files().items() if known.casefold() == name.casefold()), None)


def _locate(source: str | os.PathLike[str]) -> Path:
    path = find_suite(str(source)) or Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it takes any text
        raise InputError(about("suite", say("cases.no_such_suite", name=str(source), known=suite_names())))
    return path


def _files() -> dict[str, Path]:
    """Returns each suite's file by its name. A saved suite hides a shipped one of the same name."""
    files: dict[str, Path] = {}
    for root in (paths.PRESETS, paths.home()):
        files |= {path.stem: path for path in root.glob("suites/*.jsonl")}
    return files
