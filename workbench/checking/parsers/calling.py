"""This module holds what the checks of tools share: the tool, the turns of a call, and what counts as a refusal."""

import json
import re

from workbench.checking.session import Session
from workbench.types.record import Run
from workbench.types.rounds import Failure
from workbench.types.schemas import Json

TOOL_NAME = "get_weather"
CITY = "Paris"
QUESTION = f"What is the weather in {CITY}? Use the tool."
"""It does not name the tool, so a model that calls it has been shown it."""
# The list of cities keeps a forced call short, however weak the model is.
_PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": [CITY, "Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
_FUNCTION = {"name": TOOL_NAME, "description": "Gets the weather in a city.", "parameters": _PARAMETERS}
TOOLS: list[Json] = [{"type": "function", "function": _FUNCTION}]

_ABOUT_TOOLS = re.compile(r"(?i)tool|function|jinja")
_NOT_ABOUT_THE_SET_UP = re.compile(
    r"""(?ix)
    (fail\w*\ to|error) \ pars\w+ \ (input|tool)   # Failed to parse input at pos 0: <tool_call>
    | does\ not\ match\ the\ expected              # The model produced output that does not match the expected format
    | malformed | tool_use_failed
    | thought_signature | reasoning_content        # The service wants back a thought that our made-up call never had.
    """
)


def turns_of_a_call(session: Session, result: str, number: int = 1) -> list[Json]:
    """Returns the question, a call of the tool and its result, as earlier messages."""
    call_id = f"call{number:05}"  # Mistral's ids must be nine letters or digits.
    function = {"name": TOOL_NAME, "arguments": json.dumps({"city": CITY})}
    call = session.profile.earlier_call | {"id": call_id, "type": "function", "function": function}
    calling: Json = {"role": "assistant", "content": "", "tool_calls": [call]}
    if session.profile.earlier_reasoning == "required":
        calling["reasoning_content"] = ""
    return [
        {"role": "user", "content": QUESTION},
        calling,
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def refusal_of(run: Run) -> Failure | None:
    """Returns a run's error, unless that comes from what the model wrote or from the size of the window."""
    round_ = run.rounds[0]
    failure = round_.signals.failure
    has_written = bool(round_.text or round_.reasoning or round_.tool_calls)
    if not failure or has_written or round_.ending.cause == "context_full":
        return None
    return None if _NOT_ABOUT_THE_SET_UP.search(f"{failure.code} {failure.message}") else failure


def is_about_tools(failure: Failure) -> bool:
    return bool(_ABOUT_TOOLS.search(failure.message))
