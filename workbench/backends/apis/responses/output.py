"""This module makes the parts of a repaired response from what the answer's rounds brought."""

from collections.abc import Sequence

from workbench.backends.apis.chat.usage import summed
from workbench.backends.apis.repairing import Outgoing, ServerReply
from workbench.backends.apis.responses.items import new_id, output_in, response_in
from workbench.backends.apis.values import count, table, tables
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

WRITTEN_BY_PROXY = ("message", "function_call")
"""The proxy writes items of these types itself. All others are the server's own."""


class AnswerItems:
    """These are the items that the server gave in the rounds that wrote the answer."""

    def __init__(self, replies: Sequence[ServerReply]) -> None:
        self._rounds = [reply for reply in replies if reply.text_shift is not None]
        self._outputs = [output_in(reply.bodies) for reply in self._rounds]
        self.last_response = response_in(self._rounds[-1].bodies) if self._rounds else {}
        self.all = [item for output in self._outputs for item in output]

    def servers_own(self) -> list[Json]:
        """Returns the reasoning items, and the records of tools that the server ran."""
        return [item for item in self.all if item.get("type") not in WRITTEN_BY_PROXY]

    def first_message(self) -> Json:
        return next((item for item in self.all if item.get("type") == "message"), {})

    def refusals(self) -> list[Json]:
        return [part for item in self.all for part in tables(item.get("content")) if part.get("type") == "refusal"]

    def annotations(self) -> list[Json]:
        """Returns the annotations of the text, each moved to where its words now stand."""
        moved: list[Json] = []
        for reply, output in zip(self._rounds, self._outputs, strict=True):
            shift = reply.text_shift or 0
            parts = (part for item in output for part in tables(item.get("content")))
            for part in parts:
                if part.get("type") == "output_text":
                    moved += [_moved(annotation, shift) for annotation in tables(part.get("annotations"))]
                    shift += len(str(part.get("text", "")))
        return moved

    def calls(self, outgoing: Outgoing) -> list[Json]:
        """Returns the calls to deliver. The server's own keep their ids and whatever it put beside them."""
        last_output = self._outputs[-1] if self._outputs and outgoing.are_servers_calls else []
        servers = [item for item in last_output if item.get("type") == "function_call"]
        # A call to a custom tool is among the server's own items, and goes out as that.
        other_ids = [item.get("call_id") for item in self.servers_own()]
        items: list[Json] = []
        for number, call in enumerate(call for call in outgoing.calls if call.id not in other_ids):
            beside = servers[number] if number < len(servers) else {}
            own = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            items.append({"id": new_id("fc")} | beside | own | {"status": "completed"})
        return items


def total_usage(replies: Sequence[ServerReply]) -> Json | None:
    """Returns the sum over all rounds, or None if no round had counts. A round without them is estimated."""
    reported = [table(response_in(reply.bodies).get("usage")) for reply in replies]
    total: Json = {}
    for reply, usage in zip(replies, reported, strict=True):
        total = summed(total, usage or _estimated(reply.estimate))
    return total if any(reported) else None


def _estimated(usage: Usage) -> Json:
    prompt = usage.prompt_tokens or 0
    completion = usage.completion_tokens or 0
    return {"input_tokens": prompt, "output_tokens": completion, "total_tokens": prompt + completion}


def _moved(annotation: Json, shift: int) -> Json:
    places = [name for name in ("start_index", "end_index") if count(annotation.get(name)) is not None]
    return annotation | {name: max(0, annotation[name] + shift) for name in places}
