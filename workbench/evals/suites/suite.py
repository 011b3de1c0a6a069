"""A suite that has been read: a checked copy of its cases, kept on disk so that memory does not grow with it."""

import hashlib
import os
import random
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from workbench.evals.suites.case import Case
from workbench.evals.suites.reader import SuiteFile, language_in
from workbench.host import paths
from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.schemas import parameters_by_name

_MANY_TOOL_SETS = 10


class _CaseTable:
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
        return str(self.db.execute("SELECT body FROM cases WHERE position = ?", (position,)).fetchone()[0])


@dataclass(frozen=True)
class Suite:
    name: str
    description: str
    notes: list[str]
    """What the user should know of it, such as a column that is not used."""
    _copy: _CaseTable
    _positions: Sequence[int]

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
        return len(self) == self._copy.count

    def fingerprint(self) -> str:
        """Stands for what the cases send. Their names and right answers have no part in it."""
        digest = hashlib.sha256()
        for case in self:
            digest.update(case.fingerprint.encode())
        return digest.hexdigest()

    def narrowed(self, *, language: str = "", part: slice | None = None, sample: int = 0, seed: int = 0) -> Self:
        """One language, then a slice, then a seeded sample. Cases keep their order."""
        positions = self._positions
        if language:
            positions = [at for at, case in zip(positions, self, strict=True) if case.language == language.lower()]
        positions = positions[part or slice(None)]
        if 0 < sample < len(positions):
            positions = sorted(random.Random(seed).sample(positions, sample))
        if not positions:
            raise InputError(about("suite", say("cases.none_left", count=len(self), suite=self.name)))
        return replace(self, _positions=positions)

    def halves(self, seed: int = 0) -> tuple[Self, Self]:
        """The half to tune or train on, and the held-out one, with the same mix of languages and answers.

        Cases with one input stay together. Where a suite has many sets of tools, so do the cases of each set, and the
        held-out half then has tools that training never saw.
        """
        rows = [
            (position, case.input or case.id, " ".join(sorted(parameters_by_name(case.tools or []))), _kind(case))
            for position, case in zip(self._positions, self, strict=True)
        ]
        by_tools = len({tools for _, _, tools, _ in rows}) >= _MANY_TOOL_SETS
        groups: dict[str, list[int]] = defaultdict(list)
        group_of: dict[str, str] = {}
        kinds: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
        for position, asked, tools, kind in rows:
            group = groups[group_of.setdefault(asked, tools if by_tools and tools else asked)]
            if not group:
                kinds[kind].append(group)
            group.append(position)
        parts: tuple[list[int], list[int]] = [], []
        chance = random.Random(seed)
        for own in kinds.values():
            for group in chance.sample(own, len(own)):
                min(parts, key=len).extend(group)
        return replace(self, _positions=sorted(parts[0])), replace(self, _positions=sorted(parts[1]))

    def without(self, ids: set[str]) -> Self:
        kept = [at for at, case in zip(self._positions, self, strict=True) if case.id not in ids]
        return replace(self, _positions=kept)


def _kind(case: Case) -> tuple[str, ...]:
    return case.language, case.category, case.expected.kind if case.expected else ""


def load_suite(*sources: str | os.PathLike[str], presets: Sequence[Preset] = ()) -> Suite:
    """The cases of these shipped or saved names, or paths, as one suite. Raises InputError, naming bad rows.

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
    for _, case in file.entries():
        if among_others:
            case.category = case.category or file.path.stem
            case.id = f"{file.path.stem}/{case.id}" if case.id.isdecimal() else case.id
        try:
            copy.add(case)
        except sqlite3.IntegrityError:
            raise InputError(about(file.path.name, say("cases.id_in_earlier_file", id=case.id))) from None


def typed_suite(inputs: Sequence[str], known: Iterable[Case] = ()) -> Suite:
    """A case for each input. It takes its right answer from a `known` case that asks the same."""
    if not inputs or not all(text.strip() for text in inputs):
        raise InputError(about("input", say("cases.blank_input")))
    copy = _CaseTable()
    answered = {case.input: case for case in known}
    for number, text in enumerate(inputs, 1):
        case = Case(id=str(number), input=text, language=language_in(text))
        if (twin := answered.get(text)) and twin.question == case.question:
            case.expected = twin.expected
        copy.add(case)
    return Suite(say("cases.typed"), "", [], copy, range(copy.count))


def suite_names() -> list[str]:
    """Shipped and saved."""
    return sorted(_files())


def find_suite(name: str) -> Path | None:
    return next((path for known, path in _files().items() if known.casefold() == name.casefold()), None)


def _locate(source: str | os.PathLike[str]) -> Path:
    path = find_suite(str(source)) or Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it takes any text
        raise InputError(about("suite", say("cases.no_such_suite", name=str(source), known=suite_names())))
    return path


def _files() -> dict[str, Path]:
    return {path.stem: path for root in (paths.PRESETS, paths.home()) for path in root.glob("suites/*.jsonl")}
