"""The kinds of server that are known. A new server is one row."""

import re
from dataclasses import replace
from typing import Any

from workbench.backends.apis.ollama import V1_DEFAULTS
from workbench.backends.apis.values import string, table, tables, values_at
from workbench.backends.server.profile import MODELS, Lookup, Prefill, Profile, Tokenizer
from workbench.messages import say
from workbench.types.schemas import Json

SAMPLERS = ("top_k", "min_p", "repetition_penalty")
"""The decode parameters that are not in OpenAI's schema."""


def _entry(entries: Any, model: str, *keys: str) -> Json:
    names = (model, f"{model}:latest")
    return next((entry for entry in tables(entries) if any(entry.get(key) in names for key in keys)), {})


def _field(path: str, field: str) -> Lookup:
    return Lookup(path, lambda body, _: next(values_at(body, [field]), None))


def _listed(field: str) -> Lookup:
    """A field of the model's entry in the list of models. Servers that hold one model answer to any name."""

    def pick(body: Json, model: str) -> Any:
        entries = tables(body.get("data"))
        entry = entries[0] if len(entries) == 1 else _entry(entries, model, "id")
        return next(values_at(entry, [field]), None)

    return Lookup(MODELS, pick)


def _lm_studio_window(body: Json, model: str) -> Any:
    models = tables(body.get("models"))
    loaded = [instance for entry in models for instance in tables(entry.get("loaded_instances"))]
    of_model = tables(_entry(models, model, "key").get("loaded_instances"))
    return table((_entry(loaded, model, "id") or next(iter(of_model), {})).get("config")).get("context_length")


def _ollama_window(body: Json, model: str) -> Any:
    return _entry(body.get("models"), model, "name", "model").get("context_length")


def _ollama_template(body: Json, _: str) -> str:
    """Only one in Jinja. Ollama's own templates are in Go's language."""
    template = string(body.get("template"))
    return template if "{%" in template else ""


def _ollama_closes_reply(body: Json, _: str) -> bool:
    """A Go template that treats the last message like the others ends a prefill, and opens a new turn."""
    template = string(body.get("template"))
    return ".Messages" in template and not re.search(r"\$last|\blen\b|\.Response", template)


def _ollama_refuses_tools(body: Json, _: str) -> bool:
    return isinstance(able := body.get("capabilities"), list) and "tools" not in able


_LLAMA_WINDOW = _field("/props", "default_generation_settings.n_ctx")
_MAX_MODEL_LEN = _listed("max_model_len")
_SELF_HOSTED: dict[str, Any] = {"any_tool_name": True, "earlier_reasoning": "taken"}

GENERIC = Profile(
    "generic", say("backends.this_server"), "generic", doubtful=SAMPLERS, facts={"window": (_MAX_MODEL_LEN,)}
)
_OPENAI = Profile(
    "openai",
    "OpenAI",
    address=r"([\w-]+\.)?api\.openai\.com[:/]",
    names={"max_tokens": "max_completion_tokens"},
    lacks=SAMPLERS,
    max_stops=4,
    output_limit=16_384,
    formats="object schema",
    serves_openai_models=True,
)

