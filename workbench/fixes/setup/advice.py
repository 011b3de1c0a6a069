"""This module gives the sentence and the setting for one fault of a set-up, on one kind of server."""

import shlex
from dataclasses import dataclass
from typing import Self

from workbench.fixes.setup.families import THINK_TAGS, call_family, is_named, reasoning_family
from workbench.fixes.setup.settings import SETTINGS, Fault, Setting
from workbench.fixes.setup.templates import CALLS_IN_JSON, CHATML, OTHER_TURNS, in_jinja, modelfile_lines, turns_of
from workbench.formats.builtin import END_TOKENS, REASONING, THINK
from workbench.formats.patterns import Markers
from workbench.messages import Message, say
from workbench.types.record import ModelInfo

_SOME_PARSER = "PARSER"
"""This stands in a sentence for a parser's name that is not known."""


@dataclass(frozen=True, kw_only=True)
class Seen:
    """This is what was seen of the server and its model. All of it is optional, and makes the advice more exact."""

    reply: str = ""
    """What the model wrote, with its markers. It chooses the tool parser or the reasoning parser."""
    template: str = ""
    """The chat template in use, or a prompt that was rendered with it."""
    model: str = ""
    """The model's name, and any other words for it, such as its architecture."""
    end_token: str = ""
    """The token with which the model ends a turn. A template that does not write it is another model's."""
    size: int = 8192
    """The window to set."""
    cap_name: str = "max_tokens"
    """The name under which the server does obey a cap."""

    @classmethod
    def of(cls, model: ModelInfo, reply: str = "") -> Self:
        """Returns what a server has told of its model, with what that model wrote."""
        names = "/".join([model.name, model.title, model.family])
        end_token = model.end_tokens[0] if model.end_tokens else ""
        return cls(reply=reply, template=model.template or "", model=names, end_token=end_token)


@dataclass(frozen=True)
class SetupAdvice:
    fault: Fault
    how: Message
    """This says what to set, and where. It holds the setting too, unless that is a whole template."""
    setting: str
    """The setting alone, ready to copy. It is empty where the server has none that could be typed."""
    remove: tuple[str, ...] = ()
    """The flags to start the server without."""
    source: str = ""
    """The address of the server's page on this setting."""

    @property
    def text(self) -> Message:
        """The whole advice, for a place that does not show the setting apart."""
        if self.setting in self.how:
            return self.how
        return say("advice.with_lines", how=self.how, lines=self.setting)


def setup_advice(fault: Fault, server: str, seen: Seen | None = None) -> SetupAdvice:
    """Returns what mends a fault. `server` is a backend's `Capabilities.advice`, such as "ollama" or "generic"."""
    seen = seen or Seen()
    row = SETTINGS.get(server, {}).get(fault)
    if row is None:
        return SetupAdvice(fault, _for_any_server(fault, seen), "")
    if "{modelfile}" in row.add:
        return _in_modelfile(fault, server, row, seen)
    if "{template}" in row.add:
        return _with_another_template(fault, server, row, seen)
    setting = _filled(row, server, seen)
    how = say(f"advice.{server}.{fault}", setting=setting, size=seen.size)
    if setting.endswith(_SOME_PARSER):
        how = say("common.sentences", sentences=[how, say("advice.parser_unknown", source=row.source)])
        setting = ""  # Copied as it is, it would keep the server from starting.
    return SetupAdvice(fault, how, setting, row.remove, row.source)


def _filled(row: Setting, server: str, seen: Seen) -> str:
    calls = call_family(seen.reply, seen.template, seen.model)
    reasoning = reasoning_family(seen.reply, seen.template, seen.model)
    tool_parser = calls.parser(server) if calls else ""
    reasoning_parser = reasoning.parser(server) if reasoning else ""
    return row.add.format(
        size=seen.size, tool_parser=tool_parser or _SOME_PARSER, reasoning_parser=reasoning_parser or _SOME_PARSER
    )


def _for_any_server(fault: Fault, seen: Seen) -> Message:
    """Returns the sentence for a server with no row. It can name the flags of the usual servers, filled in."""
    flags = {
        server.replace("-", "_"): _filled(SETTINGS[server][fault], server, seen)
        for server in ("llama-server", "vllm", "sglang")
        if fault in SETTINGS[server] and "{template}" not in SETTINGS[server][fault].add
    }
    return say(f"advice.any.{fault}", size=seen.size, cap_name=seen.cap_name, **flags)


def _with_another_template(fault: Fault, server: str, row: Setting, seen: Seen) -> SetupAdvice:
    """Returns the way back to the model's own template, or one with tools where its own has none."""
    turns = turns_of(seen.reply, seen.template, "")
    ends_as_the_model_does = seen.end_token in seen.template or "eos_token" in seen.template
    if seen.template and not ends_as_the_model_does:
        case = "not_its_own"
        flag = ""
    elif turns and turns.end == seen.end_token:
        case = "written"
        flag = f"--chat-template {shlex.quote(in_jinja(turns))}"
    else:
        case = "from_file"
        flag = "--chat-template-file chat_template.jinja"
    setting = row.add.format(template=flag).strip()
    sentences = [say(f"advice.{server}.{fault}"), say(f"advice.{server}.template.{case}", setting=setting)]
    return SetupAdvice(fault, say("common.sentences", sentences=sentences), setting, row.remove, row.source)


def _in_modelfile(fault: Fault, server: str, row: Setting, seen: Seen) -> SetupAdvice:
    family = call_family(seen.reply, seen.template, seen.model)
    turns = turns_of(seen.reply, seen.template, seen.model)
    sentences = [say(f"advice.{server}.{fault}")]
    calls = CALLS_IN_JSON.get(family.name if family else "Hermes")
    leaked_end = next((token for token in END_TOKENS if token in seen.reply), None)
    has_other_turns = is_named(OTHER_TURNS, seen.model)
    if fault == "turn_not_ended" and leaked_end and (turns is None or has_other_turns):
        # The template may be sound, and there is no better one to give.
        lines = f'PARAMETER stop "{leaked_end}"'
        sentences.append(say("advice.modelfile.add_stop", setting=lines))
    elif family and family.ollama and fault != "no_prefill":
        lines = family.ollama
        sentences.append(say("advice.modelfile.add"))
    elif calls and not has_other_turns:
        lines = modelfile_lines(turns or CHATML, calls, _reasoning_markers(fault, seen))
        sentences.append(say("advice.modelfile.add"))
        if turns is None:
            sentences.append(say("advice.modelfile.turns_unknown"))
    else:
        lines = ""
        sentences.append(say("advice.modelfile.from_library"))
    return SetupAdvice(fault, say("common.sentences", sentences=sentences), lines, row.remove, row.source)


def _reasoning_markers(fault: Fault, seen: Seen) -> Markers | None:
    """Returns the markers of a model that is known to think, so that a new template keeps its reasoning apart."""
    for text in (seen.reply, seen.template):
        for markers in REASONING:
            if markers.opener in text or markers.closer in text:
                return markers
    is_known_to_think = reasoning_family("", "", seen.model) in THINK_TAGS
    return THINK if is_known_to_think or fault == "reasoning_in_answer" else None
