"""The real model that the tests run on."""

from contextlib import closing
from pathlib import Path
from threading import Event

import pytest

from tests.support import needs
from workbench.types.errors import WorkbenchError
from workbench.types.preset import BackendSettings, Preset

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ADVICE = f"the tests need {TINY_MODEL} from the Hugging Face hub (270 MB)"


def converted(model, quantisation, advice):
    """The model's GGUF file, converted by the product into its normal cache."""
    from workbench.backends.local import LocalBackend

    with closing(LocalBackend(BackendSettings(model=model, quantisation=quantisation, context=256))) as backend:
        try:
            list(backend.prepare(Event()))
        except WorkbenchError as error:
            needs.missing(f"{advice}: {error}")
        return backend.path


@pytest.fixture(scope="session")
def tiny_gguf():
    """SmolLM2-135M-Instruct at Q8_0."""
    return converted(TINY_MODEL, "Q8_0", _ADVICE)


@pytest.fixture(scope="session")
def tiny_checkpoint() -> Path:
    """The folder of the same model as the hub has it."""
    from workbench.backends.local.files import hub
    from workbench.backends.local.files.source import OnHub

    try:
        return hub.Repository(OnHub(TINY_MODEL, None, None)).fetch_checkpoint(lambda *_: None)
    except WorkbenchError as error:
        return needs.missing(f"{_ADVICE}: {error}")


@pytest.fixture(scope="session")
def tiny(tiny_gguf):
    """A greedy preset on that model, with one short round and no recovery. Change it with `edited`."""
    return Preset().edited(
        {
            "input": "Tell a long story about a lighthouse.",
            "prompt.contract": "You are a helpful assistant.",
            "backend.model": str(tiny_gguf),
            "decode.chat": {"temperature": 0, "max_tokens": 12},
            "recovery": {"max_rounds": 0, "retries": 0},
        }
    )
