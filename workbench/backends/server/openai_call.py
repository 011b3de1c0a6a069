"""This module sends a round through the `openai` client.

That package is slow to load, so lookups, which the proxy's recorder also makes, go without it.
"""

from contextlib import suppress

import httpx2
import openai

from workbench.backends.server.http import HttpCall


class _BodyTaken(openai.OpenAIError):
    """Keeps the client from reading an error's body itself, which it would do without a limit."""


class OpenAiCall(HttpCall):
    """A POST of `body`."""

    def _send(self) -> None:
        transport = self._client()
        transport.event_hooks["response"].append(self._take_refusal)
        client = openai.OpenAI(
            api_key="unused", base_url=self._url, max_retries=0, timeout=transport.timeout, http_client=transport
        )
        with client, suppress(_BodyTaken):
            try:
                response = client.post(self._url, cast_to=httpx2.Response, content=self._content(), stream=True)
            except openai.APIConnectionError as error:
                # The client's own error says only "Connection error".
                raise error.__cause__ or error from None
            self._pass_on(response)

    def _take_refusal(self, response: httpx2.Response) -> None:
        """Passes on a response whose status is no success, before the `openai` client can read it and raise."""
        if not response.is_success:
            self._pass_on(response)
            raise _BodyTaken
