"""This module turns a finished run into the rest of the client's response: the server's bytes, or a written reply."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.backends.apis.repairing import Outgoing, ReplyWriter, ServerReply
from workbench.backends.apis.stop_words import NO_REASON
from workbench.diagnosis.reasoning_share import prefilled_thought
from workbench.messages import say
from workbench.proxy.client import Fields, end_to_end
from workbench.proxy.repair.answers import Answer
from workbench.proxy.repair.conclusion import Conclusion, conclude, left_alone, repairs_by_rounds
from workbench.proxy.repair.driver import Driver
from workbench.proxy.repair.planners import ClientPlanner, cap_is_meant
from workbench.proxy.repair.relay import Relay
from workbench.proxy.repair.upstream_reply import UpstreamReply
from workbench.types.passing import PassedThrough, PassReason
from workbench.types.record import Delivery, Run
from workbench.types.schemas import Json

_ABOUT_THE_REQUEST = (400, 413, 422)
"""On a later round, these refuse a request that the proxy wrote, which is no concern of the client's."""


@dataclass(frozen=True)
class Response:
    """This is what is left to send to the client, with the record of all that it gets."""

    status: int
    fields: Fields
    body: bytes
    delivery: Delivery
    goes_on: bool = False
    """The server is still sending, and the rest of its bytes follow."""
    passed_through: PassedThrough | None = None


class _HttpReply(NamedTuple):
    status: int
    fields: Fields
    body: bytes


def stream_fields(replies: list[UpstreamReply], writer: ReplyWriter) -> Fields:
    """Returns the header fields for a streamed response."""
    return _typed(_latest_fields(replies), writer.stream_type)


