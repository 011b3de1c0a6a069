"""Renders the templates in assets/templates. They escape everything, so model and user text stays text."""

import json
import re
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.faults import is_clean
from workbench.fixes.remedies import remedy
from workbench.host import paths
from workbench.messages import Message, say, shown
from workbench.parsing.findings import KINDS
from workbench.views import diff, marks
from workbench.views.charts import exactness


def render(template: str, **values: Any) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)


def _split_special(prompt: str, special_tokens: list[str]) -> list[str]:
    """Plain text and special tokens in turn."""
    known = map(re.escape, sorted(filter(None, special_tokens), key=len, reverse=True))
    return re.split(f"({'|'.join([*known, '<[|｜][^<> ]{1,40}[|｜]>'])})", prompt)


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(paths.ASSETS / "templates"),
    autoescape=True,
    finalize=lambda value: shown(value) if isinstance(value, Message) else value,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals |= {
    "KINDS": KINDS,
    "RESUMED_BY": marks.RESUMED_BY,
    "answer_rounds": answer_rounds,
    "is_clean": is_clean,
    "pieces": marks.pieces,
    "preset_changes": diff.preset_changes,
    "remedy": remedy,
    "request_changes": diff.request_changes,
    "say": say,
    "split_special": _split_special,
    "text_changes": diff.text_changes,
}
_ENVIRONMENT.filters |= {
    "arrivals": marks.arrivals,
    "exactness": exactness,
    "number": "{:,}".format,
    "percent": "{:.1%}".format,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}
