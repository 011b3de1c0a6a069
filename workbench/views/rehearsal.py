"""This module tells what an exported test would make of the recorded reply, as it came and behind the proxy.

Nothing is sent. The checks are those of `assets/exports/`, so that an export can say what its test is good for.
"""

from collections.abc import Sequence

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.chat.requests import ChatRequest
from workbench.backends.apis.request import cap_sent, schema_sent, stops_sent, tools_sent
from workbench.engine.finishing import finish
from workbench.engine.reader import AnswerReader
from workbench.proxy.repair.answers import Answer
from workbench.proxy.repair.conclusion import conclude
from workbench.proxy.repair.planners import cap_is_meant
from workbench.standalone import diagnose
from workbench.types.diagnosis import ToolCall
from workbench.types.findings import KINDS
from workbench.types.record import Run
from workbench.types.schemas import Json

FAULTS = sorted(code for code, kind in KINDS.items() if kind.family in ("leak", "syntax") or code == "call_not_parsed")
"""These findings fail an exported test, even where the reply is usable."""


def fails_a_presets_test(run: Run) -> bool:
    return not run.whole or any(found.code in (*FAULTS, "prompt_dropped") for found in run.findings)


def fails_a_requests_test(run: Run, request: Json) -> bool:
    """Whether the recorded reply fails the test. `request` is the run's own, as a chat completion."""
    first = run.rounds[0]
    return bool(first.signals.failure) or not _passes(run, request, first.text, first.tool_calls)


def proxy_mends(run: Run, request: Json) -> bool:
    """Whether the repairing proxy takes this fault on. It leaves much as it came, such as words beside a call."""
    reader = AnswerReader.for_request(request, CHAT).for_client(request, CHAT)
    seen = Run(rounds=[run.rounds[0].model_copy(deep=True)], model=run.model)
    diagnosis = finish(seen, reader)
    answer = Answer.of(seen.rounds, diagnosis, reader.rules_for(seen))
    if answer.fault == "cut":
        may_go_on = not cap_is_meant(ChatRequest(request))
        return may_go_on and answer.ending.cause in ("max_tokens", "dropped")
    if answer.fault:
        return answer.fault == "invalid"
    conclusion = conclude([answer], "", cap_is_meant=False)
    return bool(conclusion.changes) and _passes(run, request, conclusion.outgoing.text, conclusion.outgoing.calls)


def _passes(run: Run, request: Json, text: str, calls: Sequence[ToolCall]) -> bool:
    """Whether this text and these calls pass the checks that the exported script makes."""
    signals = run.rounds[0].signals
    cap = cap_sent(request)
    written = signals.usage.completion_tokens if signals.usage else None
    is_at_cap = cap is not None and written is not None and 0 <= written - cap <= 1
    tools = tools_sent(request)
    diagnosis = diagnose(
        text,
        finish_reason=signals.finish_reason,
        tool_calls=[call.model_dump(include={"name", "arguments"}) for call in calls],
        usage={"completion_tokens": written} if written else None,
        tools=tools,
        schema=schema_sent(request),
        stop=stops_sent(request),
        max_tokens=cap if is_at_cap else None,
    )
    left_a_call_in_the_text = bool(tools and diagnosis.calls and not calls)
    has_a_fault = left_a_call_in_the_text or any(found.code in FAULTS for found in diagnosis.findings)
    return bool(signals.finish_reason) and diagnosis.whole and not has_a_fault
