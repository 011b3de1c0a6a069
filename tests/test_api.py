"""The Python API, as an application uses it."""

import asyncio
import subprocess
import sys
import threading

import pytest
from openai.types.chat import ChatCompletionMessage

import workbench
from tests.support.samples import TOOLS
from tests.support.servers import DONE, Response, call, chunk
from workbench.storage.store import Store


@pytest.fixture
def on(server):
    return {"base_url": server.url, "model": "m", "profile": "vllm"}


@pytest.mark.slow
def test_importing_stays_light():
    listing = "import sys, workbench; print(*sys.modules)"
    imported = set(subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True).stdout.split())
    assert "pydantic" in imported
    assert not imported & {"gradio", "llama_cpp", "openai", "torch", "plotly", "numpy", "tiktoken", "chardet", "typer"}


def test_an_applications_messages_and_tools_are_sent(server, on, home):
    server.reply(call("f", "{}"), finish="tool_calls")
    calls = [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Go."}]},
        ChatCompletionMessage(role="assistant", tool_calls=calls),
        {"role": "tool", "tool_call_id": "c", "content": "Try again."},
    ]
    run = workbench.run("plain", messages=messages, tools=TOOLS, save=False, **on)
    (sent,) = server.requests
    assert [message["content"] for message in sent["messages"]] == [
        *("You are a helpful assistant.\n\nBe brief.", "Go.", "", "Try again.")
    ]
    assert (sent["messages"][2]["tool_calls"], sent["tools"]) == (calls, TOOLS)
    assert ([one.name for one in run.calls], home.exists()) == (["f"], False)


def test_an_input_follows_the_messages(server, on):
    server.reply("Fine.")
    workbench.run("plain", "B", messages=[{"role": "user", "content": "A"}], **on)
    assert [message["content"] for message in server.requests[0]["messages"][1:]] == ["A", "B"]


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "messages"),
        ({"messages": [{"role": "narrator"}]}, "prompt.messages.0.role"),
        ({"messages": "Hello"}, "prompt.messages.0"),
        ({"messages": []}, "input"),
        ({"tools": [{"description": "No name"}]}, "prompt.tools"),
    ],
)
def test_bad_input_raises_also_in_async_code(on, given, field):
    with pytest.raises(workbench.InputError) as refused:
        asyncio.run(workbench.arun("plain", **given, **on))
    assert refused.value.field == field


def test_many_async_runs_go_on_at_once(server, on):
    inputs = [f"Question {number}." for number in range(12)]
    all_arrived = threading.Barrier(len(inputs), timeout=60)

    def echo(body):
        all_arrived.wait()
        yield from (chunk(body["messages"][-1]["content"]), chunk(finish="stop"), DONE)

    async def together():
        return await asyncio.gather(*(workbench.arun("plain", input, **on) for input in inputs))

    server.respond(lambda body: Response(echo(body)), repeat=True)
    assert [run.text for run in asyncio.run(together())] == inputs


def test_cancelling_the_task_stops_the_run_and_keeps_its_text(server, on):
    server.reply("Once upon", finish=None, then="stall")

    async def cancelled():
        written = asyncio.Event()

        async def listen():
            async for event in workbench.astream("plain", **on):
                if isinstance(event, workbench.Written):
                    written.set()

        task = asyncio.create_task(listen())
        await written.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancelled())
    assert server.client_left.wait(60)
    (summary,) = Store().summaries()
    assert (summary.cause, Store().get(summary.id).text) == ("cancelled", "Once upon")
