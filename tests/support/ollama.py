"""The real Ollama, with the tiny model under the name `m`."""

import os
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest

from tests.support import needs
from tests.support.servers import free_port

OLLAMA_WINDOW = 256
"""It stands for Ollama's small default."""


@pytest.fixture(scope="session")
def ollama(tiny_gguf, tmp_path_factory):
    """Its root URL."""
    program = needs.program("ollama", advice="install Ollama (conda-forge has a CPU build)")
    host, folder = f"127.0.0.1:{free_port()}", tmp_path_factory.mktemp("ollama")
    settings = {"OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(OLLAMA_WINDOW), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | settings | {"HOME": str(folder)}
    (folder / "Modelfile").write_text(f"FROM {tiny_gguf}\nPARAMETER num_thread 1\n")
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with suppress(httpx2.HTTPError):
                httpx2.get(f"http://{host}", trust_env=False)
                break
            time.sleep(0.1)
        subprocess.run([program, "create", "m"], cwd=folder, env=environment, check=True, capture_output=True)
        yield f"http://{host}"
    finally:
        process.terminate()
        process.wait()
