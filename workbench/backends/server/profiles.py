"""What each kind of server takes, and where it tells of itself. A new server is one row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.backends.apis.values import table, tables
from workbench.types.schemas import Json


@dataclass(frozen=True)
class Lookup:
    """A GET, and how to pick one fact about the chosen model from its JSON. Paths are below the server's root."""

    path: str
    pick: Callable[[Json, str], Any]


@dataclass(frozen=True)
class Tokenizer:
    path: str
    text_field: str
    plain: Json
    """The fields that keep a start token out of the count of a text."""
    template_path: str = ""
    """Renders messages. Without it, `path` takes messages and `detokenize_path` turns the ids into text."""
    detokenize_path: str = ""


@dataclass(frozen=True)
class Prefill:
    """What makes a server go on with a last assistant message."""

    request: Json = field(default_factory=dict)
    message: Json = field(default_factory=dict)
    base_url_ends: str = ""
    echoed_unless_streamed: bool = False


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    hosts: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    """Its `owned_by` in the list of models."""
    sign: Lookup | None = None
    """Something that only this kind of server answers."""
    names: Mapping[str, str | None] = field(default_factory=dict)
    """Its names for decode parameters, where they are not ours. None for one that it lacks."""
    doubtful: tuple[str, ...] = ()
    """Parameters that are sent, but may do nothing."""
    fussy_models: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Parameters that are refused by the models whose names match a pattern."""
    max_stops: int | None = None
    prefill: Prefill | None = None
    formats: Literal["schema", "object schema", "json only"] = "schema"
    """What `response_format` can hold a reply to. An `object schema` has a plain object at its root."""
    tool_choice: bool = True
    logprobs_with_streamed_tools: bool = True
    template_args: bool = False
    template: bool = False
    always: Json = field(default_factory=dict)
    """Fields that make it say more about an ending."""
    hidden_defaults: Mapping[str, float] = field(default_factory=dict)
    window: tuple[Lookup, ...] = ()
    tokenizer: Tokenizer | None = None
    serves_openai_models: bool = False
    """A name such as gpt-4o means OpenAI's model, so its tiktoken encoding is worth downloading."""


def _entry(entries: Any, model: str, *keys: str) -> Json:
    names = (model, f"{model}:latest")
    return next((entry for entry in tables(entries) if any(entry.get(key) in names for key in keys)), {})


def _listed(body: Json, model: str) -> Json:
    """Servers that hold one model answer to any name."""
    entries = tables(body.get("data"))
    return _entry(entries, model, "id") or (entries[0] if len(entries) == 1 else {})


def _lm_studio_window(body: Json, model: str) -> Any:
    models = tables(body.get("models"))
    loaded = [instance for entry in models for instance in tables(entry.get("loaded_instances"))]
    of_model = tables(_entry(models, model, "key").get("loaded_instances"))
    return table((_entry(loaded, model, "id") or next(iter(of_model), {})).get("config")).get("context_length")


MODELS = "models"
"""The one path that is below the base URL instead of the root."""

_LLAMA_WINDOW = Lookup("/props", lambda body, _: table(body.get("default_generation_settings")).get("n_ctx"))
_MAX_MODEL_LEN = Lookup(MODELS, lambda body, model: _listed(body, model).get("max_model_len"))
_NO_SAMPLERS = dict.fromkeys(("top_k", "min_p", "repetition_penalty"))

GENERIC = Profile("generic", "This server", doubtful=("top_k", "min_p", "repetition_penalty"), window=(_MAX_MODEL_LEN,))

_ROWS = (
    GENERIC,
    Profile(
        "openai",
        "OpenAI",
        hosts=("api.openai.com", "openai.azure.com"),
        names={"max_tokens": "max_completion_tokens", **_NO_SAMPLERS},
        fussy_models={r"o\d|gpt-5": ("temperature", "top_p"), r"o3(?!-mini)|o4-mini": ("stop",)},
        max_stops=4,
        formats="object schema",
        serves_openai_models=True,
    ),
    Profile(
        "llama-server",
        "llama-server",
        owners=("llamacpp",),
        sign=_LLAMA_WINDOW,
        names={"repetition_penalty": "repeat_penalty"},
        prefill=Prefill(echoed_unless_streamed=True),
        logprobs_with_streamed_tools=False,
        template_args=True,
        always={"verbose": True},
        window=(
            _LLAMA_WINDOW,
            Lookup(MODELS, lambda body, model: table(_listed(body, model).get("meta")).get("n_ctx")),
        ),
        tokenizer=Tokenizer("/tokenize", "content", {"add_special": False}, template_path="/apply-template"),
    ),
    Profile(
        "vllm",
        "vLLM",
        owners=("vllm",),
        max_stops=4,
        prefill=Prefill({"continue_final_message": True, "add_generation_prompt": False}),
        template_args=True,
        template=True,
        window=(_MAX_MODEL_LEN,),
        tokenizer=Tokenizer("/tokenize", "prompt", {"add_special_tokens": False}, detokenize_path="/detokenize"),
    ),
    Profile(
        "sglang",
        "SGLang",
        owners=("sglang",),
        doubtful=("seed",),
        prefill=Prefill({"continue_final_message": True}),
        template_args=True,
        window=(_MAX_MODEL_LEN,),
        tokenizer=Tokenizer("/v1/tokenize", "prompt", {"add_special_tokens": False}, detokenize_path="/v1/detokenize"),
    ),
    Profile(
        "ollama",
        "Ollama",
        hosts=("ollama.com",),
        owners=("library",),
        sign=Lookup("/api/ps", lambda body, _: isinstance(body.get("models"), list)),
        names=_NO_SAMPLERS,
        prefill=Prefill(),
        tool_choice=False,
        hidden_defaults={"temperature": 1.0, "top_p": 1.0},
        window=(
            Lookup(
                "/api/ps", lambda body, model: _entry(body.get("models"), model, "name", "model").get("context_length")
            ),
        ),
    ),
    Profile(
        "lm-studio",
        "LM Studio",
        owners=("organization_owner",),
        sign=Lookup("/api/v1/models", lambda body, _: any("loaded_instances" in m for m in tables(body.get("models")))),
        names={"repetition_penalty": "repeat_penalty"},
        doubtful=("min_p",),
        window=(Lookup("/api/v1/models", _lm_studio_window),),
    ),
    Profile(
        "deepseek",
        "DeepSeek",
        hosts=("api.deepseek.com",),
        names={"seed": None, **_NO_SAMPLERS},
        max_stops=16,
        prefill=Prefill(message={"prefix": True}, base_url_ends="/beta"),
        formats="json only",
    ),
    Profile(
        "openrouter",
        "OpenRouter",
        hosts=("openrouter.ai",),
        doubtful=("top_k", "min_p", "repetition_penalty", "seed"),
        max_stops=4,
        prefill=Prefill(),
        serves_openai_models=True,
        window=(
            Lookup(MODELS, lambda body, model: table(_listed(body, model).get("top_provider")).get("context_length")),
            Lookup(MODELS, lambda body, model: _listed(body, model).get("context_length")),
        ),
    ),
)

PROFILES = {profile.name: profile for profile in _ROWS}
