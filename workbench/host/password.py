"""This module owns the password of the page and the proxy: when one is needed, and how fast it may be guessed.

Answering a wrong guess late is not enough, because a guesser can send many at once and wait for none. So wrong guesses
use up an allowance, and while that is spent nothing more from their address is compared.
"""

import asyncio
import hmac
import ipaddress
import logging
import os
import secrets
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Literal, TypeVar

from starlette.datastructures import Headers
from starlette.types import Scope

from workbench.host.guard import is_loopback
from workbench.messages import say, shown
from workbench.types.errors import InputError, about

PASSWORD_VARIABLE = "WORKBENCH_PASSWORD"

Admission = Literal["admitted", "refused", "too_many"]
"""With `too_many`, the password was not looked at."""

_REFUSAL_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 5.0
_REMEMBERED = 1024
"""The most entries in each table of a gate."""

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


def password_for(host: str) -> str | None:
    """Gives the password if one is set. Raises InputError if none is, and `host` is not loopback."""
    password = os.environ.get(PASSWORD_VARIABLE, "").strip()
    if not password and not is_loopback(host):
        raise InputError(about("host", say("host.needs_password", host=host or "0.0.0.0", variable=PASSWORD_VARIABLE)))
    return password or None


@dataclass
class _Allowance:
    """An allowance lets through a burst of wrong guesses, and then a steady rate."""

    burst: int
    seconds_each: float
    refilled_at: float = 0.0
    """The time, by `monotonic`, at which the whole burst is available again. Each wrong guess moves it later."""

    def seconds_to_wait(self) -> float:
        seconds_until_full = self.refilled_at - monotonic()
        return seconds_until_full - (self.burst - 1) * self.seconds_each

    def spend(self) -> None:
        self.refilled_at = max(self.refilled_at, monotonic()) + self.seconds_each


class Gate:
    """A gate checks the passwords that reach one server. All calls come from that server's event loop."""

    def __init__(self, password: str) -> None:
        self._password = os.fsencode(password)
        self._by_address: OrderedDict[str, _Allowance] = OrderedDict()
        # One guesser may have many addresses, or make them up behind a tunnel that passes any header on.
        self._of_everyone = _Allowance(burst=100, seconds_each=0.05)
        # An application at work is not held up by a guesser who shares its address.
        self._proven_connections: OrderedDict[tuple[str, int], None] = OrderedDict()
        # An application that keeps sending one outdated password is not guessing. Only salted digests are kept.
        self._known_wrong: OrderedDict[tuple[str, bytes], None] = OrderedDict()
        self._salt = secrets.token_bytes(32)

    def is_password(self, given: bytes) -> bool:
        """Compares at once, so it is only for a request that `check` has admitted."""
        return hmac.compare_digest(given, self._password)

    async def check(self, scope: Scope, guesses: Sequence[bytes]) -> Admission:
        """Admits a request if one of its guesses is the password."""
        if not any(guesses):
            return "refused"
        connection = _connection(scope)
        address, _ = connection
        digest = hmac.digest(self._salt, repr(list(guesses)).encode(), "sha256")
        attempt = (address, digest)
        deadline = monotonic() + _LONGEST_WAIT_SECONDS
        # The loop waits until the allowance permits a comparison. A wrong guess ends it by becoming known as wrong.
        while attempt not in self._known_wrong:
            wait = self._seconds_to_wait(connection)
            if monotonic() + wait > deadline:
                return "too_many"
            if wait > 0:
                await asyncio.sleep(wait)
            elif any(map(self.is_password, guesses)):
                _remember(self._proven_connections, connection, None)
                return "admitted"
            else:
                _remember(self._known_wrong, attempt, None)
                self._count_wrong_guess(connection)
        await asyncio.sleep(_REFUSAL_SECONDS)
        return "refused"

    def _seconds_to_wait(self, connection: tuple[str, int]) -> float:
        if connection in self._proven_connections:
            return 0
        address, _ = connection
        return max(0, self._allowance(address).seconds_to_wait(), self._of_everyone.seconds_to_wait())

    def _allowance(self, address: str) -> _Allowance:
        return self._by_address.get(address) or _Allowance(burst=5, seconds_each=1.0)

    def _count_wrong_guess(self, connection: tuple[str, int]) -> None:
        address, _ = connection
        allowance = self._allowance(address)
        allowance.spend()
        _remember(self._by_address, address, allowance)
        self._of_everyone.spend()
        self._proven_connections.pop(connection, None)
        logging.getLogger("workbench").warning(shown(say("host.wrong_password", address=address)))


def _remember(table: OrderedDict[_Key, _Value], key: _Key, value: _Value) -> None:
    """Stores an entry, and drops the oldest when the table is full."""
    table[key] = value
    table.move_to_end(key)
    if len(table) > _REMEMBERED:
        table.popitem(last=False)


def _connection(scope: Scope) -> tuple[str, int]:
    """Gives the client's address and port. A tunnel on this machine puts that address last in X-Forwarded-For."""
    address, port = scope.get("client") or ("", 0)
    forwarded = Headers(scope=scope).getlist("x-forwarded-for")
    if forwarded and is_loopback(address):
        address = forwarded[-1].split(",")[-1].strip()
    try:
        # The address goes into the log, so it may hold no text of the client's, as the zone after a % could.
        return str(ipaddress.ip_address(address.partition("%")[0])), port
    except ValueError:
        return "?", port
