"""However a reply is cut and split, the client gets the uncut text, and only whole calls."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.proxy.replies import TOOLS, Received, ask
from tests.support.servers import DONE, Response, chunk

SENTENCES = [
    "Bread rises because yeast makes gas. ",
    "If a < b and x[0] > 1, use List<int>.\n",
    "面团需要温暖的地方才能发酵。",
    "Wrap it in <b>bold</b> tags 🍞!\n\n",
    'Set {"retries": 3} in the file. ',
    "Run `make all`, then wait 1200 s. ",
]
CODES = ["PX-4471", "包裹-12", "a</tool_call>b"]


@st.composite
def replies(draw):
    thought = draw(st.sampled_from(["", "Which parcel is it?"]))
    prose = "".join(draw(st.lists(st.sampled_from(SENTENCES), max_size=4, unique=True)))
    codes = draw(st.lists(st.sampled_from(CODES), min_size=0 if prose else 1, max_size=2, unique=True))
    calls = [("track", {"code": code}) for code in codes]
    written = [json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in calls]
    text = (
        (thought and f"<think>{thought}</think>")
        + prose
        + "\n".join(f"<tool_call>{one}</tool_call>" for one in written)
    )
    cuts = draw(st.lists(st.integers(1, len(text.rstrip()) - 1), max_size=2, unique=True))
    return text, sorted(cuts), Received(prose, "tool_calls" if calls else "stop", calls, thought)


class CuttingServer:
    """Writes one fixed text. It goes on from what it is shown of that text, and is cut at each of `cuts` once."""

    def start(self, text, cuts, endings, size):
        self.text, self.cuts, self.endings, self.size = text, cuts, endings, size

    def __call__(self, request):
        start = sum(len(message["content"]) for message in request["messages"] if message["role"] == "assistant")
        end = self.cuts.pop(0) if self.cuts else len(self.text)
        text, finish = self.text[start:end], "stop" if end == len(self.text) else self.endings.pop()
        text = request["messages"][-1]["content"].partition("last words: ")[2] + text
        usage = {"prompt_tokens": 50, "completion_tokens": 1 if end == len(self.text) else request["max_tokens"]}
        if not request.get("stream"):
            return Response(
                [{"choices": [{"message": {"content": text}, "finish_reason": finish or "length"}], "usage": usage}]
            )
        data = b"".join(chunk(text[at : at + self.size]) for at in range(0, len(text), self.size))
        if finish:
            data += chunk(finish=finish, usage=usage) + DONE
        size = self.size * 13
        return Response([data[at : at + size] for at in range(0, len(data), size)], then="end" if finish else "sever")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["vllm", "unknown"], ids=["by prefill", "by asking"])
def test_the_client_gets_the_uncut_reply(repairing, server, kind):
    upstream = CuttingServer()
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": kind}]}).respond(upstream, repeat=True)
    proxy = repairing(server.url)
    endings = st.lists(st.sampled_from(["length", "stop", None]), min_size=2, max_size=2)

    @given(replies(), endings, st.integers(1, 12), st.booleans())
    def check(reply, endings, size, stream):
        text, cuts, expected = reply
        upstream.start(text, cuts, endings, size)
        got = ask(proxy, stream, tools=TOOLS, max_tokens=64)
        got.usage = None
        if expected.calls:  # White space that leads to a call is not text.
            got.text, expected.text = got.text.rstrip(), expected.text.rstrip()
        assert got == expected

    check()
