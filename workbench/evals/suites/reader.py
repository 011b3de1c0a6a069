"""Reads the cases of one file. It names every row that is not one, and every key that it does not use."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from workbench.evals.suites import bfcl, expectations
from workbench.evals.suites.case import Case
from workbench.evals.suites.expectations import decoded, expected_in
from workbench.evals.suites.rows import SPELLINGS, rows
from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.migrations import Migration, migrated
from workbench.types.preset import ChatMessage, Preset
from workbench.types.schemas import Json, checked_schema, checked_tools, parameters_by_name, shortened

_MIGRATIONS: list[Migration] = []
"""Each leads a row, or the header, from one format of suite to the next."""
_FAULTS_NAMED = 5
_NAMES_LISTED = 20
_HAN = re.compile("[\u4e00-\u9fff]")
"""It matches a Chinese character."""
_CASE_NUMBER = re.compile(r"_[\d-]+$")
"""It matches what follows the category in a BFCL id, such as `_12-3-0` in `live_simple_12-3-0`."""
_HEADER_KEYS = ("format", "description", "tools")


class SuiteFile:
    """One file of cases. Its first line may be a header, with `format`, a `description`, and `tools` that cases name.

    `presets` are those that will run it. They say which columns are variables, and which words name a tool.
    """

    def __init__(self, path: Path, presets: Sequence[Preset] = ()) -> None:
        self.path = path
        self._format = 1
        self.header = migrated({"format": 1}, _MIGRATIONS)
        self._presets = presets
        self._variables: list[str] = []
        # Variants mostly offer the same tools, and a name may stand only once.
        tools_by_name: dict[str, Json] = {}
        for preset in presets:
            self._variables += [name for name in preset.variables if name not in self._variables]
            tools_by_name |= _by_name(preset.prompt.offered_tools())
        self._offered = list(tools_by_name.values())
        self._toolbox: dict[str, Json] = {}
        """The tools that the header defines, by name. A row can offer one by its name alone."""
        self._answers = bfcl.AcceptedAnswers(path)
        self._unused: set[str] = set()
        self._not_offered: set[str] = set()

    def notes(self) -> list[str]:
        """Names the keys that were not used, and the expected tools that no preset offers."""
        notes: list[str] = []
        for code, names in (("cases.unused", self._unused), ("cases.not_offered", self._not_offered)):
            if names:
                listed = [shortened(name) for name in sorted(names)[:_NAMES_LISTED]]
                notes.append(about(self.path.name, say(code, names=listed)))
        return notes

    def entries(self) -> Iterator[tuple[Json, Case]]:
        """Yields each row with its case.

        Raises InputError at the end if any was bad, so read all before running any.
        """
        faults: list[str] = []
        # It gives the place of each id so far. A place is where a row stands, in words such as "line 3".
        places: dict[str, str] = {}
        try:
            for index, (place, row) in enumerate(rows(self.path, self._variables)):
                try:
                    if isinstance(row, ValueError):
                        raise row
                    if index == 0 and _is_header(row):
                        self._read_header(row)
                        continue
                    for migration in _MIGRATIONS[self._format - 1 :]:
                        row = migration(row)
                    case_number = len(places) + len(faults) + 1
                    case = self.case(row, str(case_number))
                    first_place = places.setdefault(case.id, place)
                    if first_place != place:
                        raise ValueError(say("cases.id_used", id=case.id, place=first_place))
                    yield row, case
                except (ValueError, RecursionError) as error:
                    faults.append(_fault(place, row, error))
                    if len(faults) > _FAULTS_NAMED:
                        faults[-1] = say("cases.more_faults")
                        break
        except InputError as error:
            faults.append(str(error))
        if faults or not places:
            raise InputError(about(self.path.name, _why_refused(faults)))

    def case(self, row: Json, default_id: str) -> Case:
        """Reads one row as a case. Raises ValueError."""
        # This raises for half of a surrogate pair, which could be neither sent nor stored.
        json.dumps(row, ensure_ascii=False).encode()
        self._note_unused(row, SPELLINGS)
        if expectations.is_nested(row.get("expect")):
            self._note_unused(row["expect"], SPELLINGS, "expect.")
        case_id = default_id if row.get("id") in (None, "") else str(row["id"])
        if bfcl.is_question(row.get("input")):
            row = self._from_bfcl(row, case_id)
        text, messages = self._conversation(row)
        schema = decoded(row.get("schema"), "schema")
        tools = self._tools(decoded(row.get("tools"), "tools"))
        language = row.get("language") or language_in(text or str(row.get("variables")))
        case = Case(
            id=case_id,
            input=text,
            system=row.get("system") or "",
            messages=messages,
            variables=decoded(row.get("variables") or {}, "variables"),
            tools=tools,
            output_schema=None if schema is None else checked_schema(schema),
            language=str(language).strip().lower(),
            category=str(row.get("category") or ""),
            expected=expected_in(row, self._offered if tools is None else tools),
        )
        if case.expected and str(row.get("leaderboard")).lower() == "true":
            case.expected.leaderboard = True
        self._check_names(case)
        return case

    def _check_names(self, case: Case) -> None:
        """Refuses a variable that no preset declares, and an expected call to a tool that the case's own list lacks."""
        undeclared = case.variables.keys() - self._variables
        if self._presets and undeclared:
            raise ValueError(say("cases.undeclared", name=min(undeclared)))
        offered = parameters_by_name(self._offered if case.tools is None else case.tools)
        expected_calls = case.expected.calls if case.expected else []
        unknown = {call.name for call in expected_calls} - offered.keys()
        if unknown and case.tools is not None:
            raise ValueError(say("cases.not_its_tool", name=min(unknown)))
        if self._presets:
            self._not_offered |= unknown

    def _note_unused(self, row: Json, used: Iterable[str], prefix: str = "") -> None:
        self._unused.update(prefix + key for key in row.keys() - used if row[key] not in (None, "", []))

    def _read_header(self, row: Json) -> None:
        self._note_unused(row, _HEADER_KEYS)
        self._format = row["format"]
        self.header = migrated(row, _MIGRATIONS)
        self._toolbox = _by_name(self._tools(row.get("tools")) or [])

    def _from_bfcl(self, row: Json, case_id: str) -> Json:
        """Rewrites a row of BFCL's as one of ours, with its answer from the file of answers."""
        # The input is a list of turns, each a list of messages. Only a case of one turn can be run.
        if len(row["input"]) > 1:
            raise ValueError(say("cases.several_turns"))
        states_its_answer = not row.keys().isdisjoint(expectations.KEYS)
        answer = {} if states_its_answer else self._answers.expectation(case_id)
        defaults = {"category": _CASE_NUMBER.sub("", case_id), "leaderboard": True}
        return defaults | row | answer | {"input": row["input"][0]}

    def _tools(self, tools: Any) -> list[Json] | None:
        """Returns a row's tools, checked. A tool that is given by name is looked up in the header."""
        if tools is None:
            return None
        listed = tools if isinstance(tools, list) else [tools]
        unknown = [tool for tool in listed if isinstance(tool, str) and tool not in self._toolbox]
        if unknown:
            raise ValueError(say("cases.undefined_tool", name=unknown[0]))
        definitions = [self._toolbox[tool] if isinstance(tool, str) else bfcl.standard_tool(tool) for tool in listed]
        return _checked(json.dumps(definitions))

    def _conversation(self, row: Json) -> tuple[str, list[ChatMessage]]:
        """Returns a row's input and the turns before it. Without an input, a last turn by the user serves as one."""
        text = row.get("input") or ""
        earlier = decoded(row.get("messages") or [], "messages")
        if isinstance(text, list) and not earlier:
            earlier = text
            text = ""
        if not isinstance(text, str):
            raise ValueError(say("cases.input_not_text"))
        if not isinstance(earlier, list) or not all(isinstance(message, dict) for message in earlier):
            raise ValueError(say("cases.not_messages"))
        messages = [self._message(fields) for fields in earlier]
        if not text and messages and messages[-1].role == "user":
            text = messages.pop().content
        only_fills_variables = "variables" in row and "input" not in row
        if not text.strip() and not messages and not only_fills_variables:
            raise ValueError(say("cases.no_input"))
        return text, messages

    def _message(self, fields: Json) -> ChatMessage:
        known = ChatMessage.model_fields
        self._note_unused(fields, known, "messages.")
        usable = {key: value for key, value in fields.items() if key in known and value is not None}
        return ChatMessage(**usable)


