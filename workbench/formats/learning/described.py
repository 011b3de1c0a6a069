"""Finds a call format that a template never renders, and only describes to the model."""

import re
from dataclasses import replace

from workbench.formats.builtin import FORMATS
from workbench.formats.call_format import CallFormat
from workbench.formats.learning.calls import NAME
from workbench.formats.learning.probes import NAMES
from workbench.formats.patterns import MARKER, are_partners, markers_in

_NEARBY = 400
_SAMPLE = re.compile(
    rf"(?P<opener>(?:{MARKER.pattern})\s{{0,4}})?(?P<list>\[\s{{0,8}})?"
    rf"""\{{\s{{0,8}}["']name["']:(?!\s?"(?:{"|".join(NAMES)}))[^{{}}]{{1,60}}?["'](?P<key>arguments|parameters)["']:"""
)
_TOLD = re.compile(rf"(?P<opener>{MARKER.pattern}) followed by [\w -]{{0,20}}?JSON(?P<list> list| array)?")


def described_format(prompt: str, source: str) -> CallFormat | None:
    """By a sample call or a sentence in the prompt, or else by a well-known marker in the template's source."""
    matches = [*_SAMPLE.finditer(prompt), *_TOLD.finditer(prompt)]
    if not (match := min(matches, key=lambda match: not match["opener"], default=None)):
        return next((form for form in FORMATS if form.opener and form.opener in source), None)
    opener = match["opener"] or ""
    nearby = markers_in(prompt[match.end() : match.end() + _NEARBY])
    closer = next((marker for marker in nearby if opener and are_partners(opener.strip(), marker)), "")
    padding = opener[len(opener.rstrip()) :] if closer else ""
    form = CallFormat.between(opener, padding + closer, as_list=bool(match["list"]), several=bool(opener))
    each = form.each._replace(opener=form.each.opener.replace("arguments", match.groupdict().get("key", "arguments")))
    decline = form.decline if re.search(r"empty (?:list|array)", prompt) else None
    return replace(form, name=NAME, each=each, decline=decline, declared=None)
