"""A small suite, and a scripted model that answers it."""

import json
import re

import pytest

from tests.support.samples import response
from tests.support.servers import Response

TOOL = {"name": "track_parcel", "parameters": {"type": "object", "properties": {"code": {"type": "string"}}}}


def parcels(path, calls, declines):
    rows = [
        {
            "id": f"p{n}",
            "input": f"Where is parcel P{n}?",
            "calls": [{"name": TOOL["name"], "arguments": {"code": f"P{n}"}}],
        }
        for n in range(calls)
    ]
    rows += [{"id": f"q{n}", "input": f"你好 {n}", "calls": []} for n in range(declines)]
    path.write_text("".join(json.dumps(row | {"tools": [TOOL]}) + "\n" for row in rows))
    return path


@pytest.fixture
def suite(tmp_path):
    """Twenty parcels to track, and four questions that need no call."""
    return parcels(tmp_path / "parcels.jsonl", 20, 4)


@pytest.fixture
def few(tmp_path):
    """Six parcels and two questions, which is as few as tuning takes."""
    return parcels(tmp_path / "few.jsonl", 6, 2)


@pytest.fixture
def model(server):
    """Makes the server answer as `behave(number, right reply, request)` says. Gives the flags that choose it."""

    def start(behave):
        def respond(body):
            asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
            numbers = [int(number) for text in asked[-3:] for number in re.findall(r"parcel P(\d+)", text)]
            if not numbers or "你好" in asked[-1]:
                return Response([response("Hello.", "stop", None)])
            right = f'<tool_call>{{"name": "track_parcel", "arguments": {{"code": "P{numbers[-1]}"}}}}</tool_call>'
            reply = behave(numbers[-1], right, body)
            return reply if isinstance(reply, Response) else Response([response(reply, "stop", None)])

        server.respond(respond, repeat=True)
        return "--base-url", server.url, "--model", "m"

    return start
