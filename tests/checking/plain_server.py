"""A server whose tokens are words, and which has one switch for each fault of its plain replies."""

import json
import re
from dataclasses import dataclass
from threading import Event

from tests.support.servers import DONE, Response, chunk, event
from workbench.checking.runner import Plan, check_server
from workbench.types.preset import BackendSettings

PLAIN = ("answers", "cap", "stop", "schema")
STORY = "Once upon a time " + "the keeper climbed stair after stair and " * 60 + "slept."
THOUGHT = "Okay so somebody wants something from me here, which needs careful planning first."


@dataclass
class PlainServer:
    cap_names: tuple = ("max_tokens", "max_completion_tokens")
    refuses: tuple = ()
    clamp: int | None = None
    default_cap: int | None = None
    cut_reason: str = "length"
    whole_cut_reason: str = "length"
    stops: str = "obeyed"
    schema: str = "enforced"
    hello: str = "Hello there, my friend."
    streamed_hello: str = ""
    thinks: str = ""
    """Where the reasoning goes: `field` or `text`."""
    stops_reasoning: bool = False
    counts: bool = True
    streams: bool = True
    stream_has_reason: bool = True
    piece_chars: int = 100

    def __call__(self, request):
        for name in self.refuses:
            if name in request:
                return Response([{"error": {"message": f"Unsupported parameter: '{name}'", "param": name}}], 400)
        tokens, reason = self._tokens(request)
        usage = {"prompt_tokens": 20, "completion_tokens": len(tokens)} if self.counts else None
        if not (request["stream"] and self.streams):
            message = {"role": "assistant", "content": "", "reasoning_content": ""}
            for channel, text in tokens:
                message[channel] += text
            return Response([{"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}])
        size = self.piece_chars
        parts = [chunk({channel: text[at : at + size]}) for channel, text in tokens for at in range(0, len(text), size)]
        if not self.stream_has_reason:
            return Response(parts)
        return Response([*parts, chunk(finish=reason), event({"choices": [], "usage": usage}), DONE])

    def _tokens(self, request):
        thought = THOUGHT if self.thinks else ""
        answer = self._answer(request)
        for stop in request.get("stop", []):
            if self.stops_reasoning and stop in thought:
                thought = thought.partition(stop)[0]
                answer = ""
            elif self.stops != "ignored" and stop in answer:
                answer = answer.partition(stop)[0] + stop * (self.stops == "left in")
        if self.thinks == "text":
            answer = f"<think>{thought}</think>\n{answer}"
            thought = ""
        channels = {"reasoning_content": thought, "content": answer}
        tokens = [(channel, word) for channel, text in channels.items() for word in re.findall(r"\s*\S+", text)]
        asked = next((request[name] for name in self.cap_names if name in request), self.default_cap)
        cap = min(filter(None, [asked, self.clamp, len(tokens)]), default=0)
        if cap == len(tokens):
            return tokens, "stop"
        return tokens[:cap], self.cut_reason if request["stream"] else self.whole_cut_reason

    def _answer(self, request):
        if "response_format" in request and self.schema != "ignored":
            properties = request["response_format"]["json_schema"]["schema"]["properties"]
            value = {name: field["enum"][0] for name, field in properties.items()}
            return json.dumps(value if self.schema == "enforced" else {"greeting": "hello"})
        if "story" in request["messages"][-1]["content"]:
            return STORY
        return (request["stream"] and self.streamed_hello) or self.hello


def checked(url, only=PLAIN, *, key=None, stop=None, **settings):
    """Makes the checks, and returns their stored result."""
    plan = Plan.of(BackendSettings(base_url=url, model="m", **settings), only)
    *_, result = check_server(plan, key, stop or Event())
    return result


def by_name(result):
    return {check.name: check for check in result.checks}
