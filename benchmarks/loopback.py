"""What the benchmarks share: a server of fixed speed in its own process, a scratch home, and the command."""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

COMMAND = [sys.executable, "-m", "workbench"]


async def _chat(request: Request) -> StreamingResponse:
    """The model's name sets its pace: `WAIT,TOKENS,GAP`, in seconds. Each token tells when it was sent."""
    wait, tokens, gap = map(float, (await request.json())["model"].split(","))

    async def events() -> AsyncIterator[str]:
        began = time.monotonic() + wait
        for number in range(int(tokens)):
            await asyncio.sleep(max(0, began + number * gap - time.monotonic()))
            word = f"{int(time.time() * 1000) % 10**6:06}" + ("\n" if number % 12 == 11 else " ")
            yield f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"
        yield 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    return StreamingResponse(events(), media_type="text/event-stream")


def _serve(listener: socket.socket) -> None:
    app = Starlette(routes=[Route("/v1/chat/completions", _chat, methods=["POST"])])
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextmanager
def upstream() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.Process(target=_serve, args=[listener], daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


@contextmanager
def scratch_home() -> Iterator[str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["WORKBENCH_HOME"] = home
        yield home


@contextmanager
def serving(*arguments: str) -> Iterator[str]:
    """The address that `serve` or `proxy` announces."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen([*COMMAND, *arguments], stderr=log) as process:
        try:
            while not (address := re.search(r"at (http://[\w.:]+\d)", os.pread(log.fileno(), 4096, 0).decode())):
                assert process.poll() is None, "it did not start"
                time.sleep(0.1)
            yield address[1]
        finally:
            process.kill()
