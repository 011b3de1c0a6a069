"""These edits are for a model that thinks: they limit its thought, or switch the thinking off."""

from workbench.diagnosis.reasoning_share import reasoning_share
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.formats.thinking_words import asks_to_think, without_thinking
from workbench.prompt.effect import changes_prompt
from workbench.types.preset import Decode

_LEAST_CAP = 16
"""A smaller cap has no room for both a thought and an answer."""
_BUDGET_STEP = 8


def limit_thought(case: FaultyRun) -> Fix | None:
    """Offers to close the thought at half of the tokens that the round had, where it took more than that."""
    had = case.round.usage.completion_tokens or case.round.budget.cap or 0
    if case.decode.thinks is False or had < _LEAST_CAP:
        return None
    budget = had // 2 // _BUDGET_STEP * _BUDGET_STEP
    thought_tokens = sum(reasoning_share(round_).tokens for round_ in case.rounds)
    is_tighter = not case.decode.thought_limit or budget < case.decode.thought_limit
    thought_longer = thought_tokens > budget or case.found("reasoning_exhausted")
    if not (thought_longer and is_tighter and case.backend.limits_thinking):
        return None
    return Fix("limit_thought", case.decode_edits(thinking=budget), {"budget": budget, "left": had - budget})


def no_thinking(case: FaultyRun) -> Fix | None:
    """Offers to switch the thinking off, by an edit that changes what the model reads.

    Some templates let `/think` in the system prompt overrule their switch. Then that word has to go.
    """
    thought = case.run.reasoning or case.rounds[0].in_reasoning
    if not (thought or case.found("reasoning_leak") or case.found("reasoning_exhausted")):
        return None
    switch = _switch_edits(case)
    rewording = _reworded_system_prompt(case)
    may_be_overruled = bool(rewording) and not _changes_prompt(case, switch)
    if may_be_overruled and _changes_prompt(case, switch | rewording) is not False:
        return Fix("no_think_in_prompt", switch | rewording)
    if not switch or _changes_prompt(case, switch, may_close_thought=case.takes_prefill) is False:
        return None
    return Fix("no_thinking", switch)


def _switch_edits(case: FaultyRun) -> Edits:
    """Returns the edits that switch the thinking off, or none where the backend would be sent the same."""
    return case.decode_edits(thinking="off") if case.takes(decode=Decode(thinking="off")) else {}


def _reworded_system_prompt(case: FaultyRun) -> Edits:
    """Returns the edits that write `/no_think` wherever the system prompt has `/think`."""
    prompt = case.preset.prompt
    edits: Edits = {}
    if asks_to_think(prompt.contract):
        edits["prompt.contract"] = without_thinking(prompt.contract)
    messages = [message.model_dump() for message in prompt.messages]
    for message in messages:
        if message["role"] == "system" and asks_to_think(message["content"]):
            message["content"] = without_thinking(message["content"])
            edits["prompt.messages"] = messages
    return edits


def _changes_prompt(case: FaultyRun, edits: Edits, *, may_close_thought: bool = False) -> bool | None:
    edited = case.preset.edited(edits)
    return changes_prompt(case.preset, edited, case.run.model, may_close_thought=may_close_thought)
