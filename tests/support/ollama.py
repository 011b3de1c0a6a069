"""The real Ollama, with a model under the name `m`."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx2
import pytest

from tests.support import needs
from tests.support.servers import free_port

OLLAMA_WINDOW = 256
"""It stands for Ollama's small default."""


class Ollama(NamedTuple):
    url: str
    """Its root URL."""
    log: Path

    def create(self, name, gguf, modelfile="", threads=1):
        """Runs `ollama create`. `modelfile` holds more lines, such as a TEMPLATE."""
        folder = self.log.parent
        (folder / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread {threads}\n{modelfile}\n")
        environment = os.environ | {"OLLAMA_HOST": self.url, "HOME": str(folder)}
        subprocess.run(["ollama", "create", name], cwd=folder, env=environment, check=True, capture_output=True)


@contextmanager
def running_ollama(gguf, folder, window=OLLAMA_WINDOW, modelfile="", threads=1):
    """Serves `gguf` as `m`, with `window` as the server's default. `modelfile` holds more lines, such as a TEMPLATE.

    Everything is kept in `folder`. A second start in the same folder is a restart, which finds the model there.
    """
    program = needs.program("ollama", advice="install Ollama (conda-forge has a CPU build)")
    host = f"127.0.0.1:{free_port()}"
    settings = {"OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(window), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | settings | {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
    folder.mkdir(parents=True, exist_ok=True)
    served = Ollama(f"http://{host}", folder / "log")
    with served.log.open("wb") as log:
        process = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with suppress(httpx2.HTTPError):
                httpx2.get(served.url, trust_env=False)
                break
            time.sleep(0.1)
        served.create("m", gguf, modelfile, threads)
        yield served
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="session")
def shared_ollama(tiny_gguf, tmp_path_factory):
    with running_ollama(tiny_gguf, tmp_path_factory.mktemp("ollama")) as served:
        yield served.url


@pytest.fixture
def ollama(shared_ollama):
    """The root URL of one with the tiny model, which is not loaded: an earlier test leaves no window or cache."""
    with httpx2.Client(base_url=shared_ollama, trust_env=False, timeout=60) as client:
        for _ in range(600):
            if not client.get("/api/ps").json()["models"]:
                return shared_ollama
            client.post("/api/generate", json={"model": "m", "keep_alive": 0})
            time.sleep(0.1)
    pytest.fail("Ollama did not unload the model")
