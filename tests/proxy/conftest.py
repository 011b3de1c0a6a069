"""The proxy's application on a real socket, in this process. Its runs are kept in a list."""

import socket
from contextlib import ExitStack, contextmanager
from queue import Queue
from threading import Thread

import httpx2
import openai
import pytest
import uvicorn

from workbench.proxy.repair.planners import RepairPolicy
from workbench.proxy.server import Proxy
from workbench.proxy.tap import Recorder
from workbench.types.preset import Recovery


class ListRecorder(Recorder):
    def __init__(self):
        super().__init__(lambda line: None, store=True)
        self.runs = Queue()

    def keep(self, run, headers):
        self.runs.put(run)


class RunningProxy:
    def __init__(self, url, recorder):
        self.url, self._recorder = url, recorder
        self.root = url.removesuffix("/v1")
        self.http = httpx2.Client(base_url=url, trust_env=False, timeout=60, verify=False)
        self.sdk = openai.OpenAI(base_url=url, api_key="key-of-the-client", max_retries=0, http_client=self.http)

    def run(self):
        """The next finished run."""
        return self._recorder.runs.get(timeout=20)


@contextmanager
def running_proxy(upstream, preset, recovery, **options):
    recorder, policy = ListRecorder(), RepairPolicy(Recovery(**recovery), preset)
    app = Proxy(httpx2.URL(upstream), recorder, policy, "127.0.0.1", **options)
    web = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Thread(target=web.run, args=([listener.dup()],), daemon=True).start()
        proxy = RunningProxy(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", recorder)
        with proxy.http:
            yield proxy
        web.should_exit = True


@pytest.fixture
def repairing():
    """Starts a repairing proxy in front of a URL. Other keywords are the fields of `Recovery`."""
    with ExitStack() as stack:
        yield lambda upstream, preset=None, **recovery: stack.enter_context(running_proxy(upstream, preset, recovery))
