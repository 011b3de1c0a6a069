"""This module reads a call format off a template's rendering of one call and of two."""

import re
from dataclasses import replace

from workbench.formats.arguments import CDATA, Bracketed, Syntax, Tagged, json_type
from workbench.formats.call_format import CallFormat
from workbench.formats.learning.probes import IDS, KEYS, NAMES, VALUES, Prober
from workbench.formats.patterns import MARKER, Markers, is_marker, shared_end, shared_start
from workbench.types.diagnosis import Call

NAME = "native"

# This matches {"probe_a": "ProbeValueA", "probe_b": "ProbeValueB"}, and the same in Python's or Gemma's notation.
_BRACKETED = re.compile(
    rf"""
    (?P<bracket>[{{(]) \s*
    (?P<quoted>["']?) {KEYS[0]} (?P=quoted)     # the first key
    (?P<assign>\s*[:=]\s*)
    (?P<quote>\S+?) {VALUES[0]} (?P=quote)      # its value
    (?P<comma>,\s*)
    (?P=quoted) {KEYS[1]} (?P=quoted)           # the second argument, written alike
    (?P=assign)
    (?P=quote) {VALUES[1]} (?P=quote)
    \s* [}})]
    """,
    re.VERBOSE,
)
# This matches probe_a>ProbeValueA</parameter><parameter=probe_b>ProbeValueB.
_TAGGED = re.compile(
    rf"""
    {KEYS[0]} (?P<to_value>.*?) {VALUES[0]}
    (?P<to_next>.*?)
    {KEYS[1]} .*? {VALUES[1]}
    """,
    re.DOTALL | re.VERBOSE,
)
# This matches a whole marker, or else a digit that stands alone, as in `functions.name:0`.
_NUMBERED = re.compile(rf"{MARKER.pattern}|(?P<index>(?<![A-Za-z0-9])\d(?![A-Za-z0-9]))")
_LAYOUT = re.compile(r"""[\s"']""")
_ARGUMENTS = "\0"
"""This character stands in for a call's arguments, so that a reply can be split around them."""
_NUMBER = 4711
_AWKWARD = "Probe<&>Value"
"""This value shows whether the template escapes XML's special characters."""
_OTHER_VALUES = (_NUMBER, 0.4711, True, [VALUES[0]], {KEYS[1]: VALUES[0]}, None)
_PYTHON_VALUES = Bracketed("Python", quote="'", python_words=True)


def learn_calls(prober: Prober, one_call: str, two_calls: str) -> CallFormat | None:
    """Returns the format of the two replies. `two_calls` is empty if the template writes only one call."""
    notation = _bracketed(prober, one_call) or _tagged(prober, one_call)
    if notation is None:
        return None
    arguments, written = notation
    around_one = _slotted(one_call.replace(written, _ARGUMENTS)).split(_ARGUMENTS)
    if len(around_one) != 2:
        return None
    before, after = around_one
    if "{name}" not in before:
        return None
    alone = CallFormat(NAME, Markers(before, after), arguments=arguments, several=False)
    around_two = _slotted(two_calls.replace(written, _ARGUMENTS)).split(_ARGUMENTS)
    if len(around_two) != 3:
        return alone
    _, between, after_both = around_two
    # A marker that only follows several calls may be left out.
    extra = after_both.removeprefix(after).strip()
    end = extra if is_marker(extra) else ""
    return replace(_with_several(alone, between), end=end)


def _with_several(alone: CallFormat, between: str) -> CallFormat:
    """Returns the format for several calls, given the one for a single call and the text between two.

    `between` runs from one call's arguments to the next one's. Markers that come again there belong to each call, and
    the others stand around all calls.
    """
    opener, closer = alone.each
    if between.startswith(closer) and between[len(closer) :].endswith(opener):
        return replace(alone, separator=between[len(closer) : -len(opener)], several=True)
    opener = shared_end(opener, between).lstrip()
    if "{name}" not in opener:
        return alone
    between = between.removesuffix(opener)
    closer = shared_start(closer, between).rstrip()
    section = Markers(alone.each.opener.removesuffix(opener), alone.each.closer.removeprefix(closer))
    return replace(alone, each=Markers(opener, closer), section=section, separator=between[len(closer) :], several=True)


def _slotted(text: str) -> str:
    """Returns the text with slots in place of the probes' names, ids and numbers."""
    text = re.sub("|".join(NAMES), "{name}", text)
    text = re.sub("|".join(IDS), "{id}", text)
    return _NUMBERED.sub(_with_index_slot, text)


