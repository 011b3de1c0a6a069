"""This panel of the Suites tab chooses the cases to run: typed inputs, a shipped or saved suite, or uploaded files."""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pydantic import BaseModel

from workbench.evals.suites.bfcl import ANSWERS
from workbench.evals.suites.case import Case
from workbench.evals.suites.saving import save_copy
from workbench.evals.suites.suite import Suite, find_suite, load_suite, suite_names, typed_suite
from workbench.messages import say
from workbench.storage.preset_files import check_name
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.suites.shelf import Kept, Shelf

_UPLOADED = "uploaded/"
"""This starts an upload's name in the list of suites. It cannot clash, since no saved suite's name has a slash."""
_SEPARATOR = "---"


class _StoredUpload(BaseModel):
    folder: str
    """Its name on the shelf."""
    files: list[str]


class _StoredUploads(Kept):
    by_name: dict[str, _StoredUpload] = {}


class Upload(NamedTuple):
    files: list[Path]
    stored: _StoredUpload
    as_sent: TemporaryDirectory[str] | None = None
    """The folder with `files` as they came, keys and all. After a restart it is None, and they are on the shelf."""


class Choice(NamedTuple):
    """The cases as they were chosen when a job began."""

    load: Callable[[], Suite]
    home: Callable[[], str]
    """It returns the name of the saved suite in which their right answers are kept. An upload is saved by the call."""


class CasePicker(Panel):
    template = "suites/cases"

    def __init__(self, desk: Desk, bench: BenchAccess, keep_tab: Callable[[], None]) -> None:
        """`keep_tab` puts the whole tab's work on its shelf."""
        super().__init__(desk, "suites.cases", source="suite", suite="everyday", sample="", input="", keep="my-cases")
        self._bench = bench
        self._keep_tab = keep_tab
        self._shelf = Shelf()
        self._uploads: dict[str, Upload] = {}

    @property
    def typed(self) -> bool:
        return self.text("source") == "typed"

    def choice(self, presets: Sequence[Preset]) -> Choice:
        """Returns the cases that the form names now. Raises InputError if it names none."""
        if self.typed:
            inputs = _inputs_in(self.text("input"))
            if not inputs:
                raise InputError(about("input", say("cases.blank_input")))
            return Choice(lambda: typed_suite(inputs, self._kept_cases()), self._kept_name)
        name = self.text("suite")
        # A sample of 0 means every case.
        sample = self.number("sample", 0, 10**9) if self.text("sample").strip() else 0
        upload = self._uploads.get(name)
        saved = find_suite(name)
        if not upload and not saved:
            # By name alone: a path here would let a visitor read files.
            raise InputError(about("suite", say("suites.no_such_suite", name=name)))

        def whole() -> Suite:
            if upload:
                return load_suite(*upload.files, presets=presets)
            return load_suite(name, presets=presets)

        @cache
        def home() -> str:
            """Returns the name of the saved suite. An upload is saved now, since it has an answer to keep."""
            saved_name = save_copy(whole()) if upload else name
            if self.text("suite") == name:
                self.fields["suite"] = saved_name
            return saved_name

        return Choice(lambda: whole().narrowed(sample=sample), home)

    @action
    def upload(self, files: list[Path]) -> None:
        folder = TemporaryDirectory(prefix="workbench-suite-")
        case_files = list(_laid_out(files, Path(folder.name)))
        presets = [self._bench.preset()]
        shelf = self._shelf

        def work(_: threading.Event) -> Iterator[tuple[Suite, str]]:
            suite = load_suite(*case_files, presets=presets)
            yield suite, shelf.store_upload(Path(folder.name))

        def take(read: tuple[Suite, str]) -> None:
            suite, stored_in = read
            name = _UPLOADED + suite.name
            earlier = self._uploads.get(name)
            stored = _StoredUpload(folder=stored_in, files=[file.name for file in case_files])
            self._uploads[name] = Upload(case_files, stored, folder)
            self.fields |= {"source": "suite", "suite": name}
            self.notice = say("common.sentences", sentences=[say("suites.read", count=len(suite)), *suite.notes])
            self._keep_tab()
            if earlier:
                shelf.delete_upload(earlier.stored.folder)

        self.start(say("suites.reading"), work, take)

    def resume(self, shelf: Shelf) -> None:
        self._shelf = shelf
        for name, stored in shelf.read("uploads", _StoredUploads()).by_name.items():
            if folder := shelf.upload_folder(stored.folder):
                self._uploads[name] = Upload([folder / file for file in stored.files], stored)

    def keep(self, shelf: Shelf) -> None:
        by_name = {name: upload.stored for name, upload in self._uploads.items()}
        shelf.write("uploads", _StoredUploads(by_name=by_name))

    def context(self) -> dict[str, Any]:
        uploaded = [(key, say("suites.uploaded", name=key.removeprefix(_UPLOADED))) for key in self._uploads]
        return {"suites": [*suite_names(), *uploaded], "separator": _SEPARATOR}

    def _kept_name(self) -> str:
        """Returns the field `keep`, which names the suite in which the right answers of typed inputs are saved."""
        return check_name(self.text("keep").strip(), say("suites.keep_in"))

    def _kept_cases(self) -> Iterable[Case]:
        """Returns the cases that the suite in the field `keep` already holds."""
        path = find_suite(self.text("keep").strip())
        return load_suite(path) if path else ()


def _inputs_in(text: str) -> list[str]:
    """Returns the typed inputs. Each line is one, unless lines of dashes separate them."""
    inputs = text.split("\n")
    if _SEPARATOR in map(str.strip, inputs):
        marked_lines = ["\0" if line.strip() == _SEPARATOR else line for line in inputs]
        inputs = "\n".join(marked_lines).split("\0")
    return [typed.strip() for typed in inputs if typed.strip()]


def _laid_out(files: list[Path], folder: Path) -> Iterator[Path]:
    """Copies the files into the folder, and yields the copies that hold cases.

    The BFCL benchmark has its answers in files of their own. They go into the subfolder where its reader looks.
    """
    (folder / ANSWERS).mkdir()
    for file in files:
        if len(files) > 1 and _holds_only_answers(file):
            shutil.copy(file, folder / ANSWERS)
        else:
            yield Path(shutil.copy(file, folder))


def _holds_only_answers(file: Path) -> bool:
    """Returns whether the file begins as BFCL's answers do: with a ground truth and no question."""
    with file.open("rb") as opened:
        first_line = opened.readline(2**20)
    has_question = b'"question"' in first_line or b'"input"' in first_line
    return b'"ground_truth"' in first_line and not has_question
