"""Rules that hold a preset against its model: the template's tags, control tokens and quantisation."""

import re

from workbench.lint.checks.draft import Fault, Faults, LintedPreset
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
    prompt, template = draft.prompt, draft.prompt.template or draft.model.template or ""
    opener, closer = prompt.call.opener.strip(), prompt.call.closer.strip()
    if not draft.tools:
        return
    tags = dict.fromkeys([*_TAG.findall(template), *draft.model.special_tokens, *draft.model.end_tokens])
    own = [tag for tag in tags if _ABOUT_CALLS.search(tag)]
    for side, marker in (("opener", opener), ("closer", closer)):
        if clash := next((tag for tag in tags if tag and tag in marker and tag not in own), None):
            fix = f"Use {own[0] if own else '<tool_call>'} and its closer, or a tag that the template does not know."
            yield Fault(f"prompt.call.{side}", f"The chat template uses {clash} for something other than calls.", fix)
            return
    teaches_own_form = prompt.tools_in != "field" or (opener and opener in prompt.contract)
    if own and teaches_own_form and not any(tag in opener for tag in own):
        message = f"The preset asks for {opener or 'bare JSON'}, but the chat template writes calls with {own[0]}."
        fix = f"Use {own[0]}, or put the tools in the tools field and leave the form of a call to the template."
        yield Fault("prompt.call.opener", message, fix)


def control_tokens(draft: LintedPreset) -> Faults:
    prompt = draft.prompt
    texts = {"prompt.contract": prompt.contract, "prompt.tools": prompt.tools, "prompt.schema": prompt.output_schema}
    for field, example in draft.examples.items():
        texts |= {f"{field}.input": example.input, f"{field}.output": example.output}
    texts |= {f"prompt.messages.{index}.content": message.content for index, message in enumerate(prompt.messages)}
    texts |= {f"prompt.wording.{name}": text for name, text in prompt.wording.model_dump().items()}
    texts["input"] = draft.preset.input
    # Some templates count these as control tokens, yet a prompt has to write them.
    allowed = (prompt.call.opener.strip(), prompt.call.closer.strip(), "<think>", "</think>")
    known = [token for token in (*draft.model.special_tokens, *draft.model.end_tokens) if token.strip()]
    for field, text in texts.items():
        typed = [token for token in known if token in text] + _CONTROL_TOKEN.findall(text)
        if token := next((token for token in typed if token not in allowed and not _ABOUT_CALLS.search(token)), None):
            fix = "Delete it. For more turns, use few-shot blocks or earlier messages."
            yield Fault(field, f"The control token {token} is typed into the text.", fix)


def low_bit_quantisation(draft: LintedPreset) -> Faults:
    if draft.structured and not draft.preset.remedies.constrain and (name := low_bits(draft.preset, draft.model)):
        field = "backend.quantisation" if converts(draft.preset) else "backend.model"
        fix = "Compare with Q8_0 before tuning the prompt. If it must stay this small, constrain decoding."
        yield Fault(field, f"The model is quantised to 4 bits or fewer ({name}).", fix)


def low_bits(preset: Preset, model: ModelInfo) -> str | None:
    """The name of the model's quantisation, if that is 4 bits or fewer."""
    settings = preset.backend
    name = model.quantisation or (settings.quantisation if converts(preset) else re.split(r"[/\\]", settings.model)[-1])
    low = _LOW_BITS.search(name)
    return low[0] if low and not _HIGH_BITS.search(name) else None


def converts(preset: Preset) -> bool:
    """Whether the model is a checkpoint, so that `backend.quantisation` decides its precision."""
    return not preset.backend.base_url and not re.search(r"gguf|:\w+$", preset.backend.model, re.IGNORECASE)
