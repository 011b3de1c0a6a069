from contextlib import closing
from threading import Event

import pytest

from tests.support import needs
from workbench.errors import WorkbenchError
from workbench.preset import BackendSettings

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tiny_gguf():
    """SmolLM2-135M-Instruct at Q8_0, converted by the product into its normal cache."""
    from workbench.backends.local import LocalBackend

    with closing(LocalBackend(BackendSettings(model=TINY_MODEL, quantisation="Q8_0", context=256))) as backend:
        try:
            list(backend.prepare(Event()))
        except WorkbenchError as error:
            needs.missing(f"the tests need {TINY_MODEL} from the Hugging Face hub (270 MB): {error}")
        return backend.path
