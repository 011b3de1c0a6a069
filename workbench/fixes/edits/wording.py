"""These edits change what the model reads, and how its reply is read."""

from workbench.backends.tool_names import drops_tools
from workbench.engine.finishing import reread
from workbench.engine.routing import MAX_TOOLS
from workbench.fixes import contracts
from workbench.fixes.edits.faulty_run import Edits, FaultyRun, Fix
from workbench.fixes.setup.in_runs import blames_tool_parser, server_refusing_tools
from workbench.lint import phrases
from workbench.prompt.inspection import inspect_format
from workbench.prompt.toolset import Toolset
from workbench.types.vocabulary import StageName


def drop_manual(case: FaultyRun) -> Fix | None:
    """Offers to leave the teaching of calls to the chat template, where that shows the tools and a way to call them."""
    if not case.calling or not phrases.manual_traits(case.preset.prompt.contract):
        return None
    edits: Edits = {"prompt.contract": contracts.own_rules(case.preset)}
    report = inspect_format(case.preset.edited(edits), case.run.model)
    if not report.takes_tools or not report.example or report.problems:
        return None
    return Fix("drop_manual", edits | report.edits)


def short_contract(case: FaultyRun) -> Fix | None:
    """Offers a contract that demands the call or the JSON alone, unless the preset has such a one already."""
    contract = case.preset.prompt.contract
    # A manual is a contract that explains or permits calls, where it should demand them.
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
    """Offers the model's own call format, where the preset asks for one that contradicts it."""
    report = inspect_format(case.preset, case.run.model)
    if not case.calling or not report.contradictions:
        return None
    example = report.example or ""
    on_one_line = " ".join(example.split())
    return Fix("native_format", report.edits, {"example": on_one_line})


def no_role_names(case: FaultyRun) -> Fix | None:
    examples = []
    for example in case.preset.prompt.examples:
        fields = example.model_dump()
        fields["input"] = phrases.without_role(example.input)
        fields["output"] = phrases.without_role(example.output)
        examples.append(fields)
    return Fix("no_role_names", {"prompt.examples": examples})


def examples_as_turns(case: FaultyRun) -> Fix | None:
    has_examples = any(example.enabled for example in case.preset.prompt.examples)
    return Fix("examples_as_turns", {"prompt.examples_as": "turns"}) if has_examples else None


def show_dropped_tools(case: FaultyRun) -> Fix | None:
    """Offers to list the tools in the prompt, where the chat template left them out."""
    if not case.tools_in_field:
        return None
    tools = Toolset.for_preset(case.preset).shown
    if not drops_tools(case.rounds[0].prompt, tools):
        return None
    return Fix("show_dropped_tools", with_tools_in_prompt(case))


def list_refused_tools(case: FaultyRun) -> Fix | None:
    """Offers to list the tools in the prompt, where the server is not set up to take them in the field."""
    if not case.tools_in_field or not server_refusing_tools(case.failure):
        return None
    return Fix("list_refused_tools", with_tools_in_prompt(case))


def parse_calls_here(case: FaultyRun) -> Fix | None:
    """Offers to list the tools in the prompt and read calls from the text, where the server's parser failed."""
    if not case.server_reads_calls or not any(map(blames_tool_parser, case.findings)):
        return None
    return Fix("parse_calls_here", with_tools_in_prompt(case))


def with_tools_in_prompt(case: FaultyRun) -> Edits:
    """Returns the edits that move the tools from the request's field into the system prompt.

    The native format would leave them to the template, so the contract has to teach the declared one instead.
    """
    edits = {"prompt.tools_in": "system", "prompt.call.format": "declared"}
    moved = case.preset.edited(edits)
    contract = moved.prompt.contract
    opener = moved.prompt.call.opener.strip()
    shows_a_call = "{call}" in contract or (bool(opener) and opener in contract)
    if not shows_a_call:
        contract = f"{contract}\n\n{contracts.call_contract(moved)}".strip()
    return edits | {"prompt.contract": contract}


def own_template(_: FaultyRun) -> Fix | None:
    """Offers the model's own chat template in place of the preset's."""
    return Fix("own_template", {"prompt.template": ""})


def route(case: FaultyRun) -> Fix | None:
    if not case.calling or len(case.preset.prompt.offered_tools()) <= MAX_TOOLS:
        return None
    return Fix("route", {"remedies.route": True})


def think_first(case: FaultyRun) -> Fix | None:
    # With tools in the field, only the tool choice keeps a server from calling in the first round.
    can_hold_back_the_call = not case.server_reads_calls or case.backend.tool_choice
    if not case.calling or not can_hold_back_the_call:
        return None
    return Fix("think_first", {"remedies.think_first": True})


def retry(case: FaultyRun) -> Fix | None:
    """Offers to try again with feedback whenever a reply has this finding."""
    recovery = case.preset.recovery
    code = case.findings[0].code
    triggers = list(recovery.retry_on)
    if code not in triggers and case.run.outcome not in triggers:
        triggers.append(code)
    retries = recovery.retries or 2
    edits = {"recovery.retry_on": triggers, "recovery.retries": retries, "recovery.feedback": True}
    return Fix("retry", edits, {"retries": retries})


def parser_stages(case: FaultyRun) -> Fix | None:
    """Offers to switch on the parser stages that this reply needs. Each is tried on the reply, so none is a guess."""
    skipped = list(dict.fromkeys(case.preset.parser.skip))
    if not skipped or case.run.outcome in ("calls", "data") or not _is_readable(case, skip=[]):
        return None
    still_skipped: list[StageName] = []
    needed: list[StageName] = []
    for stage in skipped:
        if _is_readable(case, skip=[*still_skipped, stage]):
            still_skipped.append(stage)
        else:
            needed.append(stage)
    return Fix("parser_stages", {"parser.skip": still_skipped}, {"stages": needed})


def _is_readable(case: FaultyRun, *, skip: list[StageName]) -> bool:
    return reread(case.run, skip).outcome in ("calls", "data")
