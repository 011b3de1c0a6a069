"""These lint rules check each `{{name}}` in the prompt."""

import re

from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens, texts_of
from workbench.types.variables import fill, names_in

MAX_TOKENS_AFTER_VARIABLE = 32

_SAME_FOR_ALL = re.compile(
    r"""
    # A variable such as shop_name has the same value in every request.
      company | brand | shop | store | product | assistant | persona | tone | style | polic | rules
    | (?<![a-z]) (?:bot|app|org)    # but not the "app" of "happy"
    | 公司 | 品牌 | 店铺 | 产品 | 助手 | 语气 | 风格 | 规则
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OF_ONE_REQUEST = re.compile(
    r"""
    # A variable such as product_id changes all the same.
      (?<![a-z]) (?:id|user|customer|order|query|question) (?![a-z])
    | 用户 | 客户 | 订单
    """,
    re.IGNORECASE | re.VERBOSE,
)
_BEFORE_THE_CONVERSATION = ("prompt.contract", "prompt.examples")
_MARK = "\0"
"""This is filled in as a variable's value, to find the variable's place in the filled text."""


def undeclared_variable(draft: LintedPreset) -> Faults:
    for field, text in texts_of(draft.typed).items():
        names = [_in_braces(name) for name in names_in(text) if name not in draft.typed.variables]
        if names:
            yield LintFault(field, "any", {"names": names})


def early_variable(draft: LintedPreset) -> Faults:
    """Yields a fault if much fixed text follows a variable that changes, since no cache can reuse that text.

    Only the first such variable is noted, because nothing after it is reused anyway.
    """
    changing = {name for name in draft.typed.variables if _changes_with_each_request(name)}
    for field, text in _fixed_texts(draft).items():
        names = [name for name in names_in(text) if name in changing]
        if not names:
            continue
        counts = draft.count([_fixed_text_after(names[0], changing, draft)])
        tokens = counts.tokens[0]
        if tokens > MAX_TOKENS_AFTER_VARIABLE:
            yield LintFault(field, "any", {"name": _in_braces(names[0]), "tokens": in_tokens(tokens, counts)})
        return


def _changes_with_each_request(name: str) -> bool:
    """Returns a guess from the variable's name."""
    return bool(_OF_ONE_REQUEST.search(name)) or not _SAME_FOR_ALL.search(name)


def _fixed_texts(draft: LintedPreset) -> dict[str, str]:
    """Returns the texts that come before the conversation, as they were typed, by their field."""
    texts = texts_of(draft.typed)
    return {field: text for field, text in texts.items() if field.startswith(_BEFORE_THE_CONVERSATION)}


def _fixed_text_after(name: str, changing: set[str], draft: LintedPreset) -> str:
    """Returns the contract and the examples from this variable on, without the values that change."""
    listing = draft.toolset.listing() if draft.tools else ""
    slots = {"tools": listing, "schema": draft.typed.prompt.output_schema}
    texts = _fixed_texts(draft)
    for placeholder in ("{tools}", "{schema}"):
        if placeholder not in texts["prompt.contract"]:  # What the contract gives no place is added at its end.
            texts["prompt.contract"] += f"\n{placeholder}"
    values = draft.typed.variables | dict.fromkeys(changing, "")
    values[name] = _MARK
    filled = fill("\n".join(texts.values()), values, **slots)
    _, _, after_variable = filled.partition(_MARK)
    return after_variable.strip()


def _in_braces(name: str) -> str:
    return "{{" + name + "}}"
