"""What Python prints for an SDK's object or a dict. It is parsed into a tree, and never evaluated."""

import ast
import re
import warnings
from typing import Any

START = re.compile(
    r"\b(?:(?:Parsed)?(?:ChatCompletion(?:Chunk)?|Choice)(?:\[\w+\])?|ModelResponse|Completion|ChatResponse|Message|Response)\((?=\s*\w+=)"
)
MAX_CHARS = 4 * 2**20

_TOKEN = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|<[A-Za-z][^<>]*+>|[()\[\]{}]|['"]""", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MOST_STEPS_BACK = 4


def read_printed(text: str, start: int) -> tuple[Any, int, bool]:
    """The value as JSON would hold it, where it ends, and whether it is whole. Raises ValueError."""
    source, open_ = [], list[str]()
    at = start
    for token in _TOKEN.finditer(text, start, start + MAX_CHARS):
        source.append(text[at : token.start()])
        at, word = token.end(), token[0]
        if word in ("'", '"'):
            rest = text[at : start + MAX_CHARS].rstrip("\n\\").replace("\n", "\\n")
            return _closed("".join(source) + word + rest + word, open_), len(text), False
        # An enum prints as <Kind.STOP: 'stop'>, and a mail program may break a long string.
        source.append((re.findall(r"'[^']*'", word) or ["None"])[-1] if word[0] == "<" else word.replace("\n", " "))
        if word in _CLOSERS:
            open_.append(_CLOSERS[word])
        elif word in ")]}" and open_ and open_.pop() and not open_ and not text.startswith("(", at):
            return _parsed("".join(source)), at, True
    if len(text) - start > MAX_CHARS:
        raise ValueError(f"a printed object may have at most {MAX_CHARS // 2**20} MB")
    return _closed("".join(source), open_), len(text), False


def _closed(source: str, open_: list[str]) -> Any:
    """Without as much of its end as keeps it from being read."""
    for _ in range(_MOST_STEPS_BACK):
        try:
            return _parsed(source + "".join(reversed(open_)))
        except ValueError:
            source = source[: source.rfind(",")]
    raise ValueError("the printed object is cut off, and cannot be read")


def _parsed(source: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"not a printed Python object: {getattr(error, 'msg', 'nested too deeply')}") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(keywords=fields):
            return {field.arg: _value(field.value) for field in fields if field.arg}
        case ast.Dict(keys, values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Constant(str() | int() | float() as constant):
            return constant
    return None
