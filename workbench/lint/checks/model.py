"""These lint rules hold a preset against its model: the template's tags, control tokens and quantisation."""

import re

from workbench.backends.choose import capabilities_of
from workbench.formats import in_use
from workbench.formats.builtin import REASONING
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, texts_of
from workbench.prompt.inspection import contradictions
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

_TAG = re.compile(r"<[^<>\s]{2,40}>|\[[A-Z_/]{3,40}\]")  # Such as <tool_call> or [TOOL_CALLS].
_ABOUT_CALLS = re.compile(r"tool[_▁]?call|function[_▁]?call|python_tag|<function=", re.IGNORECASE)
_CONTROL_TOKEN = re.compile(
    r"""
      <\| \w{1,40} \|>              # <|im_end|>
    | <｜ [^｜\s]{1,40} ｜>         # DeepSeek's <｜User｜>
    | \[ /?INST \] | <</?SYS>>      # Llama 2 and Mistral
    | < (?:start|end) _of_turn>     # Gemma
    """,
    re.VERBOSE,
)
_LOW_BITS = re.compile(
    r"""
    (?<![a-z0-9])
    (?: [it]?q[1-4] (?:_[a-z0-9]{1,3}){0,2}     # Q4_K_M, IQ2_XS
      | (?:int|nf|mxfp|nvfp|fp) 4               # int4, MXFP4
      | [1-4] -? bits?                          # 4-bit
      | w4a16 | awq | gptq
    )
    (?![a-z0-9])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HIGH_BITS = re.compile(
    r"""
    (?<![a-z0-9])
    (?: q[5-8] | int8 | 8-?bits? | w8a\d+       # Q8_0, and the Int8 of GPTQ-Int8
      | b?fp? (?:8|16|32)                       # F16, bf16, fp8
    )
    (?![a-z0-9])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_READY_MADE_FILE = re.compile(r"gguf|:\w+$", re.IGNORECASE)  # Such as model.gguf or owner/repo:Q4_K_M.


def template_clash(draft: LintedPreset) -> Faults:
    """Yields one fault if the preset's call markers mean something else to the model, or are not its own."""
    if not draft.tools:
        return
    form = draft.format
    learnt_format = in_use.model_format(draft.prompt, draft.model).calls
    call_tags = []
    other_tags = []
    for tag in _tags_of_model(draft):
        is_in_learnt_format = learnt_format and tag in learnt_format.sample
        if is_in_learnt_format or _ABOUT_CALLS.search(tag):
            call_tags.append(tag)
        elif tag:
            other_tags.append(tag)
    models_opener = call_tags[0] if call_tags else ""
    if learnt_format and learnt_format.opener:
        models_opener = learnt_format.opener

    for side, marker in (("opener", form.opener), ("closer", form.closer)):
        for tag in other_tags:
            if tag in marker:
                yield LintFault(f"prompt.call.{side}", "taken", {"tag": tag, "own": models_opener or "<tool_call>"})
                return
    if differences := contradictions(draft.typed, draft.model):
        yield LintFault("prompt.call.format", "contradicts", {"differences": differences})
        return
    ignores_the_models_tags = call_tags and not any(tag in form.opener for tag in call_tags)
    if not learnt_format and ignores_the_models_tags and _prompt_teaches_the_format(draft):
        yield LintFault("prompt.call.opener", "other", {"asked": form.opener or "JSON", "own": models_opener})


def _tags_of_model(draft: LintedPreset) -> list[str]:
    """Returns the tags in the chat template and the model's special tokens, each once."""
    template = draft.prompt.template or draft.model.template or ""
    tags = [*_TAG.findall(template), *draft.model.special_tokens, *draft.model.end_tokens]
    return list(dict.fromkeys(tags))


def _prompt_teaches_the_format(draft: LintedPreset) -> bool:
    """Returns whether the prompt itself shows the model how to call.

    With the tools in the request's field that is left to the template, unless the contract shows the opener.
    """
    if in_use.tools_in(draft.prompt, draft.model) != "field":
        return True
    opener = draft.format.opener
    return bool(opener) and opener in draft.prompt.contract


def control_tokens(draft: LintedPreset) -> Faults:
    """Yields a fault for each text of the prompt in which a control token was typed."""
    prompt = draft.prompt
    texts = texts_of(draft.preset) | {"prompt.tools": prompt.tools, "prompt.schema": prompt.output_schema}
    texts |= {f"prompt.wording.{name}": text for name, text in prompt.wording.model_dump().items()}
    # Some templates count these as control tokens, yet a prompt has to write them.
    allowed = draft.format.sample + "".join(marker for pair in REASONING for marker in pair)
    known = [token for token in (*draft.model.special_tokens, *draft.model.end_tokens) if token.strip()]
    for field, text in texts.items():
        typed = [token for token in known if token in text] + _CONTROL_TOKEN.findall(text)
        unwanted = [token for token in typed if token not in allowed and not _ABOUT_CALLS.search(token)]
        if unwanted:
            yield LintFault(field, "any", {"token": unwanted[0]})


def low_bit_quantisation(draft: LintedPreset) -> Faults:
    if not draft.structured or draft.preset.remedies.constrain:
        return
    if name := low_bits(draft.preset, draft.model):
        field = "backend.quantisation" if converts(draft.preset) else "backend.model"
        yield LintFault(field, "any", {"name": name})


def low_bits(preset: Preset, model: ModelInfo) -> str | None:
    """Returns the name of the model's quantisation, if that is 4 bits or fewer."""
    if model.quantisation:
        name = model.quantisation
    elif converts(preset):
        name = preset.backend.quantisation
    else:
        path_parts = re.split(r"[/\\]", preset.backend.model)
        name = path_parts[-1]
    low = _LOW_BITS.search(name)
    if not low or _HIGH_BITS.search(name):
        return None
    return low[0]


def converts(preset: Preset) -> bool:
    """Returns whether the model is a checkpoint, so that `backend.quantisation` decides its precision."""
    is_ready_made = _READY_MADE_FILE.search(preset.backend.model)
    return capabilities_of(preset.backend).loads_weights and not is_ready_made
