import pytest
from llguidance import LLTokenizer


@pytest.fixture(scope="session")
def reference_tokenizer(tiny_checkpoint):
    """Hugging Face's own tokenizer code, which llguidance embeds, on the checkpoint's tokenizer.json.

    It finds control tokens itself. `parse_special` would also split the text after any other <word>.
    """
    return LLTokenizer(str(tiny_checkpoint / "tokenizer.json"), eos_token=2)
