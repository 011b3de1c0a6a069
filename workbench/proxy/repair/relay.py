"""The relay passes a streaming reply on while the loop runs.

The server's events go out as they came, for as long as nothing has to be taken out of them. After that, the proxy
writes the text itself. Only the first attempt streams: a later one is held until it is known to be the better one.
"""

from workbench.backends.apis.repairing import ReplyWriter
from workbench.diagnosis.reasoning_share import prefilled_thought
from workbench.engine.events import Cleared, Event, RoundStarted, Written
from workbench.parsing.sieve import Sieve
from workbench.proxy.repair.planners import ClientPlanner
from workbench.proxy.repair.upstream_reply import UpstreamReply
from workbench.types.record import Run
from workbench.types.rounds import Round


class Relay:
    """A relay follows the loop's events, and works out which bytes a streaming client can safely be sent."""

    def __init__(self, run: Run, planner: ClientPlanner, writer: ReplyWriter) -> None:
        self.is_verbatim = False
        """All that has gone out is the first reply's own events."""
        self.has_news = False
        """Some text or reasoning has been written, so the response is worth starting."""
        self.sent_reasoning = False
        self.server_reasoning: list[str] = []
        """What has gone out of the reasoning that the server sent apart."""
        self._run = run
        self._planner = planner
        self._writer = writer
        self._sieve: Sieve | None = None
        self._is_following = False
        self._followed: list[int] = []
        """These are the indexes of the rounds whose events may go out."""
        self._free_words = ""
        """The sieve has let this text through, and it has not gone out yet."""
        self._free_reasoning = ""

    def take(self, event: Event) -> None:
        """Follows one event of the loop."""
        if isinstance(event, RoundStarted):
            self._start(event.round)
        elif isinstance(event, Cleared):
            self._is_following = False
        elif isinstance(event, Written) and event.channel == "text" and self._is_following:
            self._sift(event.text)

    def ready(self) -> bytes:
        """Returns the bytes that can go out, of all that has come since the last call."""
        if not self._is_following:
            return b""
        replies = self._planner.upstream.replies
        followed = [replies[index] for index in self._followed if index < len(replies)]
        chunks = [self._pass_on(reply) for reply in followed if reply.is_accepted]
        if not self.is_verbatim and (self._free_words or self._free_reasoning):
            chunks.append(self._writer.text(self._free_words, self._free_reasoning))
            self.sent_reasoning = self.sent_reasoning or bool(self._free_reasoning)
            self._free_reasoning = ""
            self.has_news = True
            self._mark_as_sent(len(self._free_words))
        return b"".join(chunks)

    def _start(self, round_: Round) -> None:
        """Decides whether a new round is streamed. A continuation is treated like the round before it."""
        if round_.kind == "continue":
            return
        is_first_attempt = round_.kind in ("first", "answer") and round_.attempt == 1
        self._is_following = is_first_attempt and not self._planner.sent
        if self._is_following:
            self._sieve = None
            self._free_words = ""
            has_shown_reasoning = self.sent_reasoning or bool(self.server_reasoning)
            self._free_reasoning = "" if has_shown_reasoning else prefilled_thought(round_)
            self._followed = [len(self._run.rounds) - 1]
            self.is_verbatim = self._followed == [0] and not round_.prefill

    def _sift(self, text: str) -> None:
        """Puts new text through the sieve, which holds back what may turn out to be a call or markup."""
        rounds = self._run.rounds
        if self._sieve is None:
            rules = self._planner.reader().rules_for(self._run)
            is_set_apart = bool(self.server_reasoning) or self._has_reasoning_waiting()
            self._sieve = Sieve(rules, in_reasoning=rules.taught.opens_reasoning and not is_set_apart)
        if self._followed[-1] != len(rounds) - 1:
            self._followed.append(len(rounds) - 1)
            self._stop_being_verbatim()
        sifted = self._sieve.feed(text)
        self._free_words += sifted.words
        self._free_reasoning += sifted.reasoning
        if self._sieve.opening_chars:
            self._stop_being_verbatim()

    def _stop_being_verbatim(self) -> None:
        """From here on the proxy writes the text. A reply that the server keeps is held, as it may have to stay so."""
        if self.is_verbatim and self._writer.is_kept_by_server(self._planner.upstream.replies[0].first):
            self._is_following = False
        else:
            self.is_verbatim = False

    def _has_reasoning_waiting(self) -> bool:
        replies = self._planner.upstream.replies
        if not replies:
            return False
        return any(event.reasoning for event in replies[-1].events)

    def _pass_on(self, reply: UpstreamReply) -> bytes:
        """Removes a reply's events from its queue, up to the first that must wait, and returns their bytes.

        While the stream is verbatim, an event also waits until the sieve has let all of its text through.
        """
        chunks: list[bytes] = []
        free_chars = len(self._free_words)
        while reply.events:
            event = reply.events[0]
            if event.must_wait or self._writer.must_wait(event.body):
                break
            if self.is_verbatim and event.text_chars > free_chars:
                break
            reply.events.popleft()
            if self.is_verbatim:
                chunks.append(self._writer.relayed(event.body))
                free_chars -= event.text_chars
            else:
                chunks.append(self._writer.beside_text(event.body))
            if event.reasoning:
                self.server_reasoning.append(event.reasoning)
                self.has_news = True
        self._mark_as_sent(len(self._free_words) - free_chars)
        return b"".join(chunks)

    def _mark_as_sent(self, chars: int) -> None:
        """Moves this many characters from the words that are free to go to those that the client has."""
        if chars:
            self._planner.sent.append(self._free_words[:chars])
            self._free_words = self._free_words[chars:]
            self.has_news = True
