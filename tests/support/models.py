import pytest

from tests.support import needs
from workbench.errors import WorkbenchError

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tiny_gguf():
    """SmolLM2-135M-Instruct at Q8_0, converted by the product into its normal cache."""
    from workbench.backends.local.files.obtain import obtain

    try:
        return obtain(TINY_MODEL, "Q8_0", lambda message, fraction: None)
    except WorkbenchError as error:
        return needs.missing(f"the tests need {TINY_MODEL} from the Hugging Face hub (270 MB): {error}")
