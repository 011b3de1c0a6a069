"""Reads a call format off a template's rendering of one call and of two."""

import re
from dataclasses import replace

from workbench.formats.arguments import CDATA, Bracketed, Syntax, Tagged, json_type
from workbench.formats.call_format import CallFormat
from workbench.formats.learning.probes import IDS, KEYS, NAMES, VALUES, Prober
from workbench.formats.patterns import MARKER, Markers, is_marker, shared_end, shared_start
from workbench.types.record import Call

NAME = "native"

_BRACKETED = re.compile(
    rf"""(?P<bracket>[{{(])\s*(?P<quoted>["']?){KEYS[0]}(?P=quoted)(?P<assign>\s*[:=]\s*)(?P<quote>\S+?){VALUES[0]}
    (?P=quote)(?P<comma>,\s*)(?P=quoted){KEYS[1]}(?P=quoted)(?P=assign)(?P=quote){VALUES[1]}(?P=quote)\s*[}})]""",
    re.VERBOSE,
)
_TAGGED = re.compile(rf"{KEYS[0]}(.*?){VALUES[0]}(.*?){KEYS[1]}.*?{VALUES[1]}", re.DOTALL)
_NUMBERED = re.compile(rf"{MARKER.pattern}|(?P<index>(?<![A-Za-z0-9])\d(?![A-Za-z0-9]))")
_LAYOUT = re.compile(r"""[\s"']""")
_ARGUMENTS = "\0"
_NUMBER = 4711
_AWKWARD = "Probe<&>Value"
_OTHER_VALUES = (_NUMBER, 0.4711, True, [VALUES[0]], {KEYS[1]: VALUES[0]}, None)
_PYTHON_VALUES = Bracketed("Python", quote="'", python_words=True)


def learn_calls(prober: Prober, one: str, two: str) -> CallFormat | None:
    """`one` and `two` are replies with that many calls; `two` is empty if the template writes only one."""
    found = _bracketed(prober, one) or _tagged(prober, one)
    if found is None:
        return None
    arguments, written = found
    before, *after = _slotted(one.replace(written, _ARGUMENTS)).split(_ARGUMENTS)
    if len(after) != 1 or "{name}" not in before:
        return None
    alone = CallFormat(NAME, Markers(before, after[0]), arguments=arguments, several=False)
    parts = _slotted(two.replace(written, _ARGUMENTS)).split(_ARGUMENTS)
    if len(parts) != 3:
        return alone
    # A marker that only follows several calls may be left out.
    extra = parts[2].removeprefix(after[0]).strip()
    return replace(_with_several(alone, parts[1]), end=extra if is_marker(extra) else "")


def _with_several(alone: CallFormat, between: str) -> CallFormat:
    """What stands between two calls tells each call's markers from those around them all."""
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
    text = re.sub("|".join(IDS), "{id}", re.sub("|".join(NAMES), "{name}", text))
    return _NUMBERED.sub(lambda atom: "{index}" if atom["index"] else re.sub(r'"\d"', '"{index}"', atom[0]), text)


def _with_value(prober: Prober, value: object) -> str:
    """What follows the key in a call whose one argument has this value."""
    return prober.calling([Call(name=NAMES[0], arguments={KEYS[0]: value})]).partition(KEYS[0])[2]


def _bracketed(prober: Prober, reply: str) -> tuple[Bracketed, str] | None:
    """The notation, and the probe's arguments as it writes them."""
    if not (match := _BRACKETED.search(reply)):
        return None
    syntax: Syntax = "Python" if match["bracket"] == "(" else "JSON" if match["quoted"] else "Gemma"
    comma = ", " if match["comma"] != "," else ","
    if syntax == "JSON":
        # Also where the template prints a Python dict: it was written for arguments that are JSON text.
        return Bracketed(assign=match["assign"], comma=comma), match[0]
    return Bracketed(syntax, match["assign"], comma, match["quote"], "True" in _with_value(prober, True)), match[0]


def _tagged(prober: Prober, reply: str) -> tuple[Tagged, str] | None:
    if not (match := _TAGGED.search(reply)):
        return None
    before = reply[: match.start()]
    after = reply[match.end() :]
    to_value = match[1]
    to_next = match[2].replace(KEYS[0], "{key}")
    lead = shared_end(before, to_next).lstrip()
    closer = shared_start(after.replace(KEYS[1], "{key}"), to_next.removesuffix(lead))
    separator = to_next.removesuffix(lead).removeprefix(closer)
    if not closer.strip():
        return None
    written = lead + match[0] + closer.replace("{key}", KEYS[1])
    return _with_values(prober, Tagged(Markers(f"{lead}{{key}}{to_value}", closer), separator), to_value), written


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
    elif CDATA.opener in awkward or "&lt;" in awkward:
        tagged = replace(tagged, strings="cdata" if CDATA.opener in awkward else "entities")
    if to_number != to_string and (lead := shared_start(to_string, to_number)):
        texts = others | {"string": to_string}
        words = {kind: word[0] for kind, text in texts.items() if (word := re.match(r"\w+", text[len(lead) :]))}
        if "string" in words:
            opener = opener.removesuffix(to_string) + lead + "{type}" + to_string[len(lead + words["string"]) :]
            tagged = replace(tagged, type_words=tuple(words.items()))
    return replace(
        tagged,
        around=Markers(opener, closer),
        scalars=Bracketed(python_words="True" in others["boolean"]),
        lists=_PYTHON_VALUES if f"'{VALUES[0]}'" in others["array"] else Bracketed(),
    )


def writes_alike(prober: Prober, form: CallFormat) -> bool:
    """Whether the template writes lists, objects and numbers as the learnt format does, but for spaces and quotes."""
    arguments = {f"probe_{number}": value for number, value in enumerate(_OTHER_VALUES[:-1])}
    theirs = prober.calling([Call(name=NAMES[0], arguments=arguments)])
    return _LAYOUT.sub("", form.arguments.write(arguments).lower()) in _LAYOUT.sub("", theirs.lower())
