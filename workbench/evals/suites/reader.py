"""Reads the cases of one file, and names every row that is not one."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from workbench.evals.suites import bfcl, expectations
from workbench.evals.suites.case import Case
from workbench.evals.suites.expectations import decoded, expected_in
from workbench.evals.suites.rows import rows
from workbench.types.errors import InputError, name_the_field
from workbench.types.preset import ChatMessage
from workbench.types.schemas import Json, checked_schema, checked_tools

FORMAT = 1
_FAULTS_NAMED = 5
_HAN = re.compile("[\u4e00-\u9fff]")


class SuiteFile:
    """Its first line may be a header, with `format`, a `description`, and `tools` that cases name."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = ""
        self._toolbox: dict[str, Json] = {}
        self._answers = bfcl.AcceptedAnswers(path)

    def cases(self) -> Iterator[Case]:
        """Raises InputError at the end if any row was bad, so nothing may run until all are read."""
        faults: list[str] = []
        lines: dict[str, int] = {}
        try:
            for index, (line, row) in enumerate(rows(self.path)):
                try:
                    if isinstance(row, ValueError):
                        raise row
                    if index == 0 and isinstance(row.get("format"), int) and not row.keys() & {"input", "messages"}:
                        self._read_header(row)
                        continue
                    case = self.case(row, str(len(lines) + len(faults) + 1))
                    if (first := lines.setdefault(case.id, line)) != line:
                        raise ValueError(f"the id {case.id!r} is already used on line {first}")
                    yield case
                except (ValueError, RecursionError) as error:
                    faults.append(f"line {line}{_named(row)}: {_worded(error)}")
                    if len(faults) > _FAULTS_NAMED:
                        faults[-1] = "and more"
                        break
        except InputError as error:
            faults.append(str(error))
        if faults or not lines:
            raise InputError(f"{self.path.name}: {'; '.join(faults) or 'the file holds no cases'}")

    def case(self, row: Json, default_id: str) -> Case:
        """Raises ValueError."""
        json.dumps(row, ensure_ascii=False).encode()
        case_id = default_id if row.get("id") in (None, "") else str(row["id"])
        if from_bfcl := bfcl.is_question(row.get("input")):
            row = self._from_bfcl(row, case_id)
        text, messages = _conversation(row)
        schema = decoded(row.get("schema"), "schema")
        case = Case(
            id=case_id,
            input=text,
            messages=messages,
            tools=self._tools(decoded(row.get("tools"), "tools")),
            output_schema=None if schema is None else checked_schema(schema),
            language=str(row.get("language") or ("zh" if _HAN.search(text) else "en")).strip().lower(),
            category=str(row.get("category") or ""),
            expected=expected_in(row),
        )
        if case.expected and from_bfcl:
            case.expected.leaderboard = True
        if case.expected and case.tools is not None:
            offered = {tool["function"]["name"] for tool in case.tools}
            if unknown := {call.name for call in case.expected.calls} - offered:
                raise ValueError(f"it expects a call to {min(unknown)!r}, which is not among its tools")
        return case

    def _read_header(self, row: Json) -> None:
        if row["format"] > FORMAT:
            raise InputError(f"format: version {row['format']} needs a newer workbench; this one reads {FORMAT}")
        self.description = str(row.get("description", ""))
        self._toolbox = {tool["function"]["name"]: tool for tool in self._tools(row.get("tools")) or []}

    def _from_bfcl(self, row: Json, case_id: str) -> Json:
        if len(row["input"]) > 1:
            raise ValueError("it has several turns, and only single-turn cases can be scored")
        answer = {} if row.keys() & expectations.KEYS else self._answers.expectation(case_id)
        return {"category": re.sub(r"_[\d-]+$", "", case_id)} | row | answer | {"input": row["input"][0]}

    def _tools(self, tools: Any) -> list[Json] | None:
        if tools is None:
            return None
        listed = tools if isinstance(tools, list) else [tools]
        if unknown := [tool for tool in listed if isinstance(tool, str) and tool not in self._toolbox]:
            raise ValueError(f"the suite's header defines no tool {unknown[0]!r}")
        whole = [self._toolbox[tool] if isinstance(tool, str) else bfcl.standard_tool(tool) for tool in listed]
        return _checked(json.dumps(whole))


@lru_cache(maxsize=64)
def _checked(tools: str) -> list[Json]:
    """Checking a schema is slow, and many suites give every case the same tools."""
    return checked_tools(json.loads(tools))


def _conversation(row: Json) -> tuple[str, list[ChatMessage]]:
    text, earlier = row.get("input") or "", decoded(row.get("messages") or [], "messages")
    if isinstance(text, list):
        text, earlier = "", text
    if not isinstance(text, str):
        raise ValueError("`input` must be text")
    if not isinstance(earlier, list) or not all(isinstance(message, dict) for message in earlier):
        raise ValueError("`messages` must be a list of objects with a `role` and `content`")
    known = ChatMessage.model_fields
    messages = [ChatMessage(**{k: v for k, v in one.items() if k in known and v is not None}) for one in earlier]
    if not text and messages and messages[-1].role == "user":
        text = messages.pop().content
    if not text.strip() and not messages:
        raise ValueError("`input` is missing or empty")
    return text, messages


def _named(row: Json | ValueError) -> str:
    return f" ({ascii(row['id'])[:60]})" if isinstance(row, dict) and "id" in row else ""


def _worded(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return name_the_field(error)
    if isinstance(error, UnicodeEncodeError):
        return "it holds half of a surrogate pair, which is no character"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
