"""Rules for the contract and the examples."""

from dataclasses import replace

from workbench.lint import phrases
from workbench.lint.checks.draft import Fault, Faults, LintedPreset, example_name, in_tokens
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply
from workbench.types.record import Ending

MAX_CONTRACT_TOKENS = 400
MAX_TOKENS_WITH_EXAMPLES = 800
MAX_PROHIBITIONS = 6
MAX_EXAMPLES = 5

_HAVE_OWN_RULES = ("role_prefix", "special_token_leak")


def manual(draft: LintedPreset) -> Faults:
    if draft.structured and (traits := phrases.manual_traits(draft.prompt.contract)):
        yield Fault(
            "prompt.contract",
            f"This is a manual instead of a contract: it {'; it '.join(traits)}.",
            f"Say that the {'call' if draft.tools else 'JSON'} is the whole reply, and show its form once. "
            "Move examples to the few-shot blocks.",
        )


def too_long(draft: LintedPreset) -> Faults:
    examples = "\n".join(f"{example.input}\n{example.output}" for example in draft.examples.values())
    counts = draft.count([draft.prompt.contract, examples])
    contract, both = counts.tokens[0], sum(counts.tokens)
    if contract > MAX_CONTRACT_TOKENS:
        fix = f"Cut it to under {MAX_CONTRACT_TOKENS} tokens: keep the rules, and drop the reasons for them."
        yield Fault("prompt.contract", f"The contract is {in_tokens(contract, counts)} long.", fix)
    elif both > MAX_TOKENS_WITH_EXAMPLES:
        message = f"The contract and examples come to {in_tokens(both, counts)}."
        yield Fault("prompt.examples", message, "Shorten the longest examples, or switch some off.")


def too_many_prohibitions(draft: LintedPreset) -> Faults:
    if (number := len(phrases.prohibitions(draft.prompt.contract))) > MAX_PROHIBITIONS:
        fix = f"Keep at most {MAX_PROHIBITIONS}, at the end, and turn the rest into what the model should do."
        yield Fault("prompt.contract", f"The contract has {number} prohibitions.", fix)


def too_many_examples(draft: LintedPreset) -> Faults:
    if len(draft.examples) > MAX_EXAMPLES:
        fix = "Keep three or four that differ from one another, and switch the rest off."
        yield Fault("prompt.examples", f"{len(draft.examples)} examples are switched on.", fix)


def role_names(draft: LintedPreset) -> Faults:
    fix = "Delete the role name: the chat template or the delimiters already say who speaks."
    for field, example in draft.examples.items():
        for side, text in (("input", example.input), ("output", example.output)):
            if role := phrases.ANY_ROLE.match(text.lstrip()):
                message = f'{example_name(field)} has the role name "{role[1]}" in front of its {side}.'
                yield Fault(f"{field}.{side}", message, fix)
    delimited = draft.examples and draft.prompt.examples_as == "delimited"
    if delimited and (role := phrases.ANY_ROLE.search(draft.prompt.wording.example)):
        message = f'The examples are delimited by the role name "{role[1]}".'
        yield Fault("prompt.wording.example", message, 'Use neutral delimiters, such as "### Input" and "### Output".')
    if role := phrases.REPLYING_ROLE.search(draft.prompt.contract):
        message = f'The contract holds a sample dialogue with the role name "{role[1]}".'
        yield Fault("prompt.contract", message, "Move the dialogue to the few-shot blocks, without its role names.")


def unparsed_examples(draft: LintedPreset) -> Faults:
    for field, example in draft.examples.items():
        if not example.output.strip():
            yield Fault(f"{field}.output", f"{example_name(field)} has no output.", "Write one, or switch it off.")
        elif problem := _problem(draft, example.input, example.output):
            message = f"{example_name(field)} fails the parser. {problem}"
            yield Fault(f"{field}.output", message, "Write the output exactly as the application should receive it.")


def _problem(draft: LintedPreset, request: str, output: str) -> str:
    ending = Ending(cause="complete")
    read = parse(Reply(output), draft.rules, ending)
    if any(found.code == "unknown_tool" for found in read.findings):
        # An example may bring its own tool, by listing it in its input.
        open_minded = parse(Reply(output), replace(draft.rules, tools=None), ending)
        if open_minded.calls and all(call.name in request for call in open_minded.calls):
            read = open_minded
    if read.findings:
        return next((found.message for found in read.findings if found.code not in _HAVE_OWN_RULES), "")
    return "It is not in the required format." if read.outcome in ("invalid", "truncated") else ""