_ROWS = (
    GENERIC,
    _OPENAI,
    replace(
        _OPENAI,
        name="azure",
        title="Azure OpenAI",
        address=r"[\w.-]+\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us|cn)[:/]|.*/openai/deployments/",
    ),
    Profile(
        "anthropic",
        "Anthropic",
        address=r"api\.anthropic\.com[:/]",
        lacks=(*SAMPLERS, "seed", "logprobs"),
        top_p_with_temperature=False,
        output_limit=32_000,
        formats="none",
    ),
    Profile(
        "gemini",
        "Gemini",
        address=r"generativelanguage\.googleapis\.com[:/]|.*/v1beta/openai/",
        lacks=(*SAMPLERS, "seed", "logprobs"),
        max_stops=5,
        output_limit=8192,
        formats="object schema",
    ),
    Profile(
        "dashscope",
        "DashScope",
        address=r"dashscope[\w-]*\.aliyuncs\.com[:/]|.*/compatible-mode/v1/",
        lacks=("min_p",),
        output_limit=8192,
        prefill=Prefill(message={"partial": True}),
        formats="json only",
        tool_choices=("none",),
        own_template_args=("enable_thinking", "thinking_budget"),
    ),
    Profile(
        "deepseek",
        "DeepSeek",
        address=r"api\.deepseek\.com[:/]",
        lacks=(*SAMPLERS, "seed"),
        max_stops=16,
        output_limit=8192,
        prefill=Prefill(message={"prefix": True}, base_url_ends="/beta"),
        formats="json only",
        earlier_reasoning="required",
    ),
    Profile(
        "openrouter",
        "OpenRouter",
        address=r"([\w-]+\.)?openrouter\.ai[:/]",
        doubtful=(*SAMPLERS, "seed"),
        max_stops=4,
        prefill=Prefill(doubtful=True),  # It is up to whichever provider gets the request.
        earlier_reasoning="taken",
        facts={
            "window": (_listed("top_provider.context_length"), _listed("context_length")),
            "output_limit": (_listed("top_provider.max_completion_tokens"),),
        },
        serves_openai_models=True,
    ),
    Profile(
        "llama-server",
        "llama-server",
        "llama-server",
        owners=("llamacpp",),
        sign=_LLAMA_WINDOW,
        traces=r'"(__verbose|predicted_per_second)"',
        names={"repetition_penalty": "repeat_penalty"},
        prefill=Prefill(echoed_unless_streamed=True),
        logprobs_with_streamed_tools=False,
        takes_template_args=True,
        always={"verbose": True},
        facts={
            "window": (_LLAMA_WINDOW, _listed("meta.n_ctx")),
            "template": (_field("/props", "chat_template_tool_use"), _field("/props", "chat_template")),
            "end_token": (_field("/props", "eos_token"),),
        },
        tokenizer=Tokenizer("/tokenize", "content", {"add_special": False}, template_path="/apply-template"),
        **_SELF_HOSTED,
    ),
    Profile(
        "vllm",
        "vLLM",
        "vllm",
        owners=("vllm",),
        traces=r'"(prompt_logprobs|prompt_token_ids|kv_transfer_params)"',
        max_stops=4,
        prefill=Prefill({"continue_final_message": True, "add_generation_prompt": False}),
        takes_template=True,
        takes_template_args=True,
        facts={"window": (_MAX_MODEL_LEN,), "template": (_field("/tokenizer_info", "chat_template"),)},
        tokenizer=Tokenizer("/tokenize", "prompt", {"add_special_tokens": False}, detokenize_path="/detokenize"),
        **_SELF_HOSTED,
    ),
    Profile(
        "sglang",
        "SGLang",
        "sglang",
        owners=("sglang",),
        traces=r'"matched_stop"',
        doubtful=("seed",),
        prefill=Prefill({"continue_final_message": True}),
        takes_template_args=True,
        facts={"window": (_MAX_MODEL_LEN,)},
        tokenizer=Tokenizer("/v1/tokenize", "prompt", {"add_special_tokens": False}, detokenize_path="/v1/detokenize"),
        **_SELF_HOSTED,
    ),
    Profile(
        "ollama",
        "Ollama",
        "ollama",
        address=r"([\w-]+\.)?ollama\.com[:/]",
        owners=("library",),
        sign=Lookup("/api/ps", lambda body, _: isinstance(body.get("models"), list)),
        traces=r':11434/|fp_ollama|"(done_reason|eval_count)"',
        lacks=SAMPLERS,
        hidden_defaults=V1_DEFAULTS,
        prefill=Prefill(),
        tool_choices=(),
        facts={
            "window": (Lookup("/api/ps", _ollama_window),),
            "template": (Lookup("/api/show", _ollama_template, posts_model=True),),
            "closes_reply": (Lookup("/api/show", _ollama_closes_reply, posts_model=True),),
            "refuses_tools": (Lookup("/api/show", _ollama_refuses_tools, posts_model=True),),
        },
        loads_on_request=True,
        window_per_request=True,
        **_SELF_HOSTED,
    ),
    Profile(
        "lm-studio",
        "LM Studio",
        "lm-studio",
        owners=("organization_owner",),
        sign=Lookup("/api/v1/models", lambda body, _: any("loaded_instances" in m for m in tables(body.get("models")))),
        traces=r":1234/",
        names={"repetition_penalty": "repeat_penalty"},
        doubtful=("min_p",),
        facts={"window": (Lookup("/api/v1/models", _lm_studio_window),)},
        loads_on_request=True,
        **_SELF_HOSTED,
    ),
)

PROFILES = {profile.name: profile for profile in _ROWS}
