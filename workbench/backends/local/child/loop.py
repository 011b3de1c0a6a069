"""The token loop runs one round in the child, from its prompt to the reason why it ended."""

import random
import time
from collections.abc import Callable
from functools import partial
from threading import Event

from workbench.backends.local.child import sampler
from workbench.backends.local.child.bias import StepBias
from workbench.backends.local.child.drafts import Drafter
from workbench.backends.local.child.guide import Guide
from workbench.backends.local.child.model import Logits, Model
from workbench.backends.local.child.second_look import SecondLook
from workbench.backends.local.child.text import Text
from workbench.backends.local.child.thought import ThoughtWatch
from workbench.backends.local.child_protocol import ChildAnswer, Output, Request, RoundCost
from workbench.types.rounds import Signals, Token, Usage

# Each message wakes the parent, which then takes a core from the model's threads.
_SECONDS_BETWEEN_MESSAGES = 0.05
_CANCELLED = "cancelled"


class TokenLoop:
    def __init__(self, model: Model, request: Request, send: Callable[[ChildAnswer], None], cancelled: Event) -> None:
        self._model = model
        self._request = request
        # A draft must get the same draws as the reply that follows it, so even a random round has a seed.
        is_random = request.seed in (None, -1)
        self._seeded = request.model_copy(update={"seed": random.getrandbits(63)}) if is_random else request
        self._send = send
        self._cancelled = cancelled
        self._began = time.perf_counter()
        vocabulary = model.vocabulary
        self._vocabulary = vocabulary
        resumed = vocabulary.spell(request.resume_ids)
        self._guide = Guide(vocabulary, request) if request.grammar else None
        self._bias = StepBias(vocabulary, request.bias) if request.bias else None
        self._drafter = Drafter(model, self._guide, self._evaluate_draft) if self._guide else None
        self._second_look = None
        if request.bias and self._bias and self._drafter:
            self._second_look = SecondLook(vocabulary, request.bias, self._bias, self._drafter, self._draw_ahead)
        self._text = Text(request.stop, resumed, request.resume_chars)
        self._thought = ThoughtWatch(vocabulary, request.thought, request) if request.thought else None
        if self._thought and self._thought.shields:
            self._text.add(b"", shielded=True)
        self._reply = bytearray(request.prefill.encode() + resumed)
        self._tokens = vocabulary.tokenize(request.prompt + request.prefill) + request.resume_ids
        self._prompt_length = len(self._tokens)
        self._reported = len(self._tokens)
        self._reused: int | None = None
        """How many of the prompt's tokens came from the cache. It is None until the first evaluation."""
        self._work = RoundCost()
        self._last_message = 0.0

    def run(self) -> None:
        reason = self._generate()
        if reason == "eos":
            self._text.add(b"", last=True)
        if reason == _CANCELLED:
            self._report(Signals(cancelled_by="user"))
        else:
            self._report(Signals(finish_reason=reason, done=True, matched_stop=self._text.matched))

    def _generate(self) -> str:
        """Writes tokens until the round ends, and returns the reason."""
        if self._prompt_length >= self._model.window:
            return "context_full"
        self._report()
        while not self._cancelled.is_set():
            if self._thought and (reason := self._close_thought(self._thought)):
                return reason
            if self._guide and (reason := self._take_forced(self._guide)):
                return reason
            if (raw_logits := self._next_logits()) is None:
                break
            token, odds = self._choose(raw_logits)
            if self._cancelled.is_set():  # The choice may rest on half a draft.
                break
            if reason := self._take(token, odds):
                return reason
            if time.perf_counter() - self._last_message >= _SECONDS_BETWEEN_MESSAGES:
                self._report()
        return _CANCELLED

    def _close_thought(self, thought: ThoughtWatch) -> str | None:
        """Adds the closer if the thought has used up its budget, and returns the reason if that ends the round."""
        while (token := thought.forced()) is not None:
            if reason := self._take(token, Token(text="")):
                return reason
        return None

    def _take_forced(self, guide: Guide) -> str | None:
        """Adds the tokens that the grammar leaves no choice about, and returns the reason if that ends the round.

        They wait, and go through the model in one batch with the prompt or the chosen token before them.
        """
        while forced := guide.forced():
            for token in forced:
                if reason := self._take(token, Token(text="")):
                    return reason
        return "eos" if guide.finished else None

    def _next_logits(self) -> Logits | None:
        """Returns the model's logits for the next token, or None if it was stopped."""
        drafted = self._drafter.recall(self._tokens) if self._drafter else None
        if drafted is not None:
            return drafted
        is_first_step = self._reused is None
        evaluated = self._resume() if is_first_step else self._evaluate(len(self._tokens))
        # They are copied because a draft would overwrite them.
        return self._model.logits().copy() if evaluated else None

    def _resume(self) -> bool:
        """Does the round's first evaluation. Returns False if it was stopped.

        llama.cpp rounds a lone token differently from one in a batch, enough to change a close choice. So, whatever
        the cache holds, a token goes alone just where it would in an uncut reply on an empty cache.
        """
        cache = self._model.cache
        resumed = self._request.resume_ids
        chosen = self._guide.chosen if self._guide else range(len(resumed))
        if self._thought:
            chosen = [place for place in chosen if place not in self._thought.forced_places]
        reply_start = self._prompt_length - len(resumed)
        # A batch ends before each resumed token that the model chose, as it did when that token was first written.
        ends = [reply_start + place for place in chosen] + [len(self._tokens)]
        # The last token is always evaluated again, because its logits are needed.
        held = cache.recall(self._tokens[:-1])
        would_leave_lone_token = held > 0 and held not in ends and held + 1 in ends
        cache.keep(held - 1 if would_leave_lone_token else held)
        self._reused = min(len(cache.tokens), self._prompt_length)
        # `all` stops at the first evaluation that is cancelled.
        whole = all(self._evaluate(end) for end in ends if end > len(cache.tokens))
        self._last_message = 0  # The first token is then reported at once.
        return whole

    def _evaluate(self, end: int) -> bool:
        """Evaluates the tokens that the cache lacks, up to `end`. Returns False if it was stopped."""
        return self._run_batch(self._tokens[len(self._model.cache.tokens) : end])

    def _evaluate_draft(self, tokens: list[int]) -> bool:
        return self._run_batch(tokens[len(self._model.cache.tokens) :])

    def _run_batch(self, tokens: list[int]) -> bool:
        began = time.perf_counter()
        if self._give_up() or not self._model.evaluate(tokens, self._give_up):
            return False
        self._work.batches += 1
        self._work.evaluated += len(tokens)
        self._work.model_seconds += time.perf_counter() - began
        return True

    def _give_up(self) -> bool:
        """Whether to stop. It is asked all through a long evaluation, so it also sends a sign of life."""
        if time.perf_counter() - self._last_message >= 4 * _SECONDS_BETWEEN_MESSAGES:
            self._last_message = time.perf_counter()
            self._send(ChildAnswer())
        return self._cancelled.is_set()

    def _choose(self, raw_logits: Logits) -> tuple[int, Token | None]:
        """Returns the next token, and the model's own odds for it if the request asks for them."""
        request = self._request
        logits = raw_logits.copy()
        sampler.penalise(logits, self._tokens, request.repetition_penalty)
        if self._guide:
            self._guide.mask(logits)
        if self._bias:
            self._bias.apply(logits, self._reply)
        sample = partial(self._sample, before=self._tokens)
        token = sample(logits)
        if self._second_look:
            token = self._second_look.revise(token, logits, self._tokens, self._reply, sample)
        if not request.probabilities:
            return token, None
        logprob, likeliest = sampler.odds(raw_logits, token)
        alternatives = [(self._vocabulary.name(other), other_logprob) for other, other_logprob in likeliest]
        return token, Token(text="", logprob=logprob, alternatives=alternatives)

    def _sample(self, logits: Logits, before: list[int]) -> int:
        # This is the token's place in the whole reply, so it counts the tokens of earlier rounds too.
        position = len(self._request.resume_ids) + len(before) - self._prompt_length
        return sampler.sample(logits, self._seeded, position)

    def _draw_ahead(self, masked_logits: Logits, before: list[int]) -> int:
        """Returns the token that the loop would choose after these, inside a call."""
        logits = masked_logits.copy()
        sampler.penalise(logits, before, self._request.repetition_penalty)
        return self._sample(logits, before)

    def _take(self, token: int, odds: Token | None) -> str | None:
        """Adds the token to the reply, and returns the reason if that ends the round."""
        if token in self._vocabulary.ends:
            return "eos"
        self._tokens.append(token)
        self._reply += self._vocabulary.pieces[token]
        if self._thought:
            self._thought.accept(token)
        shielded = bool(self._thought and self._thought.shields)
        self._text.add(self._vocabulary.pieces[token], odds if self._request.probabilities else None, shielded=shielded)
        if self._guide:
            self._guide.accept(token)
        if self._text.matched:
            return "stop_sequence"
        if len(self._tokens) >= self._model.window:
            return "context_full"
        written = len(self._tokens) - self._prompt_length
        return "max_tokens" if written == self._request.max_tokens else None

    def _report(self, signals: Signals | None = None) -> None:
        """Sends the parent what was written since the last report. With `signals`, this report ends the round."""
        # Only a cut at the cap can be continued, so only there may a stop string still be completed.
        is_over_for_good = bool(signals and signals.finish_reason != "max_tokens")
        text, tokens = self._text.release(everything=is_over_for_good)
        if signals:
            tokens += self._text.remaining_tokens()
        written = len(self._tokens) - self._prompt_length
        self._last_message = time.perf_counter()
        self._work.seconds = self._last_message - self._began
        self._work.mask_seconds = self._guide.seconds if self._guide else 0
        self._work.call_margin = self._bias.margin if self._bias else None
        self._work.thought_closed_at = self._thought.closed_at if self._thought else None
        self._work.held_back = self._text.held
        output = Output(
            text=text,
            ids=self._tokens[self._reported :],
            tokens=tokens,
            usage=Usage(prompt_tokens=self._prompt_length, completion_tokens=written, cached_tokens=self._reused),
            signals=signals,
            work=self._work,
            remarks=self._second_look.remarks if self._second_look else [],
        )
        self._reported = len(self._tokens)
        self._send(ChildAnswer(output=output))
