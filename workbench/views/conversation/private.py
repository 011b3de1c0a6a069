"""This module takes the prompts' text out of a conversation. The replies, the counts and our own sentences stay."""

from dataclasses import replace

from workbench.messages import say
from workbench.types.conversation import Conversation, Mark, PromptPart, Step
from workbench.types.record import Run
from workbench.views.sifter import LEFT_OUT, Sifter


class _StrictSifter(Sifter):
    """A stored step keeps only the start of each message, so no name can be shown to be missing from the prompts."""

    def text(self, text: str) -> str:
        return str(self._value(text))

    def _is_harmless_name(self, text: str) -> bool:
        return False


def without_prompts(conversation: Conversation) -> Conversation:
    return _Censor(conversation).conversation()


class _Censor:
    def __init__(self, conversation: Conversation) -> None:
        self._whole = conversation
        called = {call.name for step in conversation.steps for call in step.calls}
        models = {step.model for step in conversation.steps}
        self._sifter = _StrictSifter(Run(text=" ".join(called | models)), [])
        # A tool that no reply names is known only from a prompt.
        unnamed = [part.tool for part in conversation.parts if part.tool and part.tool not in called]
        self._tools = {name: name for name in ("", *called)}
        self._tools |= {name: say("thread.unnamed_tool", number=number) for number, name in enumerate(unnamed, 1)}

    def conversation(self) -> Conversation:
        whole = self._whole
        return replace(
            whole,
            steps=[self._step(step) for step in whole.steps],
            verdict=self._sifter.text(whole.verdict),
            marks=[self._mark(mark) for mark in whole.marks],
            parts=[self._part(part) for part in whole.parts],
            largest=[large._replace(part=self._part(large.part)) for large in whole.largest],
        )

    def _step(self, step: Step) -> Step:
        messages = [
            message._replace(text=LEFT_OUT, chars=0, calls=(), tool=self._tools.get(message.tool, ""))
            for message in step.messages
        ]
        return replace(
            step,
            verdict=self._sifter.text(step.verdict),
            loss=self._sifter.text(step.loss),
            findings=[self._sifter.sifted(finding) for finding in step.findings],
            marks=[self._mark(mark) for mark in step.marks],
            messages=messages,
            parts={self._part(part): tokens for part, tokens in step.parts.items()},
        )

    def _mark(self, mark: Mark) -> Mark:
        return replace(mark, message=self._sifter.text(mark.message), remedy=self._sifter.text(mark.remedy))

    def _part(self, part: PromptPart) -> PromptPart:
        return part._replace(tool=self._tools.get(part.tool, ""))
