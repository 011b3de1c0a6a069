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
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import httpx2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

COMMAND = [sys.executable, "-m", "workbench"]

Handler = Callable[[Request], Awaitable[Response]]


async def paced(request: Request) -> StreamingResponse:
    """The model's name sets its pace: `WAIT,TOKENS,GAP`, in seconds, or with `_`. Each token tells when it was sent."""
    wait, tokens, gap = map(float, re.split("[,_]", (await request.json())["model"]))

    async def events() -> AsyncIterator[str]:
        began = time.monotonic() + wait
        for number in range(int(tokens)):
            await asyncio.sleep(max(0, began + number * gap - time.monotonic()))
            word = f"{int(time.time() * 1000) % 10**6:06}" + ("\n" if number % 12 == 11 else " ")
            yield f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"
        yield 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    return StreamingResponse(events(), media_type="text/event-stream")


def _serve(listener: socket.socket, chat: Handler, paths: Sequence[str]) -> None:
    app = Starlette(routes=[Route(path, chat, methods=["POST"]) for path in paths])
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextmanager
def upstream(chat: Handler = paced, paths: Sequence[str] = ("/v1/chat/completions",)) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.Process(target=_serve, args=[listener, chat, paths], daemon=True)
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
    with started(*arguments) as (_, address):
        yield address


@contextmanager
def started(*arguments: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen([*COMMAND, *arguments], stderr=log) as process:
        try:
            while not (address := re.search(r"at (http://[\w.:]+\d)", os.pread(log.fileno(), 4096, 0).decode())):
                assert process.poll() is None, "it did not start"
                time.sleep(0.1)
            yield process, address[1]
        finally:
            process.kill()


@contextmanager
def other_server(command: Sequence[str], ready_at: str, **environment: str) -> Iterator[str]:
    """Runs another program's server on a free port, and gives its /v1 URL once `ready_at` answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=os.environ | environment, stdout=quiet, stderr=quiet) as process:
        try:
            while not _answers(f"http://127.0.0.1:{port}{ready_at}"):
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _answers(url: str) -> bool:
    with suppress(httpx2.HTTPError):
        return httpx2.get(url, trust_env=False).is_success
    return False
