"""Rules for the contract and the examples."""

from dataclasses import replace

from workbench.lint import phrases
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens
from workbench.messages import say
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.record import Ending

MAX_CONTRACT_TOKENS = 400
MAX_TOKENS_WITH_EXAMPLES = 800
MAX_PROHIBITIONS = 6
MAX_EXAMPLES = 5

_HAVE_OWN_RULES = ("role_prefix", "special_token_leak")


def manual(draft: LintedPreset) -> Faults:
    if draft.structured and (traits := phrases.manual_traits(draft.prompt.contract)):
        said = [say(f"lint.manual.{trait}") for trait in traits]
        yield LintFault("prompt.contract", "call" if draft.tools else "data", {"traits": said})


def too_long(draft: LintedPreset) -> Faults:
    examples = "\n".join(f"{example.input}\n{example.output}" for example in draft.examples.values())
    counts = draft.count([draft.prompt.contract, examples])
    contract = counts.tokens[0]
    both = sum(counts.tokens)
    if contract > MAX_CONTRACT_TOKENS:
        yield LintFault(
            "prompt.contract", "contract", {"tokens": in_tokens(contract, counts), "limit": MAX_CONTRACT_TOKENS}
        )
    elif both > MAX_TOKENS_WITH_EXAMPLES:
        yield LintFault("prompt.examples", "examples", {"tokens": in_tokens(both, counts)})


def too_many_prohibitions(draft: LintedPreset) -> Faults:
    if (count := len(phrases.prohibitions(draft.prompt.contract))) > MAX_PROHIBITIONS:
        yield LintFault("prompt.contract", "any", {"count": count, "limit": MAX_PROHIBITIONS})


def too_many_examples(draft: LintedPreset) -> Faults:
    if len(draft.examples) > MAX_EXAMPLES:
        yield LintFault("prompt.examples", "any", {"count": len(draft.examples)})


def role_names(draft: LintedPreset) -> Faults:
    for index, example in draft.examples.items():
        for side, text in (("input", example.input), ("output", example.output)):
            if role := phrases.ANY_ROLE.match(text.lstrip()):
                yield LintFault(f"prompt.examples.{index}.{side}", side, {"number": index + 1, "role": role[1]})
    delimited = draft.examples and draft.prompt.examples_as == "delimited"
    if delimited and (role := phrases.ANY_ROLE.search(draft.prompt.wording.example)):
        yield LintFault("prompt.wording.example", "delimiter", {"role": role[1]})
    if role := phrases.REPLYING_ROLE.search(draft.prompt.contract):
        yield LintFault("prompt.contract", "dialogue", {"role": role[1]})


def unparsed_examples(draft: LintedPreset) -> Faults:
    rules = Rules(tools=draft.toolset.readable(), schema=draft.schema, skip=draft.preset.parser.skip)
    rules = replace(rules.for_prompt(draft.prompt, draft.model), call_required=_must_call(draft))
    for index, example in draft.examples.items():
        field = f"prompt.examples.{index}.{'calls' if example.calls else 'output'}"
        if not example.output.strip():
            yield LintFault(field, "empty", {"number": index + 1})
        elif problem := _problem(rules, example.input, example.output):
            yield LintFault(field, "fails", {"number": index + 1, "problem": problem})


def _must_call(draft: LintedPreset) -> bool:
    return bool(draft.tools) and draft.prompt.tool_choice == "required"


def _problem(rules: Rules, request: str, output: str) -> str:
    ending = Ending(cause="complete")
    read = parse(Reply(output), rules, ending)
    if any(found.code == "unknown_tool" for found in read.findings):
        # An example may bring its own tool, by listing it in its input.
        open_minded = parse(Reply(output), replace(rules, tools=None), ending)
        if open_minded.calls and all(call.name in request for call in open_minded.calls):
            read = open_minded
    if read.findings:
        return next((found.message for found in read.findings if found.code not in _HAVE_OWN_RULES), "")
    return say("lint.unparsed_examples.wrong_format") if read.outcome in ("invalid", "truncated") else ""
