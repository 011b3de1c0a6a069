"""A short contract for a preset's tools or schema, in the preset's language."""

from typing import NamedTuple

from workbench.lint.phrases import Language, language_of
from workbench.types.preset import Preset


class _Lines(NamedTuple):
    role: str
    call: str
    may_call: str
    several: str
    decline_in_words: str
    decline_with: str
    prohibitions: str
    data: str


_LINES: dict[Language, _Lines] = {
    "en": _Lines(
        role="You call tools for the user.",
        call="Your whole reply is the call:",
        may_call="When a tool fits, your whole reply is the call:",
        several="Make several calls if the request needs them.",
        decline_in_words="When none fits, reply in plain words, with no tags.",
        decline_with="When none fits, your whole reply is ",
        prohibitions="Write nothing before or after a call.\nNever explain or quote the tags.",
        data="Your whole reply is JSON. Write nothing before or after it, and use no code fence.",
    ),
    "zh": _Lines(
        role="你替用户调用工具。",
        call="整条回复就是调用：",
        may_call="有合适的工具时，整条回复就是调用：",
        several="请求需要时，可以发出多个调用。",
        decline_in_words="没有合适的工具时，直接用文字回答，不带标签。",
        decline_with="没有合适的工具时，整条回复就是 ",
        prohibitions="调用前后不要写任何内容。\n不要把全角括号或引号当作语法符号。\n不要解释或引用标签。",
        data="整条回复就是 JSON。前后不要写任何内容，也不要用代码块。",
    ),
}


def call_contract(preset: Preset) -> str:
    prompt, lines = preset.prompt, _LINES[language_of(preset)]
    form, may_decline = prompt.call, prompt.tool_choice == "auto"
    payload = '{"name": "NAME", "arguments": {...}}'
    rule = [
        lines.may_call if may_decline else lines.call,
        form.opener + (f"[{payload}]" if form.as_list else payload) + form.closer,
    ]
    if form.several:
        rule.append(lines.several)
    if may_decline:
        rule.append(f"{lines.decline_with}{form.opener}[]{form.closer}" if form.as_list else lines.decline_in_words)
    listing = [prompt.wording.tools] if prompt.tools_in == "system" else []
    return "\n\n".join([lines.role, *listing, "\n".join(rule), lines.prohibitions])


def data_contract(preset: Preset) -> str:
    """The contract with one rule added: under a schema, the rest of it is the task itself."""
    return f"{preset.prompt.contract.rstrip()}\n{_LINES[language_of(preset)].data}".lstrip()
