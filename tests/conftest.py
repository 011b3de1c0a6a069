import itertools
import os

import pytest
from hypothesis import HealthCheck, settings

# Two workers share the cores, so a waiting thread of a model must not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

pytest_plugins = [
    "tests.support.browser",
    "tests.support.models",
    "tests.support.desk",
    "tests.support.servers",
    "tests.support.ollama",
    "tests.support.suites",
    "tests.support.thinking",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("EXAMPLES", "100")),
)
settings.load_profile("seeded")

_NUMBERS = itertools.count()
_SLOW_FIXTURES = {"browser", "llama_server", "ollama", "tiny_checkpoint", "tiny_gguf"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / f"home-{next(_NUMBERS)}"
    monkeypatch.setenv("WORKBENCH_HOME", str(folder))
    monkeypatch.delenv("WORKBENCH_LANGUAGE", raising=False)
    monkeypatch.delenv("WORKBENCH_PASSWORD", raising=False)
    return folder
