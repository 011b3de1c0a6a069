"""Rules that hold a preset against its model: the template's tags, control tokens and quantisation."""

import re

from workbench.backends.choose import capabilities_of
from workbench.formats import in_use
from workbench.formats.builtin import REASONING
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, texts_of
from workbench.prompt.inspection import contradictions
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

_TAG = re.compile(r"<[^<>\s]{2,40}>|\[[A-Z_/]{3,40}\]")
_ABOUT_CALLS = re.compile(r"tool[_▁]?call|function[_▁]?call|python_tag|<function=", re.IGNORECASE)
_CONTROL_TOKEN = re.compile(r"<\|\w{1,40}\|>|<｜[^｜\s]{1,40}｜>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>")
_LOW_BITS = re.compile(
    r"(?<![a-z0-9])(?:[it]?q[1-4](?:_[a-z0-9]{1,3}){0,2}|(?:int|nf|mxfp|nvfp|fp)4|[1-4]-?bits?|w4a16|awq|gptq)(?![a-z0-9])",
    re.IGNORECASE,
)
_HIGH_BITS = re.compile(r"(?<![a-z0-9])(?:q[5-8]|int8|8-?bits?|w8a\d+|b?fp?(?:8|16|32))(?![a-z0-9])", re.IGNORECASE)


def template_clash(draft: LintedPreset) -> Faults:
    prompt = draft.prompt
    form = draft.format
    taught = in_use.model_format(prompt, draft.model).calls
    if not draft.tools:
        return
    template = prompt.template or draft.model.template or ""
    tags = dict.fromkeys([*_TAG.findall(template), *draft.model.special_tokens, *draft.model.end_tokens])
    own = [tag for tag in tags if _ABOUT_CALLS.search(tag) or (taught and tag in taught.sample)]
    own_opener = (taught and taught.opener) or next(iter(own), "")
    for side, marker in (("opener", form.opener), ("closer", form.closer)):
        if clash := next((tag for tag in tags if tag and tag in marker and tag not in own), None):
            yield LintFault(f"prompt.call.{side}", "taken", {"tag": clash, "own": own_opener or "<tool_call>"})
            return
    asks_for_it = in_use.tools_in(prompt, draft.model) != "field" or (form.opener and form.opener in prompt.contract)
    if differences := contradictions(draft.typed, draft.model):
        yield LintFault("prompt.call.format", "contradicts", {"differences": differences})
    elif not taught and own and asks_for_it and not any(tag in form.opener for tag in own):
        yield LintFault("prompt.call.opener", "other", {"asked": form.opener or "JSON", "own": own_opener})


def control_tokens(draft: LintedPreset) -> Faults:
    prompt = draft.prompt
    texts = texts_of(draft.preset) | {"prompt.tools": prompt.tools, "prompt.schema": prompt.output_schema}
    texts |= {f"prompt.wording.{name}": text for name, text in prompt.wording.model_dump().items()}
    # Some templates count these as control tokens, yet a prompt has to write them.
    allowed = draft.format.sample + "".join(marker for pair in REASONING for marker in pair)
    known = [token for token in (*draft.model.special_tokens, *draft.model.end_tokens) if token.strip()]
    for field, text in texts.items():
        typed = [token for token in known if token in text] + _CONTROL_TOKEN.findall(text)
        if token := next((token for token in typed if token not in allowed and not _ABOUT_CALLS.search(token)), None):
            yield LintFault(field, "any", {"token": token})


def low_bit_quantisation(draft: LintedPreset) -> Faults:
    if draft.structured and not draft.preset.remedies.constrain and (name := low_bits(draft.preset, draft.model)):
        yield LintFault("backend.quantisation" if converts(draft.preset) else "backend.model", "any", {"name": name})


def low_bits(preset: Preset, model: ModelInfo) -> str | None:
    """The name of the model's quantisation, if that is 4 bits or fewer."""
    settings = preset.backend
    name = model.quantisation or (settings.quantisation if converts(preset) else re.split(r"[/\\]", settings.model)[-1])
    low = _LOW_BITS.search(name)
    return low[0] if low and not _HIGH_BITS.search(name) else None


def converts(preset: Preset) -> bool:
    """Whether the model is a checkpoint, so that `backend.quantisation` decides its precision."""
    is_a_file = re.search(r"gguf|:\w+$", preset.backend.model, re.IGNORECASE)
    return capabilities_of(preset.backend).loads_weights and not is_a_file
