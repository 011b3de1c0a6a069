"""However a reply is cut and split, and in whichever API, the client gets the uncut text, and only whole calls."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.proxy.apis.script import Script, every_api
from tests.proxy.replies import QUESTION, TOOLS, Received
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent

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

    def __init__(self, api):
        self.api = api

    def start(self, text, cuts, endings, size):
        self.text = text
        self.cuts = cuts
        self.endings = endings
        self.size = size
        self.saw_a_prefill = False

    def __call__(self, request):
        shape = APIS[self.api.NAME]
        turns = shape.messages(request)
        start = sum(len(turn["content"]) for turn in turns if turn["role"] == "assistant")
        end = self.cuts.pop(0) if self.cuts else len(self.text)
        is_whole = end == len(self.text)
        ending = "stop" if is_whole else self.endings.pop()
        self.saw_a_prefill |= turns[-1]["role"] == "assistant"
        repeated = turns[-1]["content"].partition("last words: ")[2]
        if repeated:  # The last words end in no white space, so any that followed them is written again.
            start = len(self.text[:start].rstrip())
        text = repeated + self.text[start:end]
        pieces = [text[at : at + self.size] for at in range(0, len(text), self.size)]
        usage = (50, 1 if is_whole else cap_sent(request))
        if not shape.is_streamed(request):
            return self.api.play(Script(pieces, ending=ending or "length", usage=usage), request)
        response = self.api.play(Script(pieces, ending=ending, usage=usage), request)
        data = b"".join(response.parts)
        size = self.size * 29
        return replace(response, parts=[data[at : at + size] for at in range(0, len(data), size)])


@pytest.mark.slow
@every_api()
@pytest.mark.parametrize("kind", ["vllm", "unknown"], ids=["by prefill if the API has one", "by asking"])
def test_the_client_gets_the_uncut_reply(repairing, server, api, kind):
    upstream = CuttingServer(api)
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": kind}]}).respond(upstream, repeat=True)
    proxy = repairing(server.url)
    endings = st.lists(st.sampled_from(["length", "stop", None]), min_size=2, max_size=2)

    @settings(max_examples=settings.default.max_examples // 2)
    @given(replies(), endings, st.integers(1, 12), st.booleans())
    def check(reply, endings, size, stream):
        text, cuts, expected = reply
        upstream.start(text, list(cuts), list(endings), size)
        got = api.read(proxy.root, api.request(QUESTION, stream=stream, tools=TOOLS, cap=64))
        got.usage = None
        if expected.calls:  # White space that leads to a call is not text.
            got.text = got.text.rstrip()
            expected.text = expected.text.rstrip()
        # No repeat of a text as short as "If" could prove a join, and a stream cannot start again.
        has_no_proof = not upstream.saw_a_prefill and any(len(set(text[:cut].strip())) < 3 for cut in cuts)
        if stream and has_no_proof and got.reason == "length":
            assert (expected.text[: len(got.text)], []) == (got.text, got.calls)
        else:
            assert got == expected

    check()
