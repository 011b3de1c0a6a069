"""A backend that plays a script, behind the real protocol. It needs no model and no socket.

    backend = ScriptedBackend(resumes_by="prefill", window=2048)  # other keywords are Capabilities' fields
    backend.reply("Hel", "lo", finish="length", usage=(12, 2))    # each text is one chunk
    backend.reply(thinking("Hm"), field_call("track", '{"code": "PX"}'), finish="tool_calls")
    backend.reply("Half", finish=None, broke="The connection failed.")  # other keywords are Signals' fields
    backend.reply("Half", WAIT)                                   # stalls until Stop
    backend.error(429, "Slow down")
    backend.respond(lambda request: answer(request["messages"][-1]["content"].upper()), repeat=True)

    run = backend.run("tool-contract", "Where is PX-4471?", max_rounds=1)   # through the real loop; nothing is stored
    backend.requests                                              # chat-completions bodies

Replies are played in order; one with `repeat=True` is played for ever.
"""

import threading
from collections import deque

from workbench.backends.capabilities import Capabilities
from workbench.backends.protocol import Delta, Rendered, Report
from workbench.engine.loop import run_preset
from workbench.prompt.estimate import estimate
from workbench.storage.preset_files import load_preset
from workbench.types.options import with_options
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo, Run
from workbench.types.rounds import Failure, Signals, Usage

WAIT = object()


def thinking(text):
    return Delta("reasoning", text)


def field_call(name, arguments, index=0):
    return Delta(f"tool_calls.{index}", arguments, call_name=name, call_id=f"call_{index}")


def answer(*pieces, finish="stop", usage=None, **signals):
    """One round's items. `usage` is (prompt, completion)."""
    counts = usage and Usage(prompt_tokens=usage[0], completion_tokens=usage[1])
    deltas = [Delta("text", piece) if isinstance(piece, str) else piece for piece in pieces]
    return [*deltas, Report(Signals(finish_reason=finish, usage=counts, done=bool(finish), **signals))]


def asked_words(request):
    """The last words that a request to continue wants repeated."""
    return request["messages"][-1]["content"].rpartition("last words: ")[2]


def refusal(status, message, **fields):
    return answer(finish=None, failure=Failure(status=status, message=message, **fields))


class ScriptedBackend:
    def __init__(self, window=None, template=None, **capabilities):
        self.model = ModelInfo(name="scripted", backend="generic", window=window, template=template)
        self.capabilities = Capabilities(**capabilities)
        self.requests = []
        self._script = deque()

    def reply(self, *pieces, repeat=False, **ending):
        return self.respond(lambda _: answer(*pieces, **ending), repeat=repeat)

    def error(self, status, message, repeat=False, **fields):
        return self.respond(lambda _: refusal(status, message, **fields), repeat=repeat)

    def respond(self, function, repeat=False):
        """`function` takes the request, and gives what `answer` or `refusal` gives."""
        self._script.append((function, repeat))
        return self

    def events(self, preset="plain", input=None, *, cancel=None, send_anyway=False, **options):
        """`options` are those of `workbench.run`."""
        preset = with_options(preset if isinstance(preset, Preset) else load_preset(preset), options)
        preset = preset if input is None else preset.edited({"input": input})
        return run_preset(Run(preset=preset), preset, self, cancel or threading.Event(), send_anyway=send_anyway)

    def run(self, *arguments, **options):
        return list(self.events(*arguments, **options))[-1].run

    def prepare(self, stop):
        return iter(())

    def count(self, texts):
        return estimate(texts)

    def render(self, turn):
        texts = [turn.prefill, *(str(message.get("content") or "") for message in turn.messages)]
        return Rendered(None, sum(estimate(texts).tokens), exact=False)

    def request(self, turn):
        prefill = []
        if turn.prefill and self.capabilities.takes_prefill:
            prefill.append({"role": "assistant", "content": turn.prefill})
        fields = turn.decode.model_dump() | {"tools": turn.tools}
        given = {name: value for name, value in fields.items() if value not in (None, [])}
        return {"model": self.model.name, "messages": turn.messages + prefill, **given}

    def stream(self, request, stop, api="chat"):
        self.requests.append(request)
        assert self._script, "the test scripted no further reply"
        function, _ = self._script[0] if self._script[0][1] else self._script.popleft()
        for item in function(request):
            while item is WAIT and not stop.wait(0.01):
                yield Delta("text", "")
            if stop.is_set():
                yield Report(Signals(cancelled_by="user"))
                return
            yield item
