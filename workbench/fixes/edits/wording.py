"""Edits to what the model reads, and to how its reply is read."""

from workbench.backends.tool_names import drops_tools
from workbench.engine.finishing import reread
from workbench.engine.routing import MAX_TOOLS
from workbench.fixes import contracts
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.fixes.remedies import blames_tool_parser
from workbench.lint import phrases
from workbench.prompt.inspection import inspect_format
from workbench.prompt.toolset import Toolset
from workbench.types.vocabulary import StageName


def short_contract(case: FaultyRun) -> Fix | None:
    contract = case.preset.prompt.contract
    is_manual = bool(phrases.manual_traits(contract))
    if phrases.insists(contract) and not is_manual:
        return None
    if case.wants_data:
        return Fix("json_alone", {"prompt.contract": contracts.data_contract(case.preset)})
    if not case.calling or case.tools_in_field:
        return None
    edits = {"prompt.contract": contracts.call_contract_with_own_rules(case.preset, case.run.model)}
    return Fix("swap_manual" if is_manual else "short_contract", edits)


def native_format(case: FaultyRun) -> Fix | None:
    report = inspect_format(case.preset, case.run.model)
    if not case.calling or not report.contradictions:
        return None
    return Fix("native_format", report.edits, {"example": " ".join((report.example or "").split())})


def no_role_names(case: FaultyRun) -> Fix | None:
    examples = [
        example.model_dump() | {side: phrases.without_role(getattr(example, side)) for side in ("input", "output")}
        for example in case.preset.prompt.examples
    ]
    return Fix("no_role_names", {"prompt.examples": examples})


def examples_as_turns(case: FaultyRun) -> Fix | None:
    has_examples = any(example.enabled for example in case.preset.prompt.examples)
    return Fix("examples_as_turns", {"prompt.examples_as": "turns"}) if has_examples else None


def show_dropped_tools(case: FaultyRun) -> Fix | None:
    dropped = case.tools_in_field and drops_tools(case.rounds[0].prompt, Toolset.for_preset(case.preset).shown)
    return Fix("show_dropped_tools", with_tools_in_prompt(case)) if dropped else None


def parse_calls_here(case: FaultyRun) -> Fix | None:
    if not case.server_reads_calls or not any(map(blames_tool_parser, case.findings)):
        return None
    return Fix("parse_calls_here", with_tools_in_prompt(case), notes=(case.backend.parser_advice,))


def with_tools_in_prompt(case: FaultyRun) -> Edits:
    """The native format would leave them to the template. The contract has to teach the declared one instead."""
    edits = {"prompt.tools_in": "system", "prompt.call.format": "declared"}
    moved = case.preset.edited(edits)
    contract = moved.prompt.contract
    if "{call}" not in contract and moved.prompt.call.opener.strip() not in contract:
        contract = f"{contract}\n\n{contracts.call_contract(moved)}".strip()
    return edits | {"prompt.contract": contract}


def own_template(_: FaultyRun) -> Fix | None:
    return Fix("own_template", {"prompt.template": ""})


def route(case: FaultyRun) -> Fix | None:
    many = case.calling and len(case.preset.prompt.offered_tools()) > MAX_TOOLS
    return Fix("route", {"remedies.route": True}) if many else None


def think_first(case: FaultyRun) -> Fix | None:
    """With tools in the field, only the tool choice keeps a server from calling in the first round."""
    can_wait = not case.server_reads_calls or case.backend.tool_choice
    return Fix("think_first", {"remedies.think_first": True}) if case.calling and can_wait else None


def retry(case: FaultyRun) -> Fix | None:
    recovery = case.preset.recovery
    code = case.findings[0].code
    covered = code in recovery.retry_on or case.run.outcome in recovery.retry_on
    retries = recovery.retries or 2
    edits = {
        "recovery.retry_on": recovery.retry_on if covered else [*recovery.retry_on, code],
        "recovery.retries": retries,
        "recovery.feedback": True,
    }
    return Fix("retry", edits, {"retries": retries})


def parser_stages(case: FaultyRun) -> Fix | None:
    """Tried on the run's own text, so it is offered only where it is known to work."""
    skipped = list(dict.fromkeys(case.preset.parser.skip))
    if not skipped or case.run.outcome in ("calls", "data") or not _reads(case, []):
        return None
    off: list[StageName] = []
    for stage in skipped:
        if _reads(case, [*off, stage]):
            off.append(stage)
    return Fix("parser_stages", {"parser.skip": off}, {"stages": [stage for stage in skipped if stage not in off]})


def _reads(case: FaultyRun, skip: list[StageName]) -> bool:
    return reread(case.run, skip).outcome in ("calls", "data")
