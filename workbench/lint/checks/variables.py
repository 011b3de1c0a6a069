"""Rules for `{{name}}` in the prompt."""

import re

from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens, texts_of
from workbench.types.variables import fill, names_in

MAX_TOKENS_AFTER_VARIABLE = 32

_SAME_FOR_ALL = re.compile(
    r"company|brand|shop|store|product|(?<![a-z])(bot|app|org)|assistant|persona|tone|style|polic|rules"
    r"|公司|品牌|店铺|产品|助手|语气|风格|规则",
    re.IGNORECASE,
)
_OF_ONE_REQUEST = re.compile(
    r"(?<![a-z])(id|user|customer|order|query|question)(?![a-z])|用户|客户|订单", re.IGNORECASE
)
_BEFORE_THE_CONVERSATION = ("prompt.contract", "prompt.examples")
_MARK = "\0"


def undeclared_variable(draft: LintedPreset) -> Faults:
    for field, text in texts_of(draft.typed).items():
        if names := [f"{{{{{name}}}}}" for name in names_in(text) if name not in draft.typed.variables]:
            yield LintFault(field, "any", {"names": names})


def early_variable(draft: LintedPreset) -> Faults:
    """Only the first is noted, since nothing after it is reused anyway."""
    typed = draft.typed
    texts = texts_of(typed).items()
    fixed = {field: text for field, text in texts if field.startswith(_BEFORE_THE_CONVERSATION)}
    changing = {name for name in typed.variables if _OF_ONE_REQUEST.search(name) or not _SAME_FOR_ALL.search(name)}
    uses = ((field, name) for field, text in fixed.items() for name in names_in(text) if name in changing)
    if not (first := next(uses, None)):
        return
    field, name = first
    values = typed.variables | dict.fromkeys(changing, "") | {name: _MARK}
    listing = draft.toolset.listing() if draft.tools else ""
    slots = {"tools": listing, "schema": typed.prompt.output_schema}
    contract = fixed["prompt.contract"]
    appended = [f"{{{slot}}}" for slot in slots if f"{{{slot}}}" not in contract]
    fixed["prompt.contract"] = "\n".join([contract, *appended])
    after = fill("\n".join(fixed.values()), values, **slots).partition(_MARK)[2]
    counts = draft.count([after.strip()])
    if counts.tokens[0] > MAX_TOKENS_AFTER_VARIABLE:
        yield LintFault(field, "any", {"name": f"{{{{{name}}}}}", "tokens": in_tokens(counts.tokens[0], counts)})
