"""This process renders templates for `sandbox`: a JSON line in, a JSON line out. As a script, it starts fast."""

import faulthandler
import json
import signal
import sys
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment, modifies_known_mutable


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Jinja(SandboxedEnvironment):
    """A template may change its own lists, but not the variables that it was given."""

    given: dict[str, Any] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        changes_input = modifies_known_mutable(obj, attr) and any(obj is given for given in self.given.values())
        return not changes_input and super().is_safe_attribute(obj, attr, value)


def _fail(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: int | None = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys, default=list
    )


_JINJA = _Jinja(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag])
# A prompt is no HTML: with Jinja's own `safe`, any marker that is added to the value would be escaped.
_JINJA.filters |= {"tojson": _to_json, "from_json": json.loads, "safe": lambda value: value}
_JINJA.globals |= {"raise_exception": _fail, "strftime_now": lambda form: datetime.now().strftime(form)}


@lru_cache(maxsize=16)
def _compiled(source: str) -> Template:
    return _JINJA.from_string(source)


def _answer(source: str, variables: dict[str, Any] | None, longest: int) -> dict[str, Any]:
    try:
        template = _compiled(source)
        _JINJA.given = variables or {}
        text = "" if variables is None else template.render(variables)
    except TemplateSyntaxError as error:
        return {"error": error.message, "line": error.lineno}
    except (MemoryError, OverflowError):
        return {"too_large": True}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}
    return {"text": text} if len(text) <= longest else {"too_large": True}


def _serve(seconds: int, longest: int, memory: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    for line in sys.stdin:
        # This watchdog ends the process even in the middle of one long C call.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = _answer(**json.loads(line), longest=longest)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
