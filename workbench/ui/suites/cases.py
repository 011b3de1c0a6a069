"""Which cases to run: typed inputs, a shipped or saved suite, or uploaded files."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from workbench.evals.suites.bfcl import ANSWERS
from workbench.evals.suites.case import Case
from workbench.evals.suites.saving import save_copy
from workbench.evals.suites.suite import Suite, find_suite, load_suite, suite_names, typed_suite
from workbench.messages import say
from workbench.storage.preset_files import check_name
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action

_UPLOADED = "uploaded/"
"""No saved suite's name has a slash."""
_SEPARATOR = "---"


class Upload(NamedTuple):
    folder: TemporaryDirectory[str]
    files: list[Path]


class Choice(NamedTuple):
    """The cases as they were chosen when a job began."""

    load: Callable[[], Suite]
    home: Callable[[], str]
    """Gives the saved suite in which their right answers are kept."""


class CasePicker(Panel):
    template = "suites/cases"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "suites.cases", source="suite", suite="everyday", sample="", input="", keep="my-cases")
        self._uploads: dict[str, Upload] = {}

    @property
    def typed(self) -> bool:
        return self.text("source") == "typed"

    def choice(self, presets: Sequence[Preset]) -> Choice:
        """Raises InputError."""
        if self.typed:
            if not (inputs := _inputs_in(self.text("input"))):
                raise InputError(about("input", say("cases.blank_input")))
            return Choice(lambda: typed_suite(inputs, self._kept_cases()), self._kept_name)
        name, sample = self.text("suite"), self.number("sample", 0, 10**9) if self.text("sample").strip() else 0
        upload, saved = self._uploads.get(name), find_suite(name)
        if not upload and not saved:
            # By name alone: a path here would let a visitor read files.
            raise InputError(about("suite", say("suites.no_such_suite", name=name)))

        def whole() -> Suite:
            return load_suite(*(upload.files if upload else [name]), presets=presets)

        @cache
        def home() -> str:
            """An upload is saved once it has an answer to keep."""
            kept = save_copy(whole()) if upload else name
            if self.text("suite") == name:
                self.fields["suite"] = kept
            return kept

        return Choice(lambda: whole().narrowed(sample=sample), home)

    @action
    def upload(self, files: list[Path]) -> None:
        folder = TemporaryDirectory(prefix="workbench-suite-")
        upload = Upload(folder, list(_laid_out(files, Path(folder.name))))
        presets = [self.desk.bench.preset()]

        def take(suite: Suite) -> None:
            self._uploads[_UPLOADED + suite.name] = upload
            self.fields |= {"source": "suite", "suite": _UPLOADED + suite.name}
            self.notice = say("common.sentences", sentences=[say("suites.read", count=len(suite)), *suite.notes])

        self.start(say("suites.reading"), lambda _: [load_suite(*upload.files, presets=presets)], take)

    def context(self) -> dict[str, Any]:
        uploaded = [(key, say("suites.uploaded", name=key.removeprefix(_UPLOADED))) for key in self._uploads]
        return {"suites": [*suite_names(), *uploaded], "separator": _SEPARATOR}

    def _kept_name(self) -> str:
        return check_name(self.text("keep").strip(), say("suites.keep_in"))

    def _kept_cases(self) -> Iterable[Case]:
        return load_suite(path) if (path := find_suite(self.text("keep").strip())) else ()


def _inputs_in(text: str) -> list[str]:
    """One on each line, unless a line of dashes separates them."""
    lines = text.split("\n")
    if _SEPARATOR in map(str.strip, lines):
        lines = "\n".join("\0" if line.strip() == _SEPARATOR else line for line in lines).split("\0")
    return [line.strip() for line in lines if line.strip()]


def _laid_out(files: list[Path], folder: Path) -> Iterator[Path]:
    """Copies the files, and gives those that hold cases. BFCL's answers go where its questions look for them."""
    (folder / ANSWERS).mkdir()
    for file in files:
        with file.open("rb") as opened:
            first = opened.readline(2**20)
        if len(files) > 1 and b'"ground_truth"' in first and b'"question"' not in first and b'"input"' not in first:
            shutil.copy(file, folder / ANSWERS)
        else:
            yield Path(shutil.copy(file, folder))
