"""Turns a preset and a conversation into the next round: its budget and its exact request."""

from dataclasses import dataclass, replace

from workbench.backends.apis.request import cap_sent
from workbench.backends.protocol import Backend, Rendered
from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.last_words import last_words
from workbench.engine.reader import AnswerReader
from workbench.engine.recovery import NextStep, way_to_continue
from workbench.formats.in_use import call_format
from workbench.messages import say
from workbench.prompt import steering
from workbench.prompt.budget import plan_budget
from workbench.prompt.compose import Conversation, compose_conversation
from workbench.prompt.estimate import estimate
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Turn
from workbench.types.preset import Decode, Preset, Recovery
from workbench.types.record import Budget, Diagnosis, Resume, Round, RoundKind, Run, Seam

_NO_REPLY = "…"
"""Stands for a reply that the server withheld, because some servers refuse an empty message."""


@dataclass(frozen=True)
class Ask:
    """A conversation, and how its reply is to be decoded."""

    conversation: Conversation
    turn: Turn
    """Its messages and tools are taken from the conversation."""
    resumes_by: Resume | None = None
    """How it goes on from a cut, if it does."""

    def whole_turn(self) -> Turn:
        return replace(self.turn, messages=self.conversation.messages, tools=self.conversation.tools)

    def with_cap(self, cap: int | None) -> "Ask":
        """None leaves the cap as it is."""
        return replace(self, turn=_capped(self.turn, cap)) if cap else self


