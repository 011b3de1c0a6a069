"""This module turns a preset and a conversation into the loop's next round: its budget and its exact request."""

from dataclasses import dataclass, replace

from workbench.backends.apis.request import cap_sent
from workbench.backends.protocol import Backend, Rendered
from workbench.diagnosis.answer import answer_rounds, joined
from workbench.diagnosis.last_words import last_words
from workbench.engine.reader import AnswerReader
from workbench.engine.recovery import NextStep, way_to_continue
from workbench.formats.in_use import call_format
from workbench.messages import say
from workbench.prompt import steering
from workbench.prompt.budget import plan_budget, with_room_to_answer
from workbench.prompt.compose import Conversation, compose_conversation
from workbench.prompt.estimate import estimate
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import ClosedThought, Turn
from workbench.types.diagnosis import Diagnosis
from workbench.types.preset import Decode, Preset, Recovery
from workbench.types.record import Run
from workbench.types.rounds import Budget, Resume, Round, RoundKind, Seam

_NO_REPLY = "…"
"""This stands for a reply that the server withheld, because some servers refuse an empty message."""


@dataclass(frozen=True)
class Ask:
    """An ask is a conversation, together with how its reply is to be decoded."""

    conversation: Conversation
    turn: Turn
    """This holds the settings. Its messages and tools are empty until `whole_turn` adds the conversation's."""
    resumes_by: Resume | None = None
    """This is how it goes on from a cut, if it does."""

    def whole_turn(self) -> Turn:
        """Returns the turn with the conversation's messages and tools in it."""
        return replace(self.turn, messages=self.conversation.messages, tools=self.conversation.tools)

    def with_cap(self, cap: int | None) -> "Ask":
        """Returns the ask with another cap. None leaves the cap as it is."""
        return replace(self, turn=_capped(self.turn, cap)) if cap else self

    def after_thought(self, closed: ClosedThought | None) -> "Ask":
        """Returns the ask for the answer that follows a closed thought, which holds any prefill of the ask's."""
        return replace(self, turn=replace(self.turn, closed_thought=closed, prefill="")) if closed else self

    def turn_within(self, budget: Budget) -> Turn:
        """Returns the whole turn with the budget's cap, and with a thinking budget that leaves room for the answer."""
        turn = _capped(self.whole_turn(), budget.cap)
        if turn.closed_thought:
            return turn
        return replace(turn, decode=with_room_to_answer(turn.decode, self.output_room(budget)))

    def output_room(self, budget: Budget) -> int | None:
        """Returns the most tokens that the reply's first round can have, if anything is known to limit it."""
        limits = [budget.cap] if budget.cap else []
        if budget.window:
            limits.append(budget.window - budget.prompt + len(self.turn.resume_ids))
        return min(limits, default=None)


