"""This module refuses a prompt that is too long, with the error on which agents shorten their history."""

from starlette.responses import JSONResponse, Response

from workbench.backends.apis.events import EVENT_STREAM, named_event
from workbench.backends.apis.registry import APIS, REPAIRABLE
from workbench.messages import say
from workbench.proxy.client import Client
from workbench.proxy.overflow import Overflow
from workbench.types.record import Api
from workbench.types.schemas import Json

_SIZES = (
    "{tokens} tokens > {window} maximum. "
    "The input exceeds the context window (context_length_exceeded): "
    "this model's maximum context length is {window} tokens."
)
"""Programs match these words, in English: Claude Code the first part, LangChain and LiteLLM the rest."""


def refusal(overflow: Overflow, api: Api, client: Client, reply_id: str) -> Response:
    cut = overflow.cut
    sizes = _SIZES.format(tokens=cut.tokens, window=cut.window)
    error = REPAIRABLE[api](overflow.request).context_error(f"{sizes} {say('window.refused')}")
    # Codex knows this error only as the end of a stream. It asks for nothing but a stream, which the SDKs do not.
    takes_only_a_stream = client.request.headers.get("accept", "").encode() == EVENT_STREAM
    if api == "responses" and takes_only_a_stream and APIS[api].is_streamed(overflow.request):
        return _failed_stream(overflow.request, error.body, reply_id)
    return JSONResponse(error.body, error.status)


def _failed_stream(request: Json, error_body: Json, reply_id: str) -> Response:
    begun: Json = {"id": f"resp_{reply_id}", "object": "response", "model": request.get("model"), "output": []}
    events = [
        {"type": "response.created", "response": begun | {"status": "in_progress"}},
        {"type": "error", **error_body},
        {"type": "response.failed", "response": begun | {"status": "failed", **error_body}},
    ]
    stream = b"".join(named_event(event | {"sequence_number": number}) for number, event in enumerate(events))
    return Response(stream, media_type=EVENT_STREAM.decode())
