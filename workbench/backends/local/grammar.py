"""This module writes a Constraint as a grammar in llguidance's Lark syntax, which the child's `Guide` follows."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from workbench.backends.local.argument_grammar import ANYTHING, ArgumentRules, LarkRules, quoted
from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import Markers, filled
from workbench.messages import say
from workbench.prompt.turn import Constraint
from workbench.types.errors import InputError, about

_SPACE = r"/[ \t\r\n]{0,8}/"
_UNENFORCED = "// Not enforced: "
"""This starts a comment in the grammar, which carries the unenforced schema keywords from `lark` to `check`."""


@dataclass(frozen=True)
class Thinking:
    """How a reply may think before the constrained part begins."""

    markers: Markers
    already_open: bool
    """The prompt has written the opener. Otherwise the model may write it, or not think at all."""
    after: str = ""
    """What the template writes after the closer."""


def lark(constraint: Constraint, marker_ids: Mapping[str, int], thinking: Thinking | None) -> str:
    """Returns the grammar of a whole reply. `marker_ids` are the vocabulary's special tokens."""
    rules = LarkRules(marker_ids)
    # Where the reply may be free words, these are the openings that it cannot use for them: a reply that starts with
    # one must go on as reasoning or as a call.
    deciding = []
    if thinking and not thinking.already_open:
        deciding.append(thinking.markers.opener)
    reply = _calls(rules, constraint, constraint.form) if constraint.form else rules.json(constraint.schema)
    if constraint.form and constraint.or_words:
        if lead := _lead(constraint.form):
            deciding.append(lead)
        else:
            deciding.extend(constraint.parameters)
        reply += f" | {_words(rules, deciding)}?"
    start = "reply"
    if thinking:
        thought = f"{rules.until(thinking.markers.closer)} {rules.literal(thinking.after)}"
        thought += " reply" if constraint.or_words else f" {_SPACE} reply"
        start = thought if thinking.already_open else f"reply | {_spaced(rules, thinking.markers.opener)} {thought}"
    bodies = {"start": start, "reply": reply} | rules.rules
    lines = [f"{name}: {body}" for name, body in bodies.items()]
    if rules.unenforced:
        lines.append(_UNENFORCED + ", ".join(sorted(rules.unenforced)))
    return "\n".join(lines)


def _calls(rules: LarkRules, constraint: Constraint, form: CallFormat) -> str:
    """Returns the rule for a reply of calls, or for one that declines to call where that is allowed."""
    # `shared` is the part of a call's opener before the tool's name. It is kept apart from the rest, since in the first
    # call it may have to allow white space before it.
    shared, slot, after_name = form.each.opener.partition("{name}")
    ways = []
    for name, parameters in constraint.parameters.items():
        # Inside quotation marks the name needs JSON escapes. The slice drops the marks that `dumps` adds.
        written = json.dumps(name, ensure_ascii=False)[1:-1] if shared.endswith('"') else name
        opener = rules.literal(filled(slot + after_name, name=written))
        closer = rules.literal(filled(form.each.closer, name=written))
        arguments = ArgumentRules(rules, parameters).written_as(form.arguments)
        ways.append(f"{opener} {arguments} {closer}")
    call = rules.add(" | ".join(ways), "call")
    opening = form.section.opener + shared
    lead = _lead(form)
    if constraint.or_words and lead:
        first = f"{_spaced(rules, lead)} {rules.literal(opening.lstrip().removeprefix(lead))}"
    else:
        first = f"{rules.literal(form.section.opener)} {rules.literal(shared)}"
    more = f"({rules.literal(form.separator)} {rules.literal(shared)} {call})*" if form.several else ""
    calls = f"{first} {call} {more} {rules.literal(form.section.closer)}"
    if constraint.may_decline and form.decline:
        return f"{calls} | {rules.literal(form.section.opener)} {rules.literal(form.section.closer.lstrip())}"
    return calls


def _lead(form: CallFormat) -> str:
    """Returns the first marker or word of a call. It is empty where a call starts with its tool's name."""
    if form.opener and form.opener in form.start:
        return form.opener
    words = form.start.split()
    return words[0] if words else ""


def _spaced(rules: LarkRules, text: str) -> str:
    """Returns a rule for the text after any white space. The lexer never goes back, so both are one lexeme."""
    first, *rest = rules.parts(text)
    if first in rules.marker_ids:
        return f"{_SPACE} {rules.literal(text)}"
    name = f"OPENING_{len(rules.rules)}"
    rules.rules[name] = f"{_SPACE} {quoted(first)}"
    return f"{name} {rules.literal(''.join(rest))}"


def _words(rules: LarkRules, deciding: list[str]) -> str:
    """Returns a rule for free text that starts with none of the deciding texts, white space aside."""
    firsts = [rules.parts(text)[0] for text in deciding]
    rules.rules["WORDS"] = rf"/(?s:\s*\S.*)/ & ~(/\s*/ ({' | '.join(map(quoted, firsts))}) {ANYTHING})"
    if others := [token for text, token in rules.marker_ids.items() if text not in firsts]:
        tokens = _any_of(rules.marker_ids.values())
        return rules.add(f"(WORDS | {_any_of(others)} {ANYTHING}) ({tokens} {ANYTHING})*", "words")
    return rules.add("WORDS", "words")


def check(grammar: str) -> list[str]:
    """Returns a warning for each thing that the grammar does not enforce. Raises InputError if it does not compile."""
    from llguidance import LLMatcher

    failed, notes = LLMatcher.validate_grammar_with_warnings(grammar.encode(errors="replace").decode())
    if failed:
        raise InputError(about("remedies.constrain", first_line(notes[0])))
    notes += [line.removeprefix(_UNENFORCED) for line in grammar.split("\n") if line.startswith(_UNENFORCED)]
    return [say("prompt.not_enforced", what=note) for note in notes if "no tokenizer" not in note]


def first_line(error: str) -> str:
    """Returns llguidance's complaint, without the place in the grammar and the listing of it."""
    # The place reads `at 3(14): `, and each line of the listing starts as `  3 | ` does.
    without_place = re.sub(r"^at \d+\(\d+\): ", "", error)
    cause = re.split(r"\n\s*\d+ \| ", without_place)[0]
    return " ".join(word for word in cause.split() if word.strip("^"))[:300]


def _any_of(tokens: Iterable[int]) -> str:
    """Returns the symbol for any one of the tokens, with neighbours as ranges: `<[1-3,7-7]>`."""
    runs: list[list[int]] = []
    for token in sorted(tokens):
        if runs and token == runs[-1][-1] + 1:
            runs[-1].append(token)
        else:
            runs.append([token])
    ranges = ",".join(f"{run[0]}-{run[-1]}" for run in runs)
    return f"<[{ranges}]>"