@dataclass(frozen=True)
class Planner:
    """A planner builds each ask of a run from the preset, and turns it into a round for the backend."""

    preset: Preset
    backend: Backend

    def reader(self) -> AnswerReader:
        return AnswerReader.of(self.preset)

    def conversation(self, toolset: Toolset) -> Conversation:
        return compose_conversation(self.preset, toolset, self.backend.model)

    def recovery(self, run: Run, diagnosis: Diagnosis) -> Recovery:
        """Returns the policy for the run as it now stands."""
        return self.preset.recovery

    def why_the_cut_stays(self) -> str:
        """Returns the clause for the verdict where `recovery` says to fail on a cut."""
        return say("engine.gave_up.policy")

    def plain(self, conversation: Conversation, decode: Decode | None = None) -> Ask:
        """Returns the ask for a reply in words, without remedies."""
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
        """Returns the ask for the reply that the preset is about, with its remedies."""
        preset = self.preset
        decode = preset.decode_in_use()
        stops = dict.fromkeys(decode.stop + steering.stops(preset, self.backend.model))
        # With tools shown, only a tool's result lifts the demand for a call. The model may then answer in words.
        after_tool_result = bool(toolset.shown) and not preset.expects_call()
        unsteered = self.plain(conversation, decode.model_copy(update={"stop": list(stops)}))
        turn = replace(
            unsteered.turn,
            tool_choice="auto" if after_tool_result else preset.prompt.tool_choice,
            after_tool_result=after_tool_result,
            prefill="" if after_tool_result else preset.remedies.prefill,
            constraint=steering.constraint(preset, toolset.shown, self.backend.model),
            bias=steering.bias(preset, self.backend.model),
        )
        return Ask(conversation, turn)

    def first(self) -> Ask:
        """Returns the preset's own ask, with no routing or thinking before it."""
        toolset = Toolset.for_preset(self.preset)
        return self.steered(self.conversation(toolset), toolset)

    def in_words(self) -> Ask:
        """Returns the ask for an answer in words, which follows when the model declines to call a tool."""
        prompt = self.preset.prompt
        bare = prompt.model_copy(update={"contract": prompt.wording.answer, "examples": [], "output_schema": ""})
        preset = self.preset.model_copy(update={"prompt": bare})
        return self.plain(compose_conversation(preset, Toolset.of([]), self.backend.model))

    def continuing(self, ask: Ask, run: Run) -> Ask:
        """Returns the same ask, going on from the run's text."""
        by = way_to_continue(run, self.preset.recovery, self.backend.capabilities)
        written = joined(run.rounds).text
        if by == "ask":
            return self._asking(ask, written)
        if by == "prefill":
            return Ask(ask.conversation.resending(written), replace(ask.turn, prefill=written), "prefill")
        rounds = [placed.round for placed in answer_rounds(run.rounds)]
        ids = [token for round_ in rounds for token in round_.token_ids]
        turn = replace(ask.turn, resume_ids=ids, resume_chars=sum(len(round_.text) for round_ in rounds))
        return Ask(ask.conversation, turn, "tokens")

    def _asking(self, ask: Ask, text: str) -> Ask:
        """Asks the model to go on. Its reply could start anywhere, so it must repeat the last words to show where."""
        words = last_words(text)
        request_to_continue = self.preset.prompt.wording.request_to_continue(words)
        conversation = ask.conversation.followed_by(text, request_to_continue)
        turn = replace(ask.turn, closed_thought=None, prefill="", constraint=None, bias=None)
        cap = turn.decode.max_tokens
        repeat_tokens = estimate([words]).tokens[0]
        if isinstance(cap, int) and cap < 2 * repeat_tokens:  # The repeat alone could use up a small cap.
            turn = _capped(turn, cap + repeat_tokens)
        return Ask(conversation, turn, "ask")

    def again(self, ask: Ask, step: NextStep, run: Run) -> Ask:
        """Returns the same ask from the start, with the step's cap or its feedback on the run's reply."""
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
            reply = run.text + calls
            conversation = conversation.followed_by(reply or _NO_REPLY, feedback)
        return Ask(conversation, replace(ask.turn, decode=decode))

    def measure(self, ask: Ask) -> tuple[Budget, Rendered]:
        """Returns the ask's budget and its rendered prompt. Until the backend is prepared, the counts are estimates."""
        parts = ask.conversation.parts
        turn = ask.whole_turn()
        settings = self.preset.backend
        rendered = self.backend.render(_capped(turn, None))
        counts = self.backend.count(list(parts.values()))
        counted = dict(zip(parts, counts.tokens, strict=True))
        # "re-sent" is the budget's part for what the model wrote earlier and now has to read again.
        counted["re-sent"] = counted.get("re-sent", 0) + len(turn.resume_ids)
        window = self.backend.model.window or settings.context
        budget = plan_budget(counted, rendered.tokens, window, settings.margin, turn.decode.max_tokens)
        budget.exact = rendered.exact
        budget.counter = counts.counter
        limit = self.backend.capabilities.output_limit
        if budget.auto and limit and limit < (budget.cap or 0):
            budget.cap = limit
            budget.auto = False
        return budget, rendered

    def round(self, ask: Ask, kind: RoundKind) -> tuple[Round, list[str]]:
        """Returns the round, ready to send, and what the backend will not honour."""
        budget, rendered = self.measure(ask)
        turn = ask.turn_within(budget)
        request = self.backend.request(turn)
        round_ = Round(
            kind=kind,
            request=request,
            prompt=rendered.text,
            in_reasoning=rendered.in_reasoning,
            thought_closed_at=0 if rendered.thinking_is_off else None,
            budget=_as_sent(budget, cap_sent(request)),
        )
        if ask.resumes_by:
            round_.seam = Seam(by=ask.resumes_by)
        elif turn.prefill and self.backend.capabilities.takes_prefill:
            round_.prefill = turn.prefill
            round_.seam = Seam(by="prefill") if self.backend.capabilities.resumes_by == "prefill" else None
        warnings = rendered.warnings + steering.warnings(self.preset, self.backend.model)
        asked = ask.turn.decode.thinking
        if turn.decode.thinking != asked and not ask.resumes_by:
            room = ask.output_room(budget)
            warnings.append(say("thinking.lowered", asked=asked, room=room, limit=turn.decode.thinking))
        if ask.turn.decode.max_tokens == "auto" and budget.window is None:
            warnings.append(say("engine.window_unknown"))
        return round_, warnings


def _capped(turn: Turn, cap: int | None) -> Turn:
    return replace(turn, decode=turn.decode.model_copy(update={"max_tokens": cap}))


def _as_sent(budget: Budget, cap: int | None) -> Budget:
    """Returns the budget with the cap that is really sent, since extra request fields can replace it."""
    return budget if cap == budget.cap else budget.model_copy(update={"cap": cap, "auto": False})
