"""This module finds a call format that a template never renders, and only describes to the model."""

import re
from dataclasses import replace

from workbench.formats.builtin import FORMATS
from workbench.formats.call_format import CallFormat
from workbench.formats.learning.calls import NAME
from workbench.formats.learning.probes import NAMES
from workbench.formats.patterns import MARKER, are_partners, markers_in

_NEARBY = 400
_PROBE_NAMES = "|".join(NAMES)
# This matches the start of a sample call, such as: <tool_call>[{"name": <function-name>, "arguments":
_SAMPLE = re.compile(
    rf"""
    (?P<opener> (?:{MARKER.pattern}) \s{{0,4}} )?
    (?P<list> \[ \s{{0,8}} )?
    \{{ \s{{0,8}} ["']name["']:
    (?! \s? "(?:{_PROBE_NAMES}) )       # a probe's own definition is no sample
    [^{{}}]{{1,60}}?                    # the placeholder for the name
    ["'] (?P<key>arguments|parameters) ["']:
    """,
    re.VERBOSE,
)
# This matches an instruction, such as: <|tool_call|> followed by a JSON list
_TOLD = re.compile(
    rf"""
    (?P<opener>{MARKER.pattern})
    [ ]followed[ ]by[ ]
    [\w -]{{0,20}}?                     # a few words
    JSON (?P<list>[ ]list|[ ]array)?
    """,
    re.VERBOSE,
)


def described_format(prompt: str, source: str) -> CallFormat | None:
    """Returns the format that a sample or a sentence in the prompt gives, else one that the source names."""
    matches = [*_SAMPLE.finditer(prompt), *_TOLD.finditer(prompt)]
    if not matches:
        return next((form for form in FORMATS if form.opener and form.opener in source), None)
    with_opener = [match for match in matches if match["opener"]]
    match = with_opener[0] if with_opener else matches[0]
    opener = match["opener"] or ""
    nearby = markers_in(prompt[match.end() : match.end() + _NEARBY])
    closer = next((marker for marker in nearby if opener and are_partners(opener.strip(), marker)), "")
    padding = opener[len(opener.rstrip()) :] if closer else ""
    form = CallFormat.between(opener, padding + closer, as_list=bool(match["list"]), several=bool(opener))
    arguments_key = match.groupdict().get("key", "arguments")
    each = form.each._replace(opener=form.each.opener.replace("arguments", arguments_key))
    decline = form.decline if re.search(r"empty (?:list|array)", prompt) else None
    return replace(form, name=NAME, each=each, decline=decline, declared=None)
