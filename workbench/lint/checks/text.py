"""These lint rules check the wording and the length of a preset's contract and examples."""

from dataclasses import replace

from workbench.lint import phrases
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens
from workbench.messages import say
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.rounds import Ending

MAX_CONTRACT_TOKENS = 400
MAX_TOKENS_WITH_EXAMPLES = 800
MAX_PROHIBITIONS = 6
MAX_EXAMPLES = 5

_HAVE_OWN_RULES = ("role_prefix", "special_token_leak")
"""Other rules note these findings in an example, so `unparsed_examples` does not."""


def manual(draft: LintedPreset) -> Faults:
    """Yields a fault if the contract reads like a manual: it explains or permits a format, and does not demand it."""
    if not draft.structured:
        return
    traits = [say(f"lint.manual.{trait}") for trait in phrases.manual_traits(draft.prompt.contract)]
    if traits:
        yield LintFault("prompt.contract", "call" if draft.tools else "data", {"traits": traits})


def too_long(draft: LintedPreset) -> Faults:
    examples = "\n".join(f"{example.input}\n{example.output}" for example in draft.examples.values())
    counts = draft.count([draft.prompt.contract, examples])
    contract_tokens, example_tokens = counts.tokens
    total_tokens = contract_tokens + example_tokens
    if contract_tokens > MAX_CONTRACT_TOKENS:
        params = {"tokens": in_tokens(contract_tokens, counts), "limit": MAX_CONTRACT_TOKENS}
        yield LintFault("prompt.contract", "contract", params)
    elif total_tokens > MAX_TOKENS_WITH_EXAMPLES:
        yield LintFault("prompt.examples", "examples", {"tokens": in_tokens(total_tokens, counts)})


def too_many_prohibitions(draft: LintedPreset) -> Faults:
    count = len(phrases.prohibitions(draft.prompt.contract))
    if count > MAX_PROHIBITIONS:
        yield LintFault("prompt.contract", "any", {"count": count, "limit": MAX_PROHIBITIONS})


def too_many_examples(draft: LintedPreset) -> Faults:
    if len(draft.examples) > MAX_EXAMPLES:
        yield LintFault("prompt.examples", "any", {"count": len(draft.examples)})


def role_names(draft: LintedPreset) -> Faults:
    """Yields a fault for each label such as "Assistant:", which a model would copy into its reply."""
    for index, example in draft.examples.items():
        for side, text in (("input", example.input), ("output", example.output)):
            if label := phrases.ANY_ROLE.match(text.lstrip()):
                yield LintFault(f"prompt.examples.{index}.{side}", side, {"number": index + 1, "role": label["role"]})
    if draft.examples and draft.prompt.examples_as == "delimited":
        label = phrases.ANY_ROLE.search(draft.prompt.wording.example)
        if label:
            yield LintFault("prompt.wording.example", "delimiter", {"role": label["role"]})
    if label := phrases.REPLYING_ROLE.search(draft.prompt.contract):
        yield LintFault("prompt.contract", "dialogue", {"role": label["role"]})


def unparsed_examples(draft: LintedPreset) -> Faults:
    """Yields a fault for each example whose output is empty, or would be faulty if the model wrote it."""
    rules = Rules(tools=draft.toolset.readable(), schema=draft.schema, skip=draft.preset.parser.skip)
    rules = replace(rules.for_prompt(draft.prompt, draft.model), call_required=_must_call(draft))
    for index, example in draft.examples.items():
        side = "calls" if example.calls else "output"
        field = f"prompt.examples.{index}.{side}"
        if not example.output.strip():
            yield LintFault(field, "empty", {"number": index + 1})
        elif problem := _problem(rules, example.input, example.output):
            yield LintFault(field, "fails", {"number": index + 1, "problem": problem})


def _must_call(draft: LintedPreset) -> bool:
    return bool(draft.tools) and draft.prompt.tool_choice == "required"


def _problem(rules: Rules, request: str, output: str) -> str:
    """Returns what the parser finds wrong with an example's output, or an empty string."""
    ending = Ending(cause="complete")
    diagnosis = parse(Reply(output), rules, ending)
    if any(finding.code == "unknown_tool" for finding in diagnosis.findings):
        # An example may bring its own tool, by listing it in its input.
        with_any_tool = parse(Reply(output), replace(rules, tools=None), ending)
        if with_any_tool.calls and all(call.name in request for call in with_any_tool.calls):
            diagnosis = with_any_tool
    for finding in diagnosis.findings:
        if finding.code not in _HAVE_OWN_RULES:
            return finding.message
    if not diagnosis.findings and diagnosis.outcome in ("invalid", "truncated"):
        return say("lint.unparsed_examples.wrong_format")
    return ""
