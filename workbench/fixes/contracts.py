"""This module writes the short contract that a fix offers for a preset's tools or schema, in the preset's language.

A contract is the preset's system prompt, which tells the model what form its reply must have.
"""

from itertools import pairwise

from workbench.formats.in_use import call_format, tools_in
from workbench.lint.phrases import language_of, sets_a_rule, shows_a_call, teaches_calling
from workbench.messages import Message, say, shown
from workbench.prompt.sentences import sentence_spans, without_sentences, without_tools_slot
from workbench.types.diagnosis import ToolCall
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.types.schemas import parameters_by_name

_PLACEHOLDER = ToolCall(name="NAME", arguments="{...}")


def call_contract(preset: Preset, model: ModelInfo | None = None) -> str:
    """Returns a short contract for calls. In the native format it has the slot `{call}`, so it follows the model."""
    paragraphs: list[list[str]] = [[say("fixes.contract.role")]]
    if tools_in(preset.prompt, model) == "system":
        paragraphs.append([preset.prompt.wording.tools])
    paragraphs.append(_how_to_call(preset, model))
    paragraphs.append([say("fixes.contract.prohibitions")])
    language = language_of(preset)
    texts = []
    for lines in paragraphs:
        texts.append("\n".join(shown(line, language) for line in lines))
    return "\n\n".join(texts)


def _how_to_call(preset: Preset, model: ModelInfo | None) -> list[str]:
    """Returns the lines that show a call, and say when to write one."""
    prompt = preset.prompt
    form = call_format(prompt, model)
    may_decline = prompt.tool_choice == "auto"
    when_to_call = say("fixes.contract.may_call" if may_decline else "fixes.contract.call")
    sample_call = "{call}" if prompt.call.format == "native" else form.write([_PLACEHOLDER])
    lines = [when_to_call, sample_call]
    if form.several:
        lines.append(say("fixes.contract.several"))
    if may_decline:
        lines.append(_declining(form.decline))
    return lines


def call_contract_with_own_rules(preset: Preset, model: ModelInfo | None) -> str:
    """Returns the preset's own contract without the sentences that teach calling, followed by the short one."""
    return f"{own_rules(preset)}\n\n{call_contract(preset, model)}".strip()


def own_rules(preset: Preset) -> str:
    """Returns the preset's contract without its list of tools, its sample calls and what teaches calling."""
    tool_names = parameters_by_name(preset.prompt.offered_tools())
    contract = without_tools_slot(preset.prompt.contract)

    def is_general(sentence: str) -> bool:
        # What is said of one tool is the application's own rule, however it is worded.
        return not any(name in sentence for name in tool_names)

    def is_sample(sentence: str) -> bool:
        return shows_a_call(sentence) and is_general(sentence) and not sets_a_rule(sentence)

    sentences = [contract[start:end] for start, end in sentence_spans(contract)]
    # A line such as "For example:" would be left with nothing to introduce.
    lead_ins = {first for first, second in pairwise(sentences) if first.endswith((":", "：")) and is_sample(second)}

    def is_replaced(sentence: str) -> bool:
        only_teaches = teaches_calling(sentence) or (sentence.strip() in lead_ins and not sets_a_rule(sentence))
        return is_sample(sentence) or (only_teaches and is_general(sentence))

    return without_sentences(contract, is_replaced)


def _declining(reply: str | None) -> Message:
    return say("fixes.contract.decline_with", reply=reply) if reply else say("fixes.contract.decline_in_words")


def data_contract(preset: Preset) -> str:
    """Returns the contract with one rule added. Under a schema the rest of it is the task itself, so it stays."""
    rule = shown(say("fixes.contract.data"), language_of(preset))
    return f"{preset.prompt.contract.rstrip()}\n{rule}".lstrip()
