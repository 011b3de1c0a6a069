"""The reply that the client gets, as one chat completion or as a stream of chunks."""

import json
from collections.abc import Iterator

from workbench.backends.apis.failures import is_error
from workbench.backends.apis.values import table, without
from workbench.engine.events import Cleared, Event, Written
from workbench.messages import say
from workbench.parsing.sieve import Sieve, Sifted
from workbench.proxy.client import error_body
from workbench.proxy.repair.conclusion import Conclusion
from workbench.proxy.repair.outlet import Outlet
from workbench.proxy.repair.planners import ClientPlanner
from workbench.proxy.repair.upstream import choice_in, message_in
from workbench.proxy.repair.usage import usage_field
from workbench.types.record import Run
from workbench.types.schemas import Json

_ENVELOPE = ("id", "created", "model", "system_fingerprint", "service_tier")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_text")
_REWRITTEN = ("role", "content", "tool_calls", "function_call", *_REASONING_FIELDS)


def failure_body(run: Run, planner: ClientPlanner) -> Json:
    """The upstream's own error where it gave one, else the verdict."""
    own = next(filter(is_error, planner.upstream.replies[-1].objects), {})
    return own if own.get("error") else error_body(say("proxy.not_repaired", verdict=run.verdict), run.outcome)


def whole_body(run: Run, planner: ClientPlanner, conclusion: Conclusion) -> Json:
    replies = planner.upstream.replies
    bodies = [body for reply in replies for body in reply.objects if choice_in(body)] or [{}]
    last = message_in(bodies[-1])
    message = without(last, *_REWRITTEN) | {"role": "assistant", "content": conclusion.content}
    if run.reasoning:
        message[_reasoning_field(last)] = run.reasoning
    if conclusion.reasoning:
        message["reasoning_content"] = message.get("reasoning_content", "") + conclusion.reasoning
    if conclusion.calls:
        message |= {
            "content": conclusion.content if conclusion.content.strip() else None,
            "tool_calls": conclusion.calls,
        }
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": conclusion.finish_reason}
    envelope = without(bodies[-1], "usage") | _envelope(run, bodies[0], "chat.completion")
    return envelope | {"choices": [choice]} | usage_field(run, replies)


