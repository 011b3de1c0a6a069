"""This module starts the servers on which the tour's stories are recorded: a real Ollama, and the proxy before it."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from workbench.backends.local.files.obtain import obtain
from workbench.host.allowed import Allowed
from workbench.proxy.repair.planners import RepairPolicy
from workbench.proxy.starting import BackgroundProxy, ProxySettings, upstream_url
from workbench.storage.store import Store
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.record import Run

MODEL = DEFAULT_MODEL.rpartition("/")[2]
"""Ollama serves the default model under this name."""

_START_SECONDS = 60
_ANY_FREE_PORT = 0
# Ollama does not recognise Granite's template in a GGUF file. This one leaves a last assistant message open, so that a
# cut reply can be continued.
_TEMPLATE = """\
{{ range $place, $_ := .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if gt (len (slice $.Messages $place)) 1 }}<|end_of_text|>
{{ else if ne .Role "assistant" }}<|end_of_text|>
<|start_of_role|>assistant<|end_of_role|>{{ end }}
{{- end }}"""


@contextmanager
def running_ollama(setting: str = "") -> Iterator[str]:
    """Serves the default model from an Ollama of its own, and gives its /v1 URL. `setting` is a `VARIABLE=value`."""
    program = shutil.which("ollama")
    if not program:
        raise SystemExit("This scene is recorded on Ollama, which is not on the PATH.")
    gguf = obtain(DEFAULT_MODEL, "Q8_0", lambda *_: None)
    address = f"127.0.0.1:{_free_port()}"
    with TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")}
        environment |= {"HOME": folder, "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
        if setting:
            variable, _, value = setting.partition("=")
            environment[variable] = value
        # With more threads, a busy machine is many times slower.
        modelfile = f'FROM {gguf}\nPARAMETER num_thread 1\nTEMPLATE """{_TEMPLATE}"""\n'
        Path(folder, "Modelfile").write_text(modelfile, "utf-8")
        quiet = subprocess.DEVNULL
        with subprocess.Popen([program, "serve"], env=environment, stdout=quiet, stderr=quiet) as server:
            try:
                _wait_for(f"http://{address}")
                subprocess.run([program, "create", MODEL], cwd=folder, env=environment, check=True, capture_output=True)
                yield f"http://{address}/v1"
            finally:
                server.terminate()


def proxy_to(server: str, *, repair: bool = False) -> BackgroundProxy:
    """Returns the proxy as `workbench proxy` would start it, with or without `--repair`."""
    policy = RepairPolicy(Preset().recovery.model_copy(update={"degrade": False}), None) if repair else None
    settings = ProxySettings(upstream_url(server), policy, None, Allowed(), "mark" if repair else "ignore")
    return BackgroundProxy(settings, [_ANY_FREE_PORT], on_expiry=lambda line: print(line, file=sys.stderr))


def runs_through(proxy: BackgroundProxy) -> list[Run]:
    """Returns what a proxy that has ended recorded, in order."""
    return [Store().get(run_id) for run_id in proxy.recorder.run_ids]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", _ANY_FREE_PORT)) as listener:
        return int(listener.getsockname()[1])


def _wait_for(url: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx2.HTTPError):
            httpx2.get(url, trust_env=False)
            return
        time.sleep(0.1)
    raise SystemExit("Ollama did not start.")
