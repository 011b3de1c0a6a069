"""This module reduces a run to fingerprints, which are all that is needed to find the runs before and after it."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

from workbench.conversations import links
from workbench.conversations.transcript import Transcript, Turn, is_own, key_of

RECENT_TURNS = 4
_UNIQUE_ID_CHARS = 9
"""A shorter id of a call, such as `call_0`, may only number the calls."""


class Trail(NamedTuple):
    """Each `int` that is not a count is a key from `key_of`, or 0 where the run has no such thing."""

    run: int
    created: float
    is_own: bool
    is_alone: bool
    """It is an experiment, a replay or a suite's case, which continues nothing and which nothing continues."""
    is_usable: bool
    model: int
    system: int
    name: int
    trace: int
    parent: int
    response: int
    previous_response: int
    length: int
    """How many turns the request has."""
    asked: int
    """All those turns."""
    recent: Sequence[int]
    """Each of the last few, the latest first."""
    reply: int
    reply_ids: int
    echo: int
    """The assistant's last turn in the request, which is the reply of the step before."""
    echo_ids: int
    echo_at: int
    """How many turns stand before the echo."""
    follows: int
    """All the turns before the echo, which the step before asked."""
    before_echo: Sequence[int]
    """Each of the last few of those, the latest first."""
    has_results: bool
    prefixes: Sequence[int]
    """The first turn, the first two, and so on, short of all."""

    @classmethod
    def of(cls, transcript: Transcript) -> Self:
        run = transcript.run
        turns = transcript.turns
        keys = [turn.key for turn in turns]
        previous_response = links.previous_response_id(run)
        # The turns of a request whose start is on the server must not pass for the start of another.
        chain = [] if previous_response else list(accumulate(keys, key_of))
        replies_at = [at for at, turn in enumerate(turns) if turn.role == "assistant"]
        echo_at = replies_at[-1] if replies_at else 0
        reply = transcript.reply
        return cls(
            run=key_of(run.id),
            created=run.created.timestamp(),
            is_own=is_own(run),
            is_alone=run.experiment or run.source == "replay" or run.links.alone,
            is_usable=run.usable,
            model=key_of(run.model.name),
            system=key_of(*(message.text for message in transcript.messages if message.role == "system")),
            name=_key_if(run.links.conversation),
            trace=_key_if(links.server_conversation(run) or run.links.trace),
            parent=_key_if(run.parent),
            response=_key_if(links.response_id(run)),
            previous_response=_key_if(previous_response),
            length=len(turns),
            asked=chain[-1] if chain else 0,
            recent=keys[::-1][:RECENT_TURNS],
            reply=reply.key if reply.calls or reply.text.strip() else 0,
            reply_ids=_ids(reply),
            echo=keys[echo_at] if replies_at else 0,
            echo_ids=_ids(turns[echo_at]) if replies_at else 0,
            echo_at=echo_at,
            follows=chain[echo_at - 1] if chain and echo_at else 0,
            before_echo=keys[:echo_at][::-1][:RECENT_TURNS],
            has_results=any(turn.role == "tool" for turn in turns),
            prefixes=chain[:-1],
        )

    def echoes(self, earlier: Self) -> bool:
        """Says whether the request sends back the earlier run's reply as it was."""
        return bool(self.echo) and earlier.reply == self.echo

    def as_opening(self) -> Self:
        """Returns the trail of a run whose messages continue no step, though later steps may continue it."""
        return self._replace(echo=0, echo_ids=0, follows=0, prefixes=[])

    def offers(self) -> set[int]:
        """Returns the keys under which a later step looks for this one. They mirror those of `wants`."""
        own_names = _key_if_all("run", self.run), _key_if_all("response", self.response)
        return self._keys(self.asked, self.reply, self.reply_ids, own_names)

    def wants(self) -> set[int]:
        """Returns the keys under which to look for the step before. `prefixes` lead to steps further back."""
        named = _key_if_all("run", self.parent), _key_if_all("response", self.previous_response)
        return self._keys(self.follows, self.echo, self.echo_ids, named)

    def _keys(self, asked: int, reply: int, ids: int, names: tuple[int, int]) -> set[int]:
        """The narrow keys find a step among very many that asked or answered alike."""
        keys = {
            asked,
            reply,
            _key_if_all("exchange", asked, reply),
            _key_if_all("calls", reply, ids),
            _key_if_all("label", asked, self.name or self.trace),
            *names,
        }
        return keys - {0}


def _key_if(text: str | None) -> int:
    return key_of(text) if text else 0


def _key_if_all(kind: str, *keys: int) -> int:
    return key_of(kind, *keys) if all(keys) else 0


def _ids(turn: Turn) -> int:
    """Returns a key for the ids of a turn's calls, if they can tell it from another turn with the same calls."""
    ids = [call.id for call in turn.calls if len(call.id) >= _UNIQUE_ID_CHARS and call.id != call.name]
    return key_of(*ids) if ids else 0
