"""This module renders the made-up turns that a format is learnt from, which are called probes.

A probe uses words that no template holds, such as "ProbeAnswer", so they can be found in what is rendered.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.formats.arguments import json_type
from workbench.formats.patterns import markers_in, shared_start
from workbench.formats.templates.chat import render_chat
from workbench.formats.templates.sandbox import SECONDS, BadTemplateError, TooCostlyError
from workbench.messages import say
from workbench.types.diagnosis import Call
from workbench.types.schemas import Json

SYSTEM = "ProbeSystem"
QUESTION = "ProbeQuestion"
ANSWER = "ProbeAnswer"
THOUGHT = "ProbeThought"
NAMES = ("probe_first", "probe_second")
IDS = ("probeIdAA", "probeIdBB")
KEYS = ("probe_a", "probe_b")
VALUES = ("ProbeValueA", "ProbeValueB")
EOS = "<|probe_eos|>"
"""Stands for the model's own end token, which a template only knows as a variable."""

_NEXT = "ProbeNext"
_LONGEST_PROMPT = 1_000_000
_LONGEST_TURN = 4000


def answer(content: object = ANSWER, **fields: object) -> Json:
    return {"role": "assistant", "content": content, **fields}


def _tool(call: Call) -> Json:
    properties = {key: {"type": json_type(value), "description": "A value."} for key, value in call.arguments.items()}
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return {"type": "function", "function": {"name": call.name, "description": "A tool.", "parameters": parameters}}


CALLS = [Call(name=name, arguments=dict(zip(KEYS, VALUES, strict=True))) for name in NAMES]
_TOOLS = [_tool(call) for call in CALLS]


class Prober:
    """A prober renders probes with one template. A probe that the template refuses gives an empty text."""

    def __init__(self, source: str, template_args: Mapping[str, Any]) -> None:
        self.source = source
        self.refusal = ""
        """The first error with which the template refused a probe."""
        self._variables = {"bos_token": "", "eos_token": EOS, **template_args}
        self._deadline = time.monotonic() + 3 * SECONDS
        # Some templates fail without tools, and some with them.
        self._tools = _TOOLS if self.prompt(tools=_TOOLS) else []
        self._postscript = ""
        history = self.after_question(add_generation_prompt=False)
        cue = self.after_question()
        markers = markers_in(history)
        question_end = markers[0] if markers else "\n"
        postscript = history.partition(question_end)[2]
        answered = self.after_question(answer())
        follows_answer_too = bool(postscript.strip()) and answered.endswith(postscript)
        is_no_part_of_question = cue == history or not answered.startswith(history)
        if follows_answer_too and is_no_part_of_question:
            # Some templates add the next header, or an instruction, after any conversation.
            self._postscript = postscript
            if cue != history:
                cue = cue.replace(postscript, "", 1)
        self.cue = cue
        """What follows the user's words when the model is to reply."""

    def prompt(self, *turns: Json, system: bool = False, tools: list[Json] | None = None, **variables: Any) -> str:
        """Returns the rendered conversation: the question, and then these turns."""
        if time.monotonic() > self._deadline:
            raise TooCostlyError(say("formats.template_too_slow", seconds=3 * SECONDS))
        opening = [{"role": "system", "content": SYSTEM}] if system else []
        messages = [*opening, {"role": "user", "content": QUESTION}, *turns]
        try:
            given = self._variables | {"add_generation_prompt": not turns} | variables
            text = render_chat(self.source, messages, self._tools if tools is None else tools, given)
        except BadTemplateError as error:
            self.refusal = self.refusal or str(error)
            return ""
        if len(text) > _LONGEST_PROMPT:
            raise TooCostlyError(say("formats.template_too_large"))
        return text

    def after_question(self, *turns: Json, **variables: Any) -> str:
        """Returns what is rendered after the user's words. It is empty if they are missing, or if it is too long."""
        _, question, following = self.prompt(*turns, **variables).rpartition(QUESTION)
        if turns:
            following = following.removesuffix(self._postscript)
        if not question or len(following) > _LONGEST_TURN:
            return ""
        return following

    def between_turns(self, content: str = ANSWER) -> str:
        """Returns what is rendered between two questions, where the first has this answer."""
        return self.after_question(answer(content), {"role": "user", "content": _NEXT}).partition(_NEXT)[0]

    def calling(self, calls: Sequence[Call], fields: Json | None = None, **variables: Any) -> str:
        """Returns a turn of these calls, or an empty text if the template leaves them out."""
        # Kimi's templates write only the id, which by their convention holds the name.
        for ids in (IDS, [f"functions.{call.name}:{number}" for number, call in enumerate(calls)]):
            entries = [
                {"id": id_, "type": "function", "function": call.model_dump()}
                for id_, call in zip(ids, calls, strict=False)
            ]
            turns = (answer(content, tool_calls=entries, **fields or {}) for content in (None, ""))
            texts = [self.after_question(turn, **variables) for turn in turns]
            complete = [text for text in texts if all(call.name in text for call in calls)]
            if complete:
                return min(complete, key=len)
        return ""

    def reply(self, turn: str) -> str:
        """Returns the turn without the header that the prompt has already written."""
        if turn.startswith(self.cue):
            return turn.removeprefix(self.cue)
        return turn.removeprefix(shared_start(self.cue, turn))
