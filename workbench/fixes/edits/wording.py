"""Edits to what the model reads, and to how its reply is read."""

from workbench.engine.reader import AnswerReader
from workbench.engine.routing import MAX_TOOLS
from workbench.fixes import contracts
from workbench.fixes.edits.faulty_run import FaultyRun, Fix
from workbench.lint import phrases
from workbench.types.vocabulary import StageName


def short_contract(case: FaultyRun) -> Fix | None:
    prompt = case.preset.prompt
    if phrases.insists(prompt.contract) and not phrases.manual_traits(prompt.contract):
        return None
    if case.wants_data:
        why = "The contract does not say that the JSON is the whole reply."
        return Fix("Ask for JSON alone", why, {"prompt.contract": contracts.data_contract(case.preset)})
    if not case.calling or prompt.tools_in == "field":
        return None
    why = (
        "A small model explains a manual back, but keeps to a contract which says that the call is the whole reply. "
        "This replaces all of the contract, so add back any rules of your own."
    )
    label = "Swap the manual for a short contract" if phrases.manual_traits(prompt.contract) else "Use a short contract"
    return Fix(label, why, {"prompt.contract": contracts.call_contract(case.preset)})


def no_role_names(case: FaultyRun) -> Fix | None:
    examples = [
        example.model_dump() | {side: phrases.without_role(getattr(example, side)) for side in ("input", "output")}
        for example in case.preset.prompt.examples
    ]
    return Fix("Take the role names out of the examples", "The model copies them.", {"prompt.examples": examples})


def examples_as_turns(case: FaultyRun) -> Fix | None:
    if not any(example.enabled for example in case.preset.prompt.examples):
        return None
    why = "The chat template then marks who speaks, and there are no delimiters to copy."
    return Fix("Send the examples as chat turns", why, {"prompt.examples_as": "turns"})


def tools_in_prompt(case: FaultyRun) -> Fix | None:
    if not any("drops the tools" in warning for warning in case.run.warnings):
        return None
    moved = case.preset.edited({"prompt.tools_in": "system"})
    contract = moved.prompt.contract
    if moved.prompt.call.opener.strip() not in contract:
        contract = f"{contract}\n\n{contracts.call_contract(moved)}".strip()
    why = "The chat template drops the tools field, so the model never saw the tools."
    return Fix("Put the tools in the prompt", why, {"prompt.tools_in": "system", "prompt.contract": contract})


def own_template(case: FaultyRun) -> Fix | None:
    why = "A template that the model was not trained on makes it write control tokens and role names as text."
    return Fix("Use the model's own chat template", why, {"prompt.template": ""})


def route(case: FaultyRun) -> Fix | None:
    if not case.calling or len(case.preset.prompt.offered_tools()) <= MAX_TOOLS:
        return None
    why = "The model chooses better among a few tools. It costs one more round, which may leave the right tool out."
    return Fix("Route to a short list first", why, {"remedies.route": True})


def think_first(case: FaultyRun) -> Fix | None:
    """With tools in the field, only tool choice "none" keeps a server from calling in the first round."""
    if not case.calling or not (case.local or case.preset.prompt.tools_in != "field" or case.takes_tool_choice):
        return None
    why = "The thinking gets a round of its own, and the call a second. It costs that extra round."
    return Fix("Think first, then call", why, {"remedies.think_first": True})


def retry(case: FaultyRun) -> Fix | None:
    recovery, code = case.preset.recovery, case.findings[0].code
    covered = code in recovery.retry_on or case.run.outcome in recovery.retry_on
    retries = recovery.retries or 2
    edits = {
        "recovery.retry_on": recovery.retry_on if covered else [*recovery.retry_on, code],
        "recovery.retries": retries,
        "recovery.feedback": True,
    }
    why = "The model is shown its reply and what was wrong. Each retry is another call, and the cause stays."
    return Fix(f"Retry with feedback ({retries} at most)", why, edits)


def parser_stages(case: FaultyRun) -> Fix | None:
    """Tried on the run's own text, so it is offered only where it is known to work."""
    skipped = list(dict.fromkeys(case.preset.parser.skip))
    if not skipped or case.run.outcome in ("calls", "data") or not _reads(case, []):
        return None
    off: list[StageName] = []
    for stage in skipped:
        off += [stage] * _reads(case, [*off, stage])
    needed = ", ".join(stage for stage in skipped if stage not in off)
    why = "With that, this very reply parses. Your application's parser has to be as lenient."
    return Fix(f"Switch on parsing by {needed}", why, {"parser.skip": off})


def _reads(case: FaultyRun, skip: list[StageName]) -> bool:
    reader = AnswerReader.of(case.preset.edited({"parser.skip": skip}))
    return reader.read(case.run.model_copy()).outcome in ("calls", "data")
