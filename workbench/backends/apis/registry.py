"""Other APIs' objects, put as chat-completions chunks, so that one reader serves them all."""

from workbench.backends.apis.anthropic import Anthropic
from workbench.backends.apis.gemini import Gemini
from workbench.backends.apis.ollama import Ollama
from workbench.backends.apis.responses import Responses
from workbench.backends.apis.translator import Translator
from workbench.types.schemas import Json

_TRANSLATORS: tuple[type[Translator], ...] = (Ollama, Responses, Anthropic, Gemini)


def translator_for(body: Json) -> Translator | None:
    """None for a chat completion, and for an object of no known API."""
    return None if "choices" in body else next((kind() for kind in _TRANSLATORS if kind.knows(body)), None)
