"""Reads what is peculiar to the Berkeley Function Calling Leaderboard's files: their answers and their schemas."""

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
    """The answers to a file of questions, which are in the file of the same name in `possible_answer/`.

    That file is read only as far as it is needed, since it usually lists its cases in the same order.
    """

    def __init__(self, questions: Path) -> None:
        self._questions = questions
        self._name = f"{ANSWERS}/{questions.name}"
        self._path = questions.parent / self._name
        self._rows = rows(self._path) if self._path.is_file() else iter(())
        self._read_ahead: Json = {}

    def expectation(self, case_id: str) -> Json:
        """Returns the case's right answer, as keys to add to its row. Raises ValueError if there is none."""
        answer = self._find(case_id)
        if answer is not None:
            return {"ground_truth": answer}
        # Two categories have no file of answers: no tool fits an "irrelevance" case, and any call is right for a
        # "relevance" case.
        category = f"{case_id} {self._questions.stem}".lower()
        if "irrelevance" in category:
            return {"expect": "no call"}
        if "relevance" in category:
            return {"expect": "any call"}
        if self._path.is_file():
            raise ValueError(say("cases.no_answer", file=self._name))
        raise ValueError(say("cases.no_answers", file=self._name))

    def _find(self, case_id: str) -> Any:
        if case_id not in self._read_ahead:
            try:
                self._read_up_to(case_id)
            except InputError as error:
                raise InputError(about(self._name, str(error))) from None
        return self._read_ahead.pop(case_id, None)

    def _read_up_to(self, case_id: str) -> None:
        for place, row in self._rows:
            if isinstance(row, ValueError):
                raise InputError(about(place, str(row)))
            self._read_ahead[str(row.get("id"))] = row.get("ground_truth")
            if case_id in self._read_ahead:
                return


def is_question(value: object) -> bool:
    """Says whether an input is in BFCL's form: a list of turns, each a list of messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(turn, list) for turn in value)


def standard_tool(tool: Any) -> Any:
    """Rewrites a tool in BFCL's dialect, whose parameters have the type `dict`, as JSON Schema. Any other stays."""
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    if not isinstance(function, dict):
        return tool
    parameters = function.get("parameters")
    if isinstance(parameters, dict) and parameters.get("type") == "dict":
        return function | {"parameters": _standard(parameters)}
    return tool


def _standard(schema: Any) -> Any:
    """Returns a schema in BFCL's dialect as JSON Schema, without the parts that have no meaning there."""
    if not isinstance(schema, dict):
        return {}
    fixed = dict(schema)
    kind = schema.get("type")
    if isinstance(kind, str):
        fixed["type"] = _TYPES.get(kind.lower())
        if not fixed["type"]:
            del fixed["type"]
    if "items" in fixed:
        fixed["items"] = _standard(fixed["items"])
    properties = fixed.get("properties")
    if isinstance(properties, dict):
        fixed["properties"] = {name: _standard(inner) for name, inner in properties.items() if isinstance(inner, dict)}
    if not isinstance(fixed.get("required", []), list):
        del fixed["required"]
    # Some lists carry the choices for their items, which no list could satisfy.
    is_list_with_choices = fixed.get("type") == "array" and "enum" in fixed
    if is_list_with_choices and not any(isinstance(choice, list) for choice in fixed["enum"]):
        choices = fixed.pop("enum")
        fixed["items"] = fixed.get("items", {}) | {"enum": choices}
    return fixed
