"""This module tells whether a server stores a reply. It would store it as the model wrote it, without any repair."""

from workbench.backends.apis.responses.items import input_of, kind_of
from workbench.types.schemas import Json


def is_stored(request: Json, response: Json) -> bool:
    """Tells whether the server says that it stores the reply, or the client counts on it."""
    if _is_ruled_out(request, response):
        return False
    has_references = any(kind_of(item) == "item_reference" for item in input_of(request))
    if response.get("store") is True or request.get("previous_response_id") or has_references:
        return True
    return request.get("store") is True and may_be_stored(request, response)


def may_be_stored(request: Json, response: Json) -> bool:
    """Tells whether the server shows that it can store replies, and nobody has ruled that out for this one.

    vLLM names `previous_response_id` in each response, and does not say whether it was started with a store.
    """
    can_store = "store" in response or "previous_response_id" in response
    return can_store and not _is_ruled_out(request, response)


def _is_ruled_out(request: Json, response: Json) -> bool:
    return request.get("store") is False or response.get("store") is False
