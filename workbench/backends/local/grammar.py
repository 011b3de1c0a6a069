"""A Constraint as a grammar in llguidance's Lark syntax."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from workbench.backends.local.argument_grammar import ANYTHING, ArgumentRules, LarkRules, quoted
from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import Markers, filled
from workbench.messages import say
from workbench.prompt.turn import Constraint
from workbench.types.errors import InputError, about

_SPACE = r"/[ \t\r\n]{0,8}/"
_UNENFORCED = "// Not enforced: "


@dataclass(frozen=True)
class Thinking:
    """How a reply may think before the constrained part begins."""

    markers: Markers
    already_open: bool
    """The prompt has written the opener. Otherwise the model may write it, or not think at all."""
    after: str = ""
    """What the template writes after the closer."""


def lark(constraint: Constraint, marker_ids: Mapping[str, int], thinking: Thinking | None) -> str:
    """`marker_ids` are the vocabulary's special tokens."""
    rules = LarkRules(marker_ids)
    # The texts that commit a reply to a shape, where it may be free words instead.
    deciding = [thinking.markers.opener] if thinking and not thinking.already_open else []
    reply = _calls(rules, constraint, constraint.form) if constraint.form else rules.json(constraint.schema)
    if constraint.form and constraint.or_words:
        lead = _lead(constraint.form)
        reply += f" | {_words(rules, deciding + ([lead] if lead else [*constraint.parameters]))}?"
    start = "reply"
    if thinking:
        thought = f"{rules.until(thinking.markers.closer)} {rules.literal(thinking.after)}"
        thought += " reply" if constraint.or_words else f" {_SPACE} reply"
        start = thought if thinking.already_open else f"reply | {_spaced(rules, thinking.markers.opener)} {thought}"
    lines = [f"{name}: {body}" for name, body in ({"start": start, "reply": reply} | rules.rules).items()]
    return "\n".join([*lines, _UNENFORCED + ", ".join(sorted(rules.unenforced))] if rules.unenforced else lines)


def _calls(rules: LarkRules, constraint: Constraint, form: CallFormat) -> str:
    # What all calls start with is kept apart from the rest, since the first call's may have to allow a space before it.
    shared, slot, own = form.each.opener.partition("{name}")
    ways = []
    for name, parameters in constraint.parameters.items():
        written = json.dumps(name, ensure_ascii=False)[1:-1] if shared.endswith('"') else name
        opener, closer = (rules.literal(filled(side, name=written)) for side in (slot + own, form.each.closer))
        ways.append(f"{opener} {ArgumentRules(rules, parameters).written_as(form.arguments)} {closer}")
    call = rules.add(" | ".join(ways), "call")
    opening = form.section.opener + shared
    if constraint.or_words and (lead := _lead(form)):
        first = f"{_spaced(rules, lead)} {rules.literal(opening.lstrip().removeprefix(lead))}"
    else:
        first = f"{rules.literal(form.section.opener)} {rules.literal(shared)}"
    more = f"({rules.literal(form.separator)} {rules.literal(shared)} {call})*" if form.several else ""
    calls = f"{first} {call} {more} {rules.literal(form.section.closer)}"
    if constraint.may_decline and form.decline:
        return f"{calls} | {rules.literal(form.section.opener)} {rules.literal(form.section.closer.lstrip())}"
    return calls


def _lead(form: CallFormat) -> str:
    """The first marker or word of a call. Empty where a call starts with its tool's name."""
    return form.opener if form.opener and form.opener in form.start else next(iter(form.start.split()), "")


def _spaced(rules: LarkRules, text: str) -> str:
    """The text, after any white space. The lexer never goes back, so both must be one lexeme."""
    first, *rest = rules.parts(text)
    if first in rules.marker_ids:
        return f"{_SPACE} {rules.literal(text)}"
    name = f"OPENING_{len(rules.rules)}"
    rules.rules[name] = f"{_SPACE} {quoted(first)}"
    return f"{name} {rules.literal(''.join(rest))}"


def _words(rules: LarkRules, deciding: list[str]) -> str:
    """Free text that starts with none of these, white space aside."""
    firsts = [rules.parts(text)[0] for text in deciding]
    rules.rules["WORDS"] = rf"/(?s:\s*\S.*)/ & ~(/\s*/ ({' | '.join(map(quoted, firsts))}) {ANYTHING})"
    if others := [token for text, token in rules.marker_ids.items() if text not in firsts]:
        tokens = _any_of(rules.marker_ids.values())
        return rules.add(f"(WORDS | {_any_of(others)} {ANYTHING}) ({tokens} {ANYTHING})*", "words")
    return rules.add("WORDS", "words")


def check(grammar: str) -> list[str]:
    """What the grammar does not enforce. Raises InputError if it cannot be compiled."""
    from llguidance import LLMatcher

    failed, notes = LLMatcher.validate_grammar_with_warnings(grammar.encode(errors="replace").decode())
    if failed:
        raise InputError(about("remedies.constrain", first_line(notes[0])))
    notes += [line.removeprefix(_UNENFORCED) for line in grammar.split("\n") if line.startswith(_UNENFORCED)]
    return [say("prompt.not_enforced", what=note) for note in notes if "no tokenizer" not in note]


def first_line(error: str) -> str:
    """llguidance's complaint, without the place in the grammar and the listing of it."""
    cause = re.split(r"\n\s*\d+ \| ", re.sub(r"^at \d+\(\d+\): ", "", error))[0]
    return " ".join(word for word in cause.split() if word.strip("^"))[:300]


def _any_of(tokens: Iterable[int]) -> str:
    runs = ([token for _, token in run] for _, run in groupby(enumerate(sorted(tokens)), lambda one: one[1] - one[0]))
    return f"<[{','.join(f'{run[0]}-{run[-1]}' for run in runs)}]>"
