"""This module lets a client's next turn follow a repaired reply, on a server that keeps the conversation.

The server has stored the reply as the model wrote it. So where a request points to a repaired reply, or to one of its
items, the proxy writes out what the client was given. Nothing of this is stored on disk.
"""

import json
from collections import OrderedDict
from threading import Lock
from typing import Any

from workbench.backends.apis.responses.items import input_of, kind_of
from workbench.backends.apis.values import string, tables, with_value
from workbench.types.schemas import Json

MAX_KEPT_CHARS = 64 * 2**20
"""Past this size, the replies that have gone unused for longest are forgotten."""


class RepairedReplies:
    """This holds repaired replies and their items, by their ids. Any thread may use it."""

    def __init__(self, most_chars: int = MAX_KEPT_CHARS) -> None:
        self._room = most_chars
        self._kept: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._lock = Lock()

    def keep(self, request: Json, response: Json) -> None:
        """Remembers what the client was given, unless the request or the response says that nothing is stored."""
        if request.get("store") is False or response.get("store") is False:
            return
        output = tables(response.get("output"))
        exchange = {"before": request.get("previous_response_id"), "items": input_of(request) + output}
        self._put("response", response.get("id"), exchange)
        for item in output:
            self._put("item", item.get("id"), item)

    def written_out(self, request: Json) -> Json:
        """Returns the request with each pointer to a repaired reply replaced by what it stands for."""
        exchange = self._get("response", request.get("previous_response_id"))
        items = input_of(request)
        resolved = [self._resolved(item) for item in items]
        if exchange:
            request = with_value(request, "previous_response_id", exchange["before"])
            return request | {"input": exchange["items"] + resolved}
        return request if resolved == items else request | {"input": resolved}

    def _resolved(self, item: Json) -> Json:
        if kind_of(item) != "item_reference":
            return item
        return self._get("item", item.get("id")) or item

    def _put(self, kind: str, id: Any, value: Json) -> None:
        key = (kind, string(id))
        text = json.dumps(value)
        with self._lock:
            self._room += len(self._kept.pop(key, "")) - len(text)
            self._kept[key] = text
            while self._room < 0:
                _, forgotten = self._kept.popitem(last=False)
                self._room += len(forgotten)

    def _get(self, kind: str, id: Any) -> Json:
        key = (kind, string(id))
        with self._lock:
            if not id or key not in self._kept:
                return {}
            self._kept.move_to_end(key)
            text = self._kept[key]
        value: Json = json.loads(text)
        return value


REPAIRED = RepairedReplies()
