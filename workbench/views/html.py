"""This module renders the templates in assets/templates. They escape everything, so model and user text stays text."""

import json
import re
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.filters import do_xmlattr

from workbench.conversations.step_record import KEPT_CHARS
from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.faults import is_clean, is_unjudged
from workbench.fixes.remedies import remedy
from workbench.fixes.window import largest_prompt
from workbench.host import paths
from workbench.messages import Message, language, say, shown
from workbench.types.findings import KINDS, finding_label
from workbench.types.thought import place_in
from workbench.views import diff, findings, labels, marks, request

_SPECIAL_TOKEN = "<[|｜][^<> ]{1,40}[|｜]>"  # <|im_start|>


def render(template: str, /, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render({"parts": _parts()} | values)


def macros(template: str, /, **values: Any) -> Any:
    """Returns the template's macros, which see `values`."""
    return _ENVIRONMENT.get_template(f"{template}.html").make_module(values)


def _parts() -> Any:
    return _ENVIRONMENT.get_template("parts.html").module


def _split_special(prompt: str, special_tokens: list[str]) -> list[str]:
    """Returns a prompt in pieces: plain text at the even indexes, and special tokens at the odd ones."""
    longest_first = sorted(special_tokens, key=len, reverse=True)
    patterns = [re.escape(token) for token in longest_first if token]
    any_token = "|".join([*patterns, _SPECIAL_TOKEN])
    return re.split(f"({any_token})", prompt)


def _worded(value: Any) -> Any:
    """Returns a message in the reader's language, and any other value as it is."""
    return shown(value) if isinstance(value, Message) else value


def _attributes(values: dict[str, Any]) -> str:
    """Returns attributes as HTML. One that is False or None is left out, and `_` in a name becomes `-`."""
    present = {name.replace("_", "-"): _worded(value) for name, value in values.items() if value is not False}
    return do_xmlattr(_ESCAPING, {name: "" if value is True else value for name, value in present.items()})


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(paths.ASSETS / "templates"),
    autoescape=True,
    finalize=_worded,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ESCAPING = _ENVIRONMENT.from_string("").new_context().eval_ctx
"""Jinja's `do_xmlattr` takes this context, from which it learns that escaping is on."""
_ENVIRONMENT.globals |= {
    "KEPT_CHARS": KEPT_CHARS,
    "KINDS": KINDS,
    "finding_label": finding_label,
    "answer_rounds": answer_rounds,
    "folded": findings.folded,
    "is_clean": is_clean,
    "is_unjudged": is_unjudged,
    "label_of": labels.label_of,
    "labelled": labels.labelled,
    "language": language,
    "largest_prompt": largest_prompt,
    "pieces": marks.pieces,
    "place_in": place_in,
    "preset_changes": diff.preset_changes,
    "remedy": remedy,
    "request_changes": diff.request_changes,
    "round_name": marks.round_name,
    "round_that_lost": request.round_that_lost,
    "say": say,
    "shown_request": request.shown_request,
    "split_special": _split_special,
    "text_changes": diff.text_changes,
}
_ENVIRONMENT.filters |= {
    "arrivals": marks.arrivals,
    "attributes": _attributes,
    "compact": lambda value: json.dumps(value, ensure_ascii=False),
    "exactness": labels.exactness,
    "number": "{:,}".format,
    "percent": "{:.1%}".format,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}
