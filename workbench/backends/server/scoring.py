"""This module asks a server for the odds of each next token: one request of one token for each step of a walk."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.values import string, table, tables, without
from workbench.backends.scoring import Candidate, NextTokens, Path, Stopped
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import fetch_url
from workbench.backends.server.known_server import KnownServer
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.prompt.turn import Turn
from workbench.types.errors import WorkbenchError
from workbench.types.preset import Decode
from workbench.types.schemas import Json, shortened

_LISTED_IN_A_CHAT = 20
"""No server with OpenAI's API is sure to list more."""
_LISTED_IN_A_COMPLETION = 1000
_LEAST_LOGPROB = -100
"""Servers write a huge negative number, or null, for a probability that they rounded to 0."""


class ServerOdds:
    """A server that completes a rendered prompt is asked that way, since no template or parser is then in the way."""

    def __init__(self, server: KnownServer, endpoint: Endpoint, turn: Turn, stop: Event) -> None:
        self._server = server
        self._endpoint = endpoint
        self._stop = stop
        self._profile = server.known.profile
        decode = Decode(max_tokens=1, temperature=1, thinking=turn.decode.thinking)
        self._turn = replace(turn, decode=decode, constraint=None, bias=None, probabilities=False)
        self._prompt = ""
        self._control_pieces: dict[int, bytes] = {}

    def next_tokens(self, path: Path, wanted: set[bytes]) -> NextTokens:
        listed = self._by_completion(path) if self._profile.completion_path else self._by_chat(path)
        rest = 1 - sum(math.exp(token.logprob) for token in listed)
        return NextTokens(listed, math.log(rest) if rest > 0 else -math.inf, rest_may_fit=True)

    def _by_completion(self, path: Path) -> list[Candidate]:
        tokenizer = self._profile.tokenizer
        assert tokenizer
        if not self._prompt:
            request = self._server.request(replace(self._turn, prefill="")) | {"stream": False}
            rendered = self._post(self._endpoint.url_of(tokenizer.template_path), without(request, "stream_options"))
            self._prompt = string(rendered.get("prompt")) + self._turn.prefill
        prompt = [self._prompt, *(token.id for token in path)]
        body = {"prompt": prompt, "n_predict": 1, "n_probs": _LISTED_IN_A_COMPLETION, "cache_prompt": True}
        # The token that it writes is not used. A part of a character would be withheld, and its odds with it.
        body |= {"temperature": 0, "logit_bias": [["a", 100]]}
        answer = self._post(self._endpoint.url_of(self._profile.completion_path), body)
        if answer.get("truncated"):
            raise WorkbenchError(say("why.server_cut_prompt", server=self._profile.title))
        return [self._spelt(token) for token in self._candidates(answer.get("completion_probabilities"))]

    def _spelt(self, token: Candidate) -> Candidate:
        """Returns the token with its text. The list leaves that out for a control token, such as a call's marker."""
        if token.piece:
            return token
        if token.id not in self._control_pieces:
            answer = self._post(self._endpoint.url_of("/detokenize"), {"tokens": [token.id]})
            self._control_pieces[token.id] = string(answer.get("content")).encode()
        return replace(token, piece=self._control_pieces[token.id])

    def _by_chat(self, path: Path) -> list[Candidate]:
        try:
            prefill = self._turn.prefill + b"".join(token.piece for token in path).decode()
        except UnicodeDecodeError:
            return []  # Half a character cannot be sent, so what follows it is only bounded.
        request = self._server.request(replace(self._turn, prefill=prefill))
        # A forced call or a response format would start afresh after the prefill.
        body = without(request, "stream_options", "tool_choice", "response_format", "n")
        body |= {"stream": False, "logprobs": True, "top_logprobs": _LISTED_IN_A_CHAT}
        answer = self._post(self._endpoint.url_for(CHAT, body), body)
        choice = next(iter(tables(answer.get("choices"))), {})
        return self._candidates(table(choice.get("logprobs")).get("content"))

    def _candidates(self, steps: Any) -> list[Candidate]:
        first_step = next(iter(tables(steps)), {})
        candidates = []
        for entry in tables(first_step.get("top_logprobs")):
            logprob = entry.get("logprob")
            token_id = entry.get("id")
            if isinstance(logprob, int | float) and logprob > _LEAST_LOGPROB:
                candidates.append(Candidate(_piece(entry), logprob, token_id if isinstance(token_id, int) else -1))
        if not candidates:
            raise WorkbenchError(say("why.no_probabilities_came", server=self._profile.title))
        return candidates

    def _post(self, url: str, fields: Json) -> Json:
        settings = self._server.settings
        body = {"model": settings.model} | fields
        answer = fetch_url(url, self._endpoint.headers(), body, seconds=settings.timeout, stop=self._stop)
        if self._stop.is_set():
            raise Stopped
        if answer.status == 200:
            return table(answer.json())
        cause = answer.fault or f"HTTP {answer.status}"
        with suppress(ValueError, RecursionError):
            message = failure_in(json.loads(answer.body)).message
            cause += ", " + shortened(Scrubber(self._endpoint.key).text(message))
        raise WorkbenchError(say("why.server_failed", server=self._profile.title, cause=cause))


def _piece(entry: Json) -> bytes:
    if isinstance(entry.get("bytes"), list) and entry["bytes"]:
        with suppress(TypeError, ValueError):
            return bytes(entry["bytes"])
    return string(entry.get("token")).encode(errors="replace")
