"""Jinja as Hugging Face chat templates expect it. A template comes with a model file, so it is not trusted."""

import json
import time
from collections.abc import Mapping, Sized
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from workbench.types.errors import InputError

_SECONDS = 3
_LONGEST = 50_000_000
_DEADLINE = "render deadline"
_TURN = "_loop_turn"


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if time.monotonic() > context.get(_DEADLINE, float("inf")):
            _fail(f"it ran for more than {_SECONDS} seconds")
        return super().call(context, function, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, Sized) else abs(side) for side in (left, right)]
        repeats = isinstance(left, Sized) or isinstance(right, Sized)
        if (repeats and sizes[0] * sizes[1] > _LONGEST) or (operator == "**" and max(sizes) > 1000):
            _fail(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _fail(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: int | None = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


_SANDBOX = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag])
_SANDBOX.filters["tojson"] = _to_json
_SANDBOX.globals[_TURN] = lambda: True
_SANDBOX.globals |= {"raise_exception": _fail, "strftime_now": lambda form: datetime.now().strftime(form)}


@lru_cache(maxsize=16)
def compiled(source: str) -> Template:
    try:
        tree = _SANDBOX.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            # The clock is read at each call, so each turn of a loop makes one.
            call = nodes.Call(nodes.Name(_TURN, "load"), [], [], None, None)
            loop.test = nodes.And(call, loop.test) if loop.test else call
        return _SANDBOX.from_string(tree.set_environment(_SANDBOX))  # type: ignore[arg-type]
    except TemplateSyntaxError as error:
        raise _complaint(f"line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError, ValueError) as error:
        raise _complaint(str(error)) from None


def render(source: str, variables: Mapping[str, Any]) -> str:
    """Raises InputError, whatever goes wrong inside the template."""
    template, pieces, length = compiled(source), [], 0
    try:
        for piece in template.generate({**variables, _DEADLINE: time.monotonic() + _SECONDS}):
            pieces.append(piece)
            if (length := length + len(piece)) > _LONGEST:
                _fail(f"it wrote more than {_LONGEST:,} characters")
    except Exception as error:
        raise _complaint(str(error) or type(error).__name__) from None
    return "".join(pieces)


def _complaint(cause: str) -> InputError:
    return InputError(f"prompt.template: {' '.join(cause.split())[:300]}")
