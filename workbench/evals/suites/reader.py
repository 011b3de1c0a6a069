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
_HEADER_KEYS = ("format", "description", "tools")


class SuiteFile:
    """Its first line may be a header, with `format`, a `description`, and `tools` that cases name.

    `presets` are those that will run it. They say which columns are variables, and which words name a tool.
    """

    def __init__(self, path: Path, presets: Sequence[Preset] = ()) -> None:
        self.path = path
        self._format = 1
        self.header = migrated({"format": 1}, _MIGRATIONS)
        self._presets = presets
        self._variables = list(dict.fromkeys(name for preset in presets for name in preset.variables))
        # Variants mostly offer the same tools, and a name may stand only once.
        by_name = {tool["function"]["name"]: tool for preset in presets for tool in preset.prompt.offered_tools()}
        self._offered = list(by_name.values())
        self._toolbox: dict[str, Json] = {}
        self._answers = bfcl.AcceptedAnswers(path)
        self._unused: set[str] = set()
        self._not_offered: set[str] = set()

    def notes(self) -> list[str]:
        """What the user should know of the cases that were read."""
        found = {"cases.unused": self._unused, "cases.not_offered": self._not_offered}
        return [
            about(self.path.name, say(code, names=list(map(shortened, sorted(names)[:_NAMES_LISTED]))))
            for code, names in found.items()
            if names
        ]

    def entries(self) -> Iterator[tuple[Json, Case]]:
        """Each row with its case. Raises InputError at the end if any was bad, so read all before running any."""
        faults: list[str] = []
        places: dict[str, str] = {}
        try:
            for index, (place, row) in enumerate(rows(self.path, self._variables)):
                try:
                    if isinstance(row, ValueError):
                        raise row
                    if index == 0 and isinstance(row.get("format"), int) and not row.keys() & {"input", "messages"}:
                        self._read_header(row)
                        continue
                    for migration in _MIGRATIONS[self._format - 1 :]:
                        row = migration(row)
                    case = self.case(row, str(len(places) + len(faults) + 1))
                    if (first := places.setdefault(case.id, place)) != place:
                        raise ValueError(say("cases.id_used", id=case.id, place=first))
                    yield row, case
                except (ValueError, RecursionError) as error:
                    faults.append(_fault(place, row, error))
                    if len(faults) > _FAULTS_NAMED:
                        faults[-1] = say("cases.more_faults")
                        break
        except InputError as error:
            faults.append(str(error))
        if faults or not places:
            faults = faults or [say("cases.empty")]
            raise InputError(about(self.path.name, say("common.clauses", clauses=faults) if faults[1:] else faults[0]))

    def case(self, row: Json, default_id: str) -> Case:
        """Raises ValueError."""
        json.dumps(row, ensure_ascii=False).encode()
        self._leave(row, SPELLINGS)
        if expectations.is_nested(row.get("expect")):
            self._leave(row["expect"], SPELLINGS, "expect.")
        case_id = default_id if row.get("id") in (None, "") else str(row["id"])
        if bfcl.is_question(row.get("input")):
            row = self._from_bfcl(row, case_id)
        text, messages = self._conversation(row)
        schema = decoded(row.get("schema"), "schema")
        tools = self._tools(decoded(row.get("tools"), "tools"))
        case = Case(
            id=case_id,
            input=text,
            system=row.get("system") or "",
            messages=messages,
            variables=decoded(row.get("variables") or {}, "variables"),
            tools=tools,
            output_schema=None if schema is None else checked_schema(schema),
            language=str(row.get("language") or language_in(text or str(row.get("variables")))).strip().lower(),
            category=str(row.get("category") or ""),
            expected=expected_in(row, self._offered if tools is None else tools),
        )
        if case.expected and str(row.get("leaderboard")).lower() == "true":
            case.expected.leaderboard = True
        self._check_names(case)
        return case

    def _check_names(self, case: Case) -> None:
        if self._presets and (undeclared := case.variables.keys() - self._variables):
            raise ValueError(say("cases.undeclared", name=min(undeclared)))
        offered = parameters_by_name(self._offered if case.tools is None else case.tools)
        unknown = {call.name for call in case.expected.calls} - offered.keys() if case.expected else set()
        if unknown and case.tools is not None:
            raise ValueError(say("cases.not_its_tool", name=min(unknown)))
        if self._presets:
            self._not_offered |= unknown

    def _leave(self, row: Json, used: Iterable[str], prefix: str = "") -> None:
        self._unused.update(prefix + key for key in row.keys() - used if row[key] not in (None, "", []))

    def _read_header(self, row: Json) -> None:
        self._leave(row, _HEADER_KEYS)
        self._format = row["format"]
        self.header = migrated(row, _MIGRATIONS)
        self._toolbox = {tool["function"]["name"]: tool for tool in self._tools(row.get("tools")) or []}

    def _from_bfcl(self, row: Json, case_id: str) -> Json:
        if len(row["input"]) > 1:
            raise ValueError(say("cases.several_turns"))
        answer = {} if row.keys() & expectations.KEYS else self._answers.expectation(case_id)
        category = re.sub(r"_[\d-]+$", "", case_id)
        return {"category": category, "leaderboard": True} | row | answer | {"input": row["input"][0]}

    def _tools(self, tools: Any) -> list[Json] | None:
        if tools is None:
            return None
        listed = tools if isinstance(tools, list) else [tools]
        if unknown := [tool for tool in listed if isinstance(tool, str) and tool not in self._toolbox]:
            raise ValueError(say("cases.undefined_tool", name=unknown[0]))
        whole = [self._toolbox[tool] if isinstance(tool, str) else bfcl.standard_tool(tool) for tool in listed]
        return _checked(json.dumps(whole))

    def _conversation(self, row: Json) -> tuple[str, list[ChatMessage]]:
        text = row.get("input") or ""
        earlier = decoded(row.get("messages") or [], "messages")
        if isinstance(text, list) and not earlier:
            text, earlier = "", text
        if not isinstance(text, str):
            raise ValueError(say("cases.input_not_text"))
        if not isinstance(earlier, list) or not all(isinstance(message, dict) for message in earlier):
            raise ValueError(say("cases.not_messages"))
        known = ChatMessage.model_fields
        for message in earlier:
            self._leave(message, known, "messages.")
        messages = [ChatMessage(**{k: v for k, v in one.items() if k in known and v is not None}) for one in earlier]
        if not text and messages and messages[-1].role == "user":
            text = messages.pop().content
        if not text.strip() and not messages and ("input" in row or "variables" not in row):
            raise ValueError(say("cases.no_input"))
        return text, messages


def language_in(text: str) -> str:
    return "zh" if _HAN.search(text) else "en"


@lru_cache(maxsize=64)
def _checked(tools: str) -> list[Json]:
    """Checking a schema is slow, and many suites give every case the same tools."""
    return checked_tools(json.loads(tools))


def _fault(place: str, row: Json | ValueError, error: Exception) -> str:
    if isinstance(row, dict) and "id" in row:
        place = say("cases.named", place=place, id=ascii(row["id"])[:60])
    problem = name_the_field(error) if isinstance(error, ValidationError) else str(error)
    if isinstance(error, UnicodeEncodeError | RecursionError):
        problem = say("cases.too_deep" if isinstance(error, RecursionError) else "cases.surrogate")
    return say("cases.fault", place=place, problem=problem)