@dataclass(frozen=True)
class Planner:
    preset: Preset
    backend: Backend

    def reader(self) -> AnswerReader:
        return AnswerReader.of(self.preset)

    def conversation(self, toolset: Toolset) -> Conversation:
        return compose_conversation(self.preset, toolset, self.backend.model)

    def recovery(self, run: Run, diagnosis: Diagnosis) -> Recovery:
        """The policy for the run as it now stands."""
        return self.preset.recovery

    def plain(self, conversation: Conversation, decode: Decode | None = None) -> Ask:
        """A reply in words, without remedies."""
        prompt = self.preset.prompt
        turn = Turn(
            [],
            decode or self.preset.decode.chat,
            tool_choice="none",
            template=prompt.template,
            template_args=prompt.template_args,
            probabilities=self.preset.probabilities,
        )
        return Ask(conversation, turn)

    def steered(self, conversation: Conversation, toolset: Toolset) -> Ask:
        """The reply that the preset is about, with its remedies."""
        preset = self.preset
        decode = preset.decode_in_use()
        stops = dict.fromkeys(decode.stop + steering.stops(preset, self.backend.model))
        after_tool_result = bool(toolset.shown) and not preset.expects_call()
        turn = replace(
            self.plain(conversation, decode.model_copy(update={"stop": list(stops)})).turn,
            tool_choice="auto" if after_tool_result else preset.prompt.tool_choice,
            after_tool_result=after_tool_result,
            prefill="" if after_tool_result else preset.remedies.prefill,
            constraint=steering.constraint(preset, toolset.shown, self.backend.model),
            bias=steering.bias(preset, self.backend.model),
        )
        return Ask(conversation, turn)

    def first(self) -> Ask:
        """The preset's own ask, with no routing or thinking before it."""
        toolset = Toolset.for_preset(self.preset)
        return self.steered(self.conversation(toolset), toolset)

    def in_words(self) -> Ask:
        """The answer that follows a decline."""
        prompt = self.preset.prompt
        bare = prompt.model_copy(update={"contract": prompt.wording.answer, "examples": [], "output_schema": ""})
        preset = self.preset.model_copy(update={"prompt": bare})
        return self.plain(compose_conversation(preset, Toolset.of([]), self.backend.model))

    def continuing(self, ask: Ask, run: Run) -> Ask:
        """The same ask, going on from the run's text."""
        by = way_to_continue(run, self.preset.recovery, self.backend.capabilities)
        if by == "ask":
            return self._asking(ask, run.text)
        if by == "prefill":
            return Ask(ask.conversation.resending(run.text), replace(ask.turn, prefill=run.text), "prefill")
        rounds = [placed.round for placed in answer_rounds(run.rounds)]
        ids = [token for round_ in rounds for token in round_.token_ids]
        turn = replace(ask.turn, resume_ids=ids, resume_chars=sum(len(round_.text) for round_ in rounds))
        return Ask(ask.conversation, turn, "tokens")

    def _asking(self, ask: Ask, text: str) -> Ask:
        """A new reply could start anywhere. Only the words that it repeats show where it joins."""
        words = last_words(text)
        conversation = ask.conversation.followed_by(text, self.preset.prompt.wording.request_to_continue(words))
        turn = replace(ask.turn, prefill="", constraint=None, bias=None)
        cap = turn.decode.max_tokens
        repeat_tokens = estimate([words]).tokens[0]
        if isinstance(cap, int) and cap < 2 * repeat_tokens:  # The repeat alone could use up a small cap.
            turn = _capped(turn, cap + repeat_tokens)
        return Ask(conversation, turn, "ask")

    def again(self, ask: Ask, step: NextStep, run: Run) -> Ask:
        """The same ask from the start, with the step's cap or its feedback on the run's reply."""
        prompt = self.preset.prompt
        decode = ask.turn.decode
        conversation = ask.conversation
        if step.cap:
            decode = decode.model_copy(update={"max_tokens": step.cap})
        elif step.problem and decode.seed is not None and decode.seed >= 0:
            # The same seed would write the same fault again.
            decode = decode.model_copy(update={"seed": decode.seed + 1})
        if step.problem and self.preset.recovery.feedback:
            calls = call_format(prompt, self.backend.model).write(run.tool_calls) if run.tool_calls else ""
            feedback = prompt.wording.feedback.replace("{problem}", step.problem)
            conversation = conversation.followed_by(run.text + calls or _NO_REPLY, feedback)
        return Ask(conversation, replace(ask.turn, decode=decode))

    def measure(self, ask: Ask) -> tuple[Budget, Rendered]:
        """Needs no prepared backend: until then, the counts are estimates."""
        parts = ask.conversation.parts
        turn = ask.whole_turn()
        settings = self.preset.backend
        rendered = self.backend.render(_capped(turn, None))
        counts = self.backend.count(list(parts.values()))
        counted = dict(zip(parts, counts.tokens, strict=True))
        counted["re-sent"] = counted.get("re-sent", 0) + len(turn.resume_ids)
        window = self.backend.model.window or settings.context
        budget = plan_budget(counted, rendered.tokens, window, settings.margin, turn.decode.max_tokens)
        budget.exact = rendered.exact
        budget.counter = counts.counter
        if budget.auto and (limit := self.backend.capabilities.output_limit) and limit < (budget.cap or 0):
            budget.cap = limit
            budget.auto = False
        return budget, rendered

    def round(self, ask: Ask, kind: RoundKind) -> tuple[Round, list[str]]:
        """The round, ready to send, and what the backend will not honour."""
        turn = ask.whole_turn()
        (budget, rendered) = self.measure(ask)
        request = self.backend.request(_capped(turn, budget.cap))
        round_ = Round(
            kind=kind,
            request=request,
            prompt=rendered.text,
            in_reasoning=rendered.in_reasoning,
            budget=_as_sent(budget, cap_sent(request)),
        )
        if ask.resumes_by:
            round_.seam = Seam(by=ask.resumes_by)
        elif turn.prefill and self.backend.capabilities.takes_prefill:
            round_.prefill = turn.prefill
            round_.seam = Seam(by="prefill") if self.backend.capabilities.resumes_by == "prefill" else None
        warnings = rendered.warnings + steering.warnings(self.preset, self.backend.model)
        if turn.decode.max_tokens == "auto" and budget.window is None:
            warnings.append(say("engine.window_unknown"))
        return round_, warnings


def _capped(turn: Turn, cap: int | None) -> Turn:
    return replace(turn, decode=turn.decode.model_copy(update={"max_tokens": cap}))


def _as_sent(budget: Budget, cap: int | None) -> Budget:
    """Extra request fields can replace the cap."""
    return budget if cap == budget.cap else budget.model_copy(update={"cap": cap, "auto": False})
