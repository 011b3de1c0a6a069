"""One cut exchange, and the pieces from which tests write it in other forms."""

import json
import time
from threading import Event

from workbench.capture.rerun.causes import Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.storage.store import Store

KEY = "sk-test-4f9a8b7c6d5e4f3a2b1c"
URL = "http://127.0.0.1:9/v1/chat/completions"
TEXT = 'It\'s "100%" ready: 你好 ^ C:\\new\nand then the'
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}]
REQUEST = {
    "model": "small",
    "messages": [
        {"role": "system", "content": 'Be "brief" & use 100% of C:\\new ^^'},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
        {"role": "user", "content": "What's next?\n你好 $HOME `id`"},
    ],
    "tools": TOOLS,
    "max_tokens": 16,
    "mirostat_tau": 4.5,
}
USAGE = {"prompt_tokens": 90, "completion_tokens": 16}


def response(text=TEXT, finish="length", usage=USAGE, name="chatcmpl-1"):
    choice = {"finish_reason": finish, "index": 0, "message": {"role": "assistant", "content": text}}
    return {"id": name, "object": "chat.completion", "model": "small", "choices": [choice], "usage": usage}


def chunks(text=TEXT, finish="length", name="chatcmpl-1"):
    deltas = [{"role": "assistant"}, *({"content": text[at : at + 7]} for at in range(0, len(text), 7))]
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    bodies = [{"choices": one} for one in [*choices, [{"index": 0, "delta": {}, "finish_reason": finish}]]]
    return [{"id": name, "model": "small"} | body for body in [*bodies, {"choices": [], "usage": USAGE}]]


def sse(bodies):
    return "".join(f"data: {json.dumps(body, ensure_ascii=False)}\n\n" for body in bodies) + "data: [DONE]\n\n"


def pair(request=REQUEST, reply=None, **more):
    return json.dumps({"request": request, "response": reply or response(), **more}, ensure_ascii=False)


def stored(count, seconds=60):
    """Waits until another process has stored this many runs. The latest comes first."""
    deadline = time.monotonic() + seconds
    while len(found := Store().summaries(limit=count + 1)) < count and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(found) == count
    return [Store().get(summary.id) for summary in found]


def searched(run, samples=1, **options):
    """A search for the run's cause, at its end."""
    search = Search(Repeats(Sending.of(run, options), samples))
    list(search.events(Event()))
    return search
