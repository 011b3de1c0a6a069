"""This section says which model runs, and where. It refuses a key that is typed in the wrong place."""

import re
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, field_validator

from workbench.messages import say
from workbench.types.preset.section import Section
from workbench.types.profiles import ProfileName
from workbench.types.schemas import Json

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

_SCHEMES = ("http", "https")

Quantisation = Literal["Q4_0", "Q4_0_HIGH", "Q8_0", "F16"]
"""Q4_0_HIGH keeps the embedding and output tensors at 16 bits."""


def _names_a_server(address: SplitResult) -> bool:
    return address.scheme in _SCHEMES and bool(address.hostname) and address.port != 0


class BackendSettings(Section):
    """These say which model runs, and where. It runs locally unless `base_url` is set."""

    model: str = DEFAULT_MODEL
    context: int | None = Field(None, ge=16, le=2**24)
    """This sets the window locally. For a server it only declares it."""
    margin: int = Field(256, ge=0)
    """The tokens of the window that `max_tokens = "auto"` leaves free."""
    stream: bool = True
    timeout: float = Field(120, gt=0)
    """Seconds of silence after which a round is given up."""
    input_price: float | None = Field(None, ge=0)
    """The price is per million tokens, like `output_price`."""
    output_price: float | None = Field(None, ge=0)

    quantisation: Quantisation = "Q8_0"
    """What a checkpoint is converted to."""
    requantise: bool = False
    """Convert a GGUF file too, which must then be of full precision."""
    lora: str = ""
    """The path of an adapter."""
    threads: int | None = Field(None, ge=1, le=512)
    gpu_layers: int = Field(0, ge=-1)

    base_url: str = ""
    profile: ProfileName = "auto"
    api_key_env: str = ""
    extra: Json = {}
    """Request fields that are passed through as they are."""

    @field_validator("model")
    @classmethod
    def _model_is_named(cls, model: str) -> str:
        if not model.strip():
            raise ValueError(say("presets.no_model"))
        return model.strip()

    @field_validator("base_url")
    @classmethod
    def _url_is_plain(cls, url: str) -> str:
        address, question_mark, query = url.strip().partition("?")
        address = address.rstrip("/").removesuffix("/chat/completions")
        parts = urlsplit(address)
        if url.strip() and (" " in address or not _names_a_server(parts)):
            raise ValueError(say("presets.not_an_address"))
        # Azure's classic addresses need their version.
        has_another_query = bool(question_mark) and not re.fullmatch(r"api-version=[\w.-]+", query)
        if "@" in parts.netloc or parts.fragment or has_another_query:
            raise ValueError(say("presets.secret_in_address"))
        return address + question_mark + query

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable_name(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError(say("presets.key_for_variable"))
        return name