class Responder:
    """A responder chooses the client's response once the loop has ended.

    In it, an `index` counts from 0 and names both a round of the run and the upstream's reply to that round.
    `has_begun` says that the response's head has gone out, so that its status can no longer change.
    """

    def __init__(
        self, run: Run, planner: ClientPlanner, driver: Driver, writer: ReplyWriter, relay: Relay | None
    ) -> None:
        self._run = run
        self._planner = planner
        self._driver = driver
        self._writer = writer
        self._relay = relay
        self._replies = planner.upstream.replies
        self._sent = "".join(planner.sent)

    def response(self, unsent: bytes, *, has_begun: bool) -> Response:
        """Returns what is left to send. `unsent` is the start of a stream that is written and has not gone out."""
        answers = self._driver.answers
        last_round = len(self._run.rounds) - 1
        if len(self._replies) == 1 and self._replies[0].is_too_large:
            return replace(self._too_large(unsent), passed_through=PassedThrough.because("reply_too_large"))
        if not answers:
            return self._error(last_round, unsent, has_begun=has_begun)
        if not has_begun and self._is_an_error_to_pass_on(answers[0], self._replies[last_round]):
            return self._error(last_round, unsent, has_begun=has_begun)
        has_sent_only_servers_bytes = not self._relay or self._relay.is_verbatim
        is_left_alone = self._planner.upstream.is_left_alone(answers[0])
        if is_left_alone and has_sent_only_servers_bytes and len(self._run.rounds) == 1:
            return self._first_reply("other_tool_called", unsent, has_begun=has_begun)
        conclusion = self._conclusion(answers)
        answer = conclusion.answer
        index = answer.rounds[-1].number - 1
        if len(answer.rounds) == 1 and not self._has_answered(index):
            return self._error(index, unsent, has_begun=has_begun)
        is_unchanged = not conclusion.changes and index == 0 and not answer.last_round.prefill
        if is_unchanged and has_sent_only_servers_bytes:
            status, fields, body = self._as_it_came(unsent, has_begun=has_begun)
        elif has_sent_only_servers_bytes and not self._can_be_followed(conclusion):
            return self._first_reply("kept_by_server", unsent, has_begun=has_begun)
        else:
            status, fields, body = self._written(conclusion, unsent)
        return Response(status, fields, body, self._delivery(conclusion))

    def _conclusion(self, answers: list[Answer]) -> Conclusion:
        is_left_alone = self._planner.upstream.is_left_alone
        if is_left_alone(answers[0]):
            return left_alone(answers[0], self._sent)
        # A later attempt may call such a tool in the server's field. The same call in its text mends nothing.
        usable = [answer for answer in answers if answer.reply.tool_calls or not is_left_alone(answer)]
        return conclude(usable, self._sent, cap_is_meant=cap_is_meant(self._planner.request))

    def _can_be_followed(self, conclusion: Conclusion) -> bool:
        """Tells whether the client's next turn could follow the repaired reply."""
        if not self._writer.is_kept_by_server(self._replies[0].first):
            return True
        return self._writer.can_be_followed(conclusion.outgoing, self._server_replies(conclusion.answer))

    def _first_reply(self, reason: PassReason, unsent: bytes, *, has_begun: bool) -> Response:
        """Returns the first reply as it came, whatever was wrong with it, and says why."""
        first = self._run.rounds[0]
        tried = repairs_by_rounds(self._run.rounds)
        delivery = Delivery(
            repairs=tried,
            failed=bool(tried),
            text=first.text,
            calls=first.tool_calls,
            finish_reason=first.signals.finish_reason,
        )
        status, fields, body = self._as_it_came(unsent, has_begun=has_begun)
        return Response(status, fields, body, delivery, passed_through=PassedThrough.because(reason))

    def _is_an_error_to_pass_on(self, first: Answer, last: UpstreamReply) -> bool:
        """Tells whether the client gets the server's refusal of the last round in place of the first answer.

        A cut reply stands as it is. After a faulty call, "try later" serves the client better than that call.
        """
        is_refusal = last.status is not None and not last.is_accepted and last.status not in _ABOUT_THE_REQUEST
        return is_refusal and first.fault in ("invalid", "server")

    def _has_answered(self, index: int) -> bool:
        """Tells whether the server accepted this round, and did not drop it before any of the reply came."""
        round_ = self._run.rounds[index]
        brought_nothing = round_.ending.cause == "dropped" and not round_.chunks
        return self._replies[index].is_accepted and not brought_nothing

    def _as_it_came(self, unsent: bytes, *, has_begun: bool) -> _HttpReply:
        """Returns the first reply as the server sent it."""
        reply = self._replies[0]
        round_ = self._run.rounds[0]
        if not has_begun and (round_.signals.failure or not reply.is_stream):
            fields = _with_type_of(reply, self._replies)
            return _with_length(reply.status or 200, fields, bytes(reply.body))
        chunks = [unsent, self._waiting_events(reply)]
        has_said_why = round_.signals.finish_reason or any(event.is_error for event in reply.events)
        if round_.signals.failure and not has_said_why:
            chunks.append(self._writer.error(self._failure_body(0)))
        if round_.signals.done:
            chunks.append(self._writer.end_mark())
        return _HttpReply(200, stream_fields(self._replies, self._writer), b"".join(chunks))

    def _waiting_events(self, reply: UpstreamReply) -> bytes:
        """Returns the bytes of the server's events, and of parts of them, that the client has not had yet."""
        chunks = [self._writer.withheld()]
        chunks += [self._writer.relayed(event.body, is_final=True) for event in reply.events]
        return b"".join(chunks)

    def _written(self, conclusion: Conclusion, unsent: bytes) -> _HttpReply:
        """Returns the reply that the proxy writes itself, whole or as the rest of a stream."""
        answer = conclusion.answer
        outgoing = replace(conclusion.outgoing, call_fields=self._planner.upstream.known.profile.earlier_call)
        outgoing = self._with_closed_thought(outgoing, answer)
        replies = self._server_replies(answer)
        if not self._relay:
            body = json.dumps(self._writer.whole(outgoing, replies)).encode()
            fields = _typed(_latest_fields(self._replies), b"application/json")
            return _with_length(200, fields, body)
        outgoing = self._not_yet_sent(outgoing, self._relay)
        # What the writer kept back belongs to the first attempt, and is dropped if a retry has replaced that.
        withheld = self._writer.withheld() if answer.last_round.attempt == 1 else b""
        if answer.last_round.signals.failure and outgoing.ending == "as_sent":
            failure = self._failure_body(answer.rounds[-1].number - 1)
            rest = self._writer.text(outgoing.text, outgoing.reasoning) + self._writer.error(failure)
        else:
            rest = self._writer.rest(outgoing, replies)
        body = unsent + withheld + rest + self._writer.end_mark()
        return _HttpReply(200, stream_fields(self._replies, self._writer), body)

    def _with_closed_thought(self, outgoing: Outgoing, answer: Answer) -> Outgoing:
        """Makes a thought that the budget closed the proxy's to write, since none of the answer's responses holds it.

        A stream that has begun keeps as much of the thought as it has shown.
        """
        thought = prefilled_thought(answer.rounds[0].round)
        if not thought:
            return outgoing
        server_reasoning = outgoing.server_reasoning.removeprefix(thought)
        has_begun = self._relay is not None and self._relay.has_news
        reasoning = outgoing.reasoning if has_begun else thought + outgoing.reasoning
        return replace(outgoing, reasoning=reasoning, server_reasoning=server_reasoning)

    def _not_yet_sent(self, outgoing: Outgoing, relay: Relay) -> Outgoing:
        """Returns the reply without what the stream has already sent.

        Reasoning that differs from what an earlier attempt has sent is left out, since it cannot replace that.
        """
        sent_reasoning = "".join(relay.server_reasoning)
        goes_on = outgoing.server_reasoning.startswith(sent_reasoning)
        return replace(
            outgoing,
            text=outgoing.text[len(self._sent) :],
            reasoning="" if relay.sent_reasoning else outgoing.reasoning,
            server_reasoning=outgoing.server_reasoning[len(sent_reasoning) :] if goes_on else "",
        )

    def _server_replies(self, answer: Answer) -> list[ServerReply]:
        """Returns each accepted round's response, with where its text stands in the answer."""
        # For each round's number, `shifts` has what to add to a place in its text to get the place in the answer.
        trimmed_at_start = answer.diagnosis.parts.start
        shifts: dict[int, int] = {}
        for placed in answer.rounds:
            # The last round counts even if it added nothing, because it holds the ending.
            if placed.round.kept_text or placed.round.tool_calls or placed is answer.rounds[-1]:
                trimmed_at_seam = placed.round.kept[0]
                shifts[placed.number] = placed.start - trimmed_at_seam - trimmed_at_start
        rounds = list(self._run.rounds)
        if self._driver.confirmation:
            rounds.append(self._driver.confirmation)
        accepted: list[ServerReply] = []
        for number, (round_, reply) in enumerate(zip(rounds, self._replies, strict=True), 1):
            if reply.is_accepted:
                bodies = [event.body for event in reply.events]
                accepted.append(ServerReply(bodies, round_.usage, shifts.get(number)))
        return accepted

    def _error(self, index: int, unsent: bytes, *, has_begun: bool) -> Response:
        """Returns the server's own error with its status and headers, or a 502 where it gave none."""
        reply = self._replies[index]
        tried = repairs_by_rounds(self._run.rounds)
        delivery = Delivery(repairs=tried, failed=bool(tried), text=self._sent)
        if has_begun:
            return Response(200, [], unsent + self._writer.error(self._failure_body(index)), delivery)
        signals = self._run.rounds[index].signals
        # A body that came whole is the server's own word, even with no message in it.
        came_whole = signals.done if reply.is_stream else bool(reply.events)
        is_servers_word = not reply.is_accepted or signals.failure or came_whole
        if reply.status and is_servers_word:
            error = _with_length(reply.status, reply.fields, bytes(reply.body))
        else:
            body = json.dumps(self._failure_body(index)).encode()
            error = _with_length(502, _typed([], b"application/json"), body)
        return Response(error.status, error.fields, error.body, delivery)

    def _failure_body(self, index: int) -> Json:
        """Returns the server's own error in a round, or else one that gives the run's verdict."""
        for event in self._replies[index].events:
            if event.is_error:
                return event.body
        message = say("proxy.not_repaired", verdict=self._run.verdict)
        return self._writer.error_body(message, self._run.outcome)

    def _too_large(self, unsent: bytes) -> Response:
        """Returns a reply that is past the size limit. It goes on as it comes, from where the proxy had got to."""
        reply = self._replies[0]
        round_ = self._run.rounds[0]
        delivery = Delivery(text=round_.text)
        if not self._relay or not reply.is_stream:
            return Response(reply.status or 200, reply.fields, bytes(reply.body), delivery, goes_on=True)
        chunks = [unsent]
        if not self._relay.is_verbatim:
            # The words that the relay still holds go first, up to those that the waiting events carry themselves.
            words = self._driver.answers[0].diagnosis.parts.words
            waiting_chars = sum(event.text_chars for event in reply.events)
            held_words = words[len(self._sent) : len(words) - waiting_chars]
            chunks.append(self._writer.text(held_words, ""))
        body = b"".join(chunks) + self._waiting_events(reply) + reply.body[reply.read_bytes :]
        return Response(200, reply.fields, body, delivery, goes_on=True)

    def _delivery(self, conclusion: Conclusion) -> Delivery:
        """Returns the record of what the client got."""
        outgoing = conclusion.outgoing
        signals = conclusion.answer.last_round.signals
        as_sent = None if signals.finish_reason == NO_REASON else signals.finish_reason
        tried = repairs_by_rounds(self._run.rounds)
        return Delivery(
            repairs=tried + conclusion.changes,
            failed=conclusion.failed,
            text=outgoing.text,
            calls=list(outgoing.calls),
            finish_reason=self._writer.reason(outgoing, as_sent),
            confirmation=self._driver.confirmation,
            confirmed=self._driver.confirmed,
        )


def _latest_fields(replies: list[UpstreamReply]) -> Fields:
    """Returns the latest accepted round's header fields, which tell what is left of a rate limit."""
    for reply in reversed(replies):
        if reply.is_accepted:
            return reply.fields
    return []


def _with_type_of(reply: UpstreamReply, replies: list[UpstreamReply]) -> Fields:
    """Returns the latest header fields, with the content type of `reply`."""
    own_type = [(name, value) for name, value in reply.fields if name.lower() == b"content-type"]
    return [*end_to_end(_latest_fields(replies), b"content-type"), *own_type]


def _typed(fields: Fields, content_type: bytes) -> Fields:
    """Returns the header fields with this content type in place of their own."""
    return [*end_to_end(fields, b"content-type"), (b"content-type", content_type)]


def _with_length(status: int, fields: Fields, body: bytes) -> _HttpReply:
    length_field = (b"content-length", b"%d" % len(body))
    return _HttpReply(status, [*fields, length_field], body)
