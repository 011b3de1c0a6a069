"""The token loop: one round, from its prompt to the reason why it ended."""

import time
from collections.abc import Callable
from threading import Event

from workbench.backends.local.child import sampler
from workbench.backends.local.child.bias import StepBias
from workbench.backends.local.child.guide import Guide
from workbench.backends.local.child.model import Model
from workbench.backends.local.child.text import Text
from workbench.backends.local.child_protocol import ChildAnswer, Output, Request, RoundCost
from workbench.types.record import Signals, Token, Usage

# Each message wakes the parent, which then takes a core from the model's threads.
_SECONDS_BETWEEN_MESSAGES = 0.05
_CANCELLED = "cancelled"


class TokenLoop:
    def __init__(self, model: Model, request: Request, send: Callable[[ChildAnswer], None], cancelled: Event) -> None:
        self._model = model
        self._request = request
        self._send = send
        self._cancelled = cancelled
        self._began = time.perf_counter()
        self._vocabulary = vocabulary = model.vocabulary
        resumed = vocabulary.spell(request.resume_ids)
        self._guide = Guide(vocabulary, request) if request.grammar else None
        self._bias = StepBias(vocabulary, request.bias) if request.bias else None
        self._text = Text(request.stop, resumed, request.resume_chars)
        self._reply = bytearray(request.prefill.encode() + resumed)
        self._tokens = vocabulary.tokenize(request.prompt + request.prefill) + request.resume_ids
        self._prompt_length = self._reported = len(self._tokens)
        self._reused: int | None = None
        self._work = RoundCost()
        self._last_message = 0.0

    def run(self) -> None:
        reason = self._generate()
        if reason == "eos":
            self._text.add(b"", last=True)
        signals = (
            Signals(cancelled_by="user")
            if reason == _CANCELLED
            else Signals(finish_reason=reason, done=True, matched_stop=self._text.matched)
        )
        self._report(signals)

    def _generate(self) -> str:
        if self._prompt_length >= self._model.window:
            return "context_full"
        self._report()
        while not self._cancelled.is_set():
            # Forced tokens wait, and go in one batch with the prompt or the chosen token before them.
            while forced := self._guide.forced() if self._guide else []:
                for token in forced:
                    if reason := self._take(token, Token(text="")):
                        return reason
            if self._guide and self._guide.finished:
                return "eos"
            if not (self._resume() if self._reused is None else self._evaluate(len(self._tokens))):
                break
            if reason := self._take(*self._choose()):
                return reason
            if time.perf_counter() - self._last_message >= _SECONDS_BETWEEN_MESSAGES:
                self._report()
        return _CANCELLED

    def _resume(self) -> bool:
        """The round's first evaluation. False if it was stopped.

        llama.cpp rounds a lone token differently from one in a batch, enough to change a close choice. So, whatever
        the cache holds, a token goes alone just where it would in an uncut reply on an empty cache.
        """
        cache = self._model.cache
        resumed = self._request.resume_ids
        chosen = self._guide.chosen if self._guide else range(len(resumed))
        ends = [self._prompt_length - len(resumed) + place for place in chosen] + [len(self._tokens)]
        held = cache.recall(self._tokens[:-1])
        cache.keep(held - 1 if held and held not in ends and held + 1 in ends else held)
        self._reused = min(len(cache.tokens), self._prompt_length)
        whole = all(self._evaluate(end) for end in ends if end > len(cache.tokens))
        self._last_message = 0
        return whole

    def _evaluate(self, end: int) -> bool:
        began = time.perf_counter()
        tokens = self._tokens[len(self._model.cache.tokens) : end]
        if self._give_up() or not self._model.evaluate(tokens, self._give_up):
            return False
        self._work.batches += 1
        self._work.evaluated += len(tokens)
        self._work.model_seconds += time.perf_counter() - began
        return True

    def _give_up(self) -> bool:
        """Asked all through a long evaluation, which makes it the place to show a sign of life."""
        if time.perf_counter() - self._last_message >= 4 * _SECONDS_BETWEEN_MESSAGES:
            self._last_message = time.perf_counter()
            self._send(ChildAnswer())
        return self._cancelled.is_set()

    def _choose(self) -> tuple[int, Token | None]:
        request = self._request
        own = self._model.logits()
        logits = own.copy()
        sampler.penalise(logits, self._tokens, request.repetition_penalty)
        if self._guide:
            self._guide.mask(logits)
        if self._bias:
            self._bias.apply(logits, self._reply)
        token = sampler.sample(logits, request, len(request.resume_ids) + len(self._tokens) - self._prompt_length)
        if not request.probabilities:
            return token, None
        logprob, best = sampler.odds(own, token)
        return token, Token(text="", logprob=logprob, alternatives=[(self._vocabulary.name(t), p) for t, p in best])

    def _take(self, token: int, odds: Token | None) -> str | None:
        """Adds the token to the reply, and returns the reason if that ends the round."""
        if token in self._vocabulary.ends:
            return "eos"
        self._tokens.append(token)
        self._reply += self._vocabulary.pieces[token]
        self._text.add(self._vocabulary.pieces[token], odds if self._request.probabilities else None)
        if self._guide:
            self._guide.accept(token)
        if self._text.matched:
            return "stop_sequence"
        if len(self._tokens) >= self._model.window:
            return "context_full"
        return "max_tokens" if len(self._tokens) - self._prompt_length == self._request.max_tokens else None

    def _report(self, signals: Signals | None = None) -> None:
        # Only a cut at the cap can be continued, so only there may a stop string still be completed.
        text, tokens = self._text.release(everything=bool(signals and signals.finish_reason != "max_tokens"))
        written = len(self._tokens) - self._prompt_length
        self._last_message = time.perf_counter()
        self._work.seconds = self._last_message - self._began
        self._work.mask_seconds = self._guide.seconds if self._guide else 0
        self._work.call_margin = self._bias.margin if self._bias else None
        self._work.held_back = self._text.held
        output = Output(
            text=text,
            ids=self._tokens[self._reported :],
            tokens=tokens + self._text.remaining_tokens() if signals else tokens,
            usage=Usage(prompt_tokens=self._prompt_length, completion_tokens=written, cached_tokens=self._reused),
            signals=signals,
            work=self._work,
        )
        self._reported = len(self._tokens)
        self._send(ChildAnswer(output=output))
