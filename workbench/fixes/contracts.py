"""A short contract for a preset's tools or schema, in the preset's language."""

from workbench.formats.in_use import call_format, tools_in
from workbench.lint.phrases import language_of, teaches_calling
from workbench.messages import Message, say, shown
from workbench.prompt.sentences import without_sentences, without_tools_slot
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo, ToolCall
from workbench.types.schemas import parameters_by_name

_PLACEHOLDER = ToolCall(name="NAME", arguments="{...}")


def call_contract(preset: Preset, model: ModelInfo | None = None) -> str:
    """In the native format it has the slot `{call}`, so that it follows the model."""
    prompt = preset.prompt
    form = call_format(preset.prompt, model)
    may_decline = prompt.tool_choice == "auto"
    rule: list[str] = [
        say("fixes.contract.may_call" if may_decline else "fixes.contract.call"),
        "{call}" if prompt.call.format == "native" else form.write([_PLACEHOLDER]),
    ]
    if form.several:
        rule.append(say("fixes.contract.several"))
    if may_decline:
        rule.append(_declining(form.decline))
    listing = [[prompt.wording.tools]] if tools_in(prompt, model) == "system" else []
    paragraphs: list[list[str]] = [[say("fixes.contract.role")], *listing, rule, [say("fixes.contract.prohibitions")]]
    language = language_of(preset)
    return "\n\n".join("\n".join(shown(line, language) for line in lines) for lines in paragraphs)


def call_contract_with_own_rules(preset: Preset, model: ModelInfo | None) -> str:
    """The short contract takes the place of the sentences that teach calling. All others stay, and come first."""
    tool_names = parameters_by_name(preset.prompt.offered_tools())

    def goes(sentence: str) -> bool:
        # What is said of one tool is the application's own rule, however it is worded.
        return teaches_calling(sentence) and not any(name in sentence for name in tool_names)

    own_rules = without_sentences(without_tools_slot(preset.prompt.contract), goes)
    return f"{own_rules}\n\n{call_contract(preset, model)}".strip()


def _declining(reply: str | None) -> Message:
    return say("fixes.contract.decline_with", reply=reply) if reply else say("fixes.contract.decline_in_words")


def data_contract(preset: Preset) -> str:
    """The contract with one rule added: under a schema, the rest of it is the task itself."""
    return f"{preset.prompt.contract.rstrip()}\n{shown(say('fixes.contract.data'), language_of(preset))}".lstrip()
