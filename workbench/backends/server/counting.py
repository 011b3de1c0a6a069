"""This module gets exact counts and rendered prompts from a server's own tokenizer."""

from functools import lru_cache
from typing import Any

from workbench.backends.apis.values import string, table
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import fetch
from workbench.types.profile import Tokenizer
from workbench.types.schemas import Json

_SECONDS = 0.8
"""Stop cannot interrupt a count, so a count gets only this long, and more for a long text."""
_CHARS_A_SECOND = 200_000
"""This many characters in a request earn the server one second more."""
_PROMPT_FIELDS = (
    "messages",
    "tools",
    "tool_choice",
    "chat_template",
    "chat_template_kwargs",
    "continue_final_message",
    "add_generation_prompt",
)


class NoCount(Exception):
    """The server did not count, so the caller has to estimate."""


class ServerCounter:
    """A ServerCounter counts with the server's tokenizer, and raises NoCount where that gives no count."""

    def __init__(self, model: str, endpoint: Endpoint, tokenizer: Tokenizer) -> None:
        self.silent = False
        """Once this is true, the counter asks the server nothing more.

        `_post` sets it when the server fails to answer. The backend in `backend.py` sets it when the user presses Stop
        during a round, and probes the server again before the next run if it is set.
        """
        self._model = model
        self._endpoint = endpoint
        self._tokenizer = tokenizer
        self.count = lru_cache(maxsize=256)(self._count)

    def render(self, request: Json) -> tuple[str | None, int]:
        """Returns the prompt, where the server shows it, and its number of tokens."""
        tokenizer = self._tokenizer
        fields = {name: request[name] for name in _PROMPT_FIELDS if name in request}
        if tokenizer.template_path:
            rendered = self._post(tokenizer.template_path, fields)
            prompt = string(rendered.get("prompt"))
            if not prompt:
                raise NoCount
            ids = self._ids({tokenizer.text_field: prompt, "add_special": True})
            return prompt, len(ids)
        ids = self._ids(fields)
        detokenized = self._post(tokenizer.detokenize_path, {"tokens": ids, "skip_special_tokens": False})
        prompt = string(detokenized.get("prompt") or detokenized.get("text"))
        return prompt or None, len(ids)

    def _count(self, text: str) -> int:
        if not text:
            return 0
        ids = self._ids({self._tokenizer.text_field: text, **self._tokenizer.plain})
        return len(ids)

    def _ids(self, body: Json) -> list[Any]:
        ids = self._post(self._tokenizer.path, body).get("tokens")
        if not isinstance(ids, list):
            raise NoCount
        return ids

    def _post(self, path: str, body: Json) -> Json:
        if self.silent:
            return {}
        seconds = _SECONDS + len(str(body)) / _CHARS_A_SECOND
        answer = fetch(self._endpoint, path, {"model": self._model, **body}, seconds=seconds)
        self.silent = answer.status is None
        return table(answer.json())
