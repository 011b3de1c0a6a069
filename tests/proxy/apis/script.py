"""One reply, written down once and played in any API. Each other module of this folder speaks one API, and has:

    NAME                                        the API's name in workbench.backends.apis.registry
    PATH                                        its route, from the server's root
    request(messages, *, stream, tools, cap)    a request body, from chat messages and chat tools
    play(script, request)                       a servers.Response: one dict, or the bytes of each event as a part
    read(root, body)                            sends the body with the API's SDK, and gives a replies.Received

`tools` may be empty and `cap` None. `read` builds a stream with the SDK's own accumulator, and keeps its client for
the next call. The `reason` that it gives is "stop", "length" or "tool_calls".
"""

import importlib
from dataclasses import dataclass, field
from pathlib import Path

import pytest


@dataclass
class Script:
    pieces: list
    """The text, one piece for each event."""
    reasoning: str = ""
    """What the server sets apart, before the text."""
    calls: list = field(default_factory=list)
    """The calls that the server sets apart, after the text, as (name, arguments). The arguments are a dict."""
    ending: str | None = "stop"
    """It is "stop" or "length". With None, a stream is severed after its last piece."""
    usage: tuple = (11, 1)
    """The tokens of the prompt and of the reply."""

    @property
    def text(self):
        return "".join(self.pieces)


def every_api():
    """Parametrizes a test's `api` with each of the modules."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "script")
    modules = [importlib.import_module(f"tests.proxy.apis.{name}") for name in names]
    return pytest.mark.parametrize("api", modules, ids=names)