def _is_header(row: Json) -> bool:
    return isinstance(row.get("format"), int) and "input" not in row and "messages" not in row


def _by_name(tools: list[Json]) -> dict[str, Json]:
    return {tool["function"]["name"]: tool for tool in tools}


def _why_refused(faults: list[str]) -> str:
    """Joins a file's faults into one sentence. A file that is refused with no fault has no cases."""
    if not faults:
        return say("cases.empty")
    if len(faults) == 1:
        return faults[0]
    return say("common.clauses", clauses=faults)


def language_in(text: str) -> str:
    return "zh" if _HAN.search(text) else "en"


@lru_cache(maxsize=64)
def _checked(tools: str) -> list[Json]:
    """Checks tools that are given as JSON. It is cached: that is slow, and many suites repeat the same tools."""
    return checked_tools(json.loads(tools))


def _fault(place: str, row: Json | ValueError, error: Exception) -> str:
    """Says where a row is and what is wrong with it."""
    if isinstance(row, dict) and "id" in row:
        place = say("cases.named", place=place, id=ascii(row["id"])[:60])
    if isinstance(error, RecursionError):
        problem: str = say("cases.too_deep")
    elif isinstance(error, UnicodeEncodeError):
        problem = say("cases.surrogate")
    elif isinstance(error, ValidationError):
        problem = name_the_field(error)
    else:
        problem = str(error)
    return say("cases.fault", place=place, problem=problem)