def _with_index_slot(match: re.Match[str]) -> str:
    if match["index"]:
        return "{index}"
    # Inside a marker, only a quoted digit is a call's number.
    return re.sub(r'"\d"', '"{index}"', match[0])


def _with_value(prober: Prober, value: object) -> str:
    """Returns what follows the key in a call whose one argument has this value."""
    return prober.calling([Call(name=NAMES[0], arguments={KEYS[0]: value})]).partition(KEYS[0])[2]


def _bracketed(prober: Prober, reply: str) -> tuple[Bracketed, str] | None:
    """Returns the bracketed notation that the reply uses, and the probe's arguments as it writes them."""
    if not (match := _BRACKETED.search(reply)):
        return None
    syntax: Syntax = "Gemma"
    if match["bracket"] == "(":
        syntax = "Python"
    elif match["quoted"]:
        syntax = "JSON"
    comma = ", " if match["comma"] != "," else ","
    if syntax == "JSON":
        # Also where the template prints a Python dict: it was written for arguments that are JSON text.
        return Bracketed(assign=match["assign"], comma=comma), match[0]
    python_words = "True" in _with_value(prober, True)
    return Bracketed(syntax, match["assign"], comma, match["quote"], python_words), match[0]


def _tagged(prober: Prober, reply: str) -> tuple[Tagged, str] | None:
    """Returns the tagged notation that the reply uses, and the probe's arguments as it writes them."""
    if not (match := _TAGGED.search(reply)):
        return None
    before = reply[: match.start()]
    after = reply[match.end() :]
    to_value = match["to_value"]
    to_next = match["to_next"].replace(KEYS[0], "{key}")
    lead = shared_end(before, to_next).lstrip()
    closer = shared_start(after.replace(KEYS[1], "{key}"), to_next.removesuffix(lead))
    separator = to_next.removesuffix(lead).removeprefix(closer)
    if not closer.strip():
        return None
    written = lead + match[0] + closer.replace("{key}", KEYS[1])
    tagged = Tagged(Markers(f"{lead}{{key}}{to_value}", closer), separator)
    return _with_values(prober, tagged, to_value), written


def _with_values(prober: Prober, tagged: Tagged, to_string: str) -> Tagged:
    """Adds how values of each type are written. `to_string` is what stands between a key and a string."""
    others = {json_type(value): _with_value(prober, value) for value in _OTHER_VALUES}
    awkward = _with_value(prober, _AWKWARD)
    to_number = others["integer"].partition(str(_NUMBER))[0]
    opener, closer = tagged.around
    if to_string.endswith('"') and not to_number.endswith('"') and closer.startswith('"'):
        tagged = replace(tagged, strings="quoted")
        to_string = to_string[:-1]
        opener = opener[:-1]
        closer = closer[1:]
    elif CDATA.opener in awkward:
        tagged = replace(tagged, strings="cdata")
    elif "&lt;" in awkward:
        tagged = replace(tagged, strings="entities")
    lead = shared_start(to_string, to_number)
    if to_number != to_string and lead:
        words = _type_words(others | {"string": to_string}, lead)
        if "string" in words:
            opener = opener.removesuffix(to_string) + lead + "{type}" + to_string[len(lead + words["string"]) :]
            tagged = replace(tagged, type_words=tuple(words.items()))
    return replace(
        tagged,
        around=Markers(opener, closer),
        scalars=Bracketed(python_words="True" in others["boolean"]),
        lists=_PYTHON_VALUES if f"'{VALUES[0]}'" in others["array"] else Bracketed(),
    )


def _type_words(after_key: dict[str, str], lead: str) -> dict[str, str]:
    """Returns, for each JSON type, the word that follows `lead` in the text after an argument's key."""
    words = {}
    for kind, text in after_key.items():
        if word := re.match(r"\w+", text[len(lead) :]):
            words[kind] = word[0]
    return words


def writes_alike(prober: Prober, form: CallFormat) -> bool:
    """Whether the template writes lists, objects and numbers as the learnt format does, but for spaces and quotes."""
    # The last of the values, None, is left out.
    arguments = {f"probe_{number}": value for number, value in enumerate(_OTHER_VALUES[:-1])}
    by_template = prober.calling([Call(name=NAMES[0], arguments=arguments)])
    by_format = form.arguments.write(arguments)
    return _LAYOUT.sub("", by_format.lower()) in _LAYOUT.sub("", by_template.lower())
