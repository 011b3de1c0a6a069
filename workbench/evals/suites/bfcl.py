"""The Berkeley Function Calling Leaderboard's own files."""

from pathlib import Path
from typing import Any

from workbench.evals.suites.rows import rows
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.schemas import Json

ANSWERS = "possible_answer"
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPES = {"dict": "object", "float": "number", "tuple": "array"} | {name: name for name in _JSON_TYPES}


class AcceptedAnswers:
    """The file of the same name in `possible_answer/`, read as far as it is needed. It is usually in step."""

    def __init__(self, questions: Path) -> None:
        self._questions = questions
        self._name = f"{ANSWERS}/{questions.name}"
        self._path = questions.parent / self._name
        self._rows = rows(self._path) if self._path.is_file() else iter(())
        self._passed: Json = {}

    def expectation(self, case_id: str) -> Json:
        """The keys that the case's row would need, to hold its own answer."""
        category = f"{case_id} {self._questions.stem}".lower()
        if (answer := self._find(case_id)) is not None:
            return {"ground_truth": answer}
        if "relevance" in category:
            return {"expect": "no call" if "irrelevance" in category else "any call"}
        raise ValueError(say("cases.no_answer" if self._path.is_file() else "cases.no_answers", file=self._name))

    def _find(self, case_id: str) -> Any:
        try:
            while case_id not in self._passed and (found := next(self._rows, None)):
                place, row = found
                if isinstance(row, ValueError):
                    raise InputError(about(place, str(row)))
                self._passed[str(row.get("id"))] = row.get("ground_truth")
        except InputError as error:
            raise InputError(about(self._name, str(error))) from None
        return self._passed.pop(case_id, None)


def is_question(value: object) -> bool:
    """BFCL gives a list of turns, each a list of messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(turn, list) for turn in value)


def standard_tool(tool: Any) -> Any:
    """A tool whose parameters are a `dict`, as JSON Schema. Any other is left as it is."""
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict) or not isinstance(parameters := function.get("parameters"), dict):
        return tool
    return function | {"parameters": _standard(parameters)} if parameters.get("type") == "dict" else tool


def _standard(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return {}
    fixed = dict(schema)
    if isinstance(kind := schema.get("type"), str):
        fixed["type"] = _TYPES.get(kind.lower())
        if not fixed["type"]:
            del fixed["type"]
    if "items" in fixed:
        fixed["items"] = _standard(fixed["items"])
    if isinstance(properties := fixed.get("properties"), dict):
        fixed["properties"] = {name: _standard(inner) for name, inner in properties.items() if isinstance(inner, dict)}
    if not isinstance(fixed.get("required", []), list):
        del fixed["required"]
    # Some lists carry the choices for their items, which no list could satisfy.
    if fixed.get("type") == "array" and "enum" in fixed and not any(isinstance(one, list) for one in fixed["enum"]):
        choices = fixed.pop("enum")
        fixed["items"] = fixed.get("items", {}) | {"enum": choices}
    return fixed