class ChunkWriter:
    """Takes the loop's events, and gives what can go out. The first round's further fields go out as they came."""

    def __init__(self, run: Run, planner: ClientPlanner) -> None:
        self._run, self._planner = run, planner
        self._sieve: Sieve | None = None
        self._reasoning = Outlet()
        self._delta: Json = {"role": "assistant", "content": ""}
        self._envelope: Json = {}
        self._seen = 0
        self._closing: list[Json] = []
        """The first round's objects that speak of its end, which may not be the reply's."""
        self._reasoning_field = ""
        self._awaits_json: bool | None = None
        """JSON was asked for and the text opens with something else, so it is held until the JSON can be taken out."""

    def take(self, event: Event) -> None:
        if isinstance(event, Cleared):
            self._sieve, self._awaits_json = None, None
            for outlet in (self._planner.content, self._reasoning):
                outlet.start_over(in_a_continuation=self._run.rounds[-1].kind == "continue")
        elif isinstance(event, Written) and event.channel == "reasoning":
            latest = map(message_in, reversed(self._planner.upstream.replies[-1].objects))
            self._reasoning_field = self._reasoning_field or _reasoning_field(*latest)
            self._add(self._reasoning_field, self._reasoning.add(event.text))
        elif isinstance(event, Written) and event.channel == "text":
            self._sieve = self._sieve or Sieve(self._planner.rules(self._run))
            self._release(self._sieve.feed(event.text))

    def ready(self) -> bytes:
        """The chunks for what has come since the last call."""
        first = next((reply.objects for reply in self._planner.upstream.replies if reply.accepted), [])
        fresh, self._seen = first[self._seen :], len(first)
        if not self._envelope and (named := next((body for body in fresh if body.get("id")), None)):
            self._envelope = _envelope(self._run, named, "chat.completion.chunk")
        self._closing += filter(_speaks_of_the_end, fresh)
        chunks = [extras for body in fresh if not _speaks_of_the_end(body) and any(extras := _extras(body))]
        if first and self._delta:
            top, choice, delta = chunks.pop() if chunks else ({}, {}, {})
            chunks.append((top, choice, delta | self._delta))
            self._delta = {}
        return b"".join(self._chunk(*parts) for parts in chunks)

    def end(self, conclusion: Conclusion) -> Iterator[bytes]:
        run, content = self._run, self._planner.content
        if self._sieve:
            self._release(self._sieve.finish())
        if self._awaits_json:
            self._add("content", content.add(conclusion.content))
        if not conclusion.calls and not conclusion.is_error:
            self._add("content", content.afterword())
        yield self.ready()
        if self._delta:
            yield self._chunk({}, {}, self._delta)
        for index, call in enumerate(conclusion.calls):
            yield self._chunk({}, {}, {"tool_calls": [{"index": index} | call]})
        if conclusion.is_error:
            yield _event(failure_body(run, self._planner))
        else:
            yield from self._closing_chunks(conclusion)
        yield b"data: [DONE]\n\n"

    def _closing_chunks(self, conclusion: Conclusion) -> Iterator[bytes]:
        top, choice, delta = Json(), Json(), Json()
        for body in [] if conclusion.repairs else self._closing:
            top, choice, delta = (whole | part for whole, part in zip((top, choice, delta), _extras(body), strict=True))
        usage = usage_field(self._run, self._planner.upstream.replies)
        asked = table(self._planner.request.get("stream_options")).get("include_usage")
        unasked = not asked and any(
            choice_in(body).get("finish_reason") and body.get("usage") for body in self._closing
        )
        yield self._chunk(top | usage if unasked else top, choice | {"finish_reason": conclusion.finish_reason}, delta)
        if asked and usage:
            yield _event(self._envelope | {"choices": []} | usage)

    def _release(self, sifted: Sifted) -> None:
        self._add("reasoning_content", self._reasoning.add(sifted.reasoning))
        if self._awaits_json is None and self._planner.reader().rules.schema:
            opening = sifted.content.lstrip()[:1]
            self._awaits_json = opening not in '{["' if opening else None
        if not self._awaits_json:
            self._add("content", self._planner.content.add(sifted.content))

    def _add(self, name: str, text: str) -> None:
        if text:
            self._delta[name] = self._delta.get(name, "") + text

    def _chunk(self, top: Json, choice: Json, delta: Json) -> bytes:
        self._envelope = self._envelope or _envelope(self._run, {}, "chat.completion.chunk")
        return _event(
            self._envelope | top | {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | choice]}
        )


def _envelope(run: Run, body: Json, kind: str) -> Json:
    made_up = {"id": f"chatcmpl-{run.id}", "created": int(run.created.timestamp()), "model": run.model.name}
    return made_up | {"object": kind} | {name: body[name] for name in _ENVELOPE if body.get(name)}


def _extras(body: Json) -> tuple[Json, Json, Json]:
    """The fields of a chunk, of its choice and of its delta that the proxy does not write itself."""
    return (
        _present(without(body, *_ENVELOPE, "object", "choices", "usage", "error")),
        _present(without(choice_in(body), "index", "delta", "message", "finish_reason", "error")),
        _present(without(message_in(body), *_REWRITTEN)),
    )


def _speaks_of_the_end(body: Json) -> bool:
    choice = choice_in(body)
    return bool(choice.get("finish_reason") or (body.get("usage") and not choice)) or is_error(body)


def _reasoning_field(*messages: Json) -> str:
    """The name under which the upstream sends reasoning."""
    return next((name for message in messages for name in _REASONING_FIELDS if message.get(name)), "reasoning_content")


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _event(body: Json) -> bytes:
    return f"data: {json.dumps(body)}\n\n".encode()
