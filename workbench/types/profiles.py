"""This table lists the kinds of server that are known. A new server is one row.

It is plain data, and lives here because a preset is checked against its names. `backends/server/` acts on it.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from workbench.messages import say
from workbench.types.profile import MODELS, Lookup, Prefill, Profile, ThinkingControl, Tokenizer

SAMPLERS = ("top_k", "min_p", "repetition_penalty")
"""The decode parameters that are not in OpenAI's schema."""
OLLAMA_V1_DEFAULTS = {"temperature": 1.0, "top_p": 1.0}
"""Ollama's /v1 route fills these in, whatever the model's own settings are."""

_LLAMA_WINDOW = Lookup("/props", "default_generation_settings.n_ctx")
_MAX_MODEL_LEN = Lookup(MODELS, "max_model_len")
_SELF_HOSTED: dict[str, Any] = {"any_tool_name": True, "earlier_reasoning": "taken"}
_BY_PREFILL = ThinkingControl(by_prefill=True)
"""vLLM has a field for the budget too, but that holds only if the server was started with the markers."""
NO_EFFORT = {"reasoning_effort": "none"}

GENERIC = Profile(
    name="generic",
    title=say("backends.this_server"),
    advice="generic",
    doubtful=SAMPLERS,
    facts={"window": (_MAX_MODEL_LEN,)},
)
_OPENAI = Profile(
    name="openai",
    title="OpenAI",
    address=r"([\w-]+\.)?api\.openai\.com[:/]",
    names={"max_tokens": "max_completion_tokens"},
    lacks=SAMPLERS,
    max_stops=4,
    output_limit=16_384,
    formats="object schema",
    thinking=ThinkingControl(off={}),  # `quirks.py` names the models that think.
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
        name="anthropic",
        title="Anthropic",
        address=r"api\.anthropic\.com[:/]",
        lacks=(*SAMPLERS, "seed", "logprobs"),
        top_p_with_temperature=False,
        output_limit=32_000,
        formats="none",
        thinking=ThinkingControl(
            off={"thinking": {"type": "disabled"}},
            budget="thinking.budget_tokens",
            with_budget={"thinking.type": "enabled"},
            least_budget=1024,
        ),
    ),
    Profile(
        name="gemini",
        title="Gemini",
        address=r"generativelanguage\.googleapis\.com[:/]|.*/v1beta/openai/",
        lacks=(*SAMPLERS, "seed", "logprobs"),
        max_stops=5,
        output_limit=8192,
        formats="object schema",
    ),
    Profile(
        name="dashscope",
        title="DashScope",
        address=r"dashscope[\w-]*\.aliyuncs\.com[:/]|.*/compatible-mode/v1/",
        lacks=("min_p",),
        output_limit=8192,
        prefill=Prefill(message={"partial": True}),
        formats="json only",
        tool_choices=("none",),
        thinking=ThinkingControl(
            on={"enable_thinking": True}, off={"enable_thinking": False}, budget="thinking_budget"
        ),
        own_template_args=("enable_thinking", "thinking_budget"),
    ),
    Profile(
        name="deepseek",
        title="DeepSeek",
        address=r"api\.deepseek\.com[:/]",
        lacks=(*SAMPLERS, "seed"),
        max_stops=16,
        output_limit=8192,
        prefill=Prefill(message={"prefix": True}, base_url_ends="/beta"),
        formats="json only",
        earlier_reasoning="required",
        thinking=ThinkingControl(on={"thinking": {"type": "enabled"}}, off={"thinking": {"type": "disabled"}}),
    ),
    Profile(
        name="openrouter",
        title="OpenRouter",
        address=r"([\w-]+\.)?openrouter\.ai[:/]",
        doubtful=(*SAMPLERS, "seed"),
        max_stops=4,
        prefill=Prefill(doubtful=True),  # It is up to whichever provider gets the request.
        earlier_reasoning="taken",
        thinking=ThinkingControl(
            on={"reasoning": {"enabled": True}}, off={"reasoning": {"effort": "none"}}, budget="reasoning.max_tokens"
        ),
        facts={
            "window": (Lookup(MODELS, "top_provider.context_length"), Lookup(MODELS, "context_length")),
            "output_limit": (Lookup(MODELS, "top_provider.max_completion_tokens"),),
        },
        serves_openai_models=True,
    ),
    Profile(
        name="llama-server",
        title="llama-server",
        advice="llama-server",
        stops_cut_reasoning=True,
        owners=("llamacpp",),
        sign=_LLAMA_WINDOW,
        traces=r'"(__verbose|predicted_per_second)"',
        names={"repetition_penalty": "repeat_penalty"},
        prefill=Prefill(echoed_unless_streamed=True, follows_cue=True),
        thinking=ThinkingControl(budget="thinking_budget_tokens", by_prefill=True),
        logprobs_with_streamed_tools=False,
        takes_template_args=True,
        takes_grammar=True,
        parts_reasoning={"reasoning_format": "deepseek"},
        always={"verbose": True},
        facts={
            "window": (_LLAMA_WINDOW, Lookup(MODELS, "meta.n_ctx")),
            "trained_window": (Lookup(MODELS, "meta.n_ctx_train"),),
            "template": (Lookup("/props", "chat_template_tool_use"), Lookup("/props", "chat_template")),
            "end_token": (Lookup("/props", "eos_token"),),
            "ignores_end": (Lookup("/props", "default_generation_settings.params.ignore_eos"),),
        },
        tokenizer=Tokenizer(
            path="/tokenize", text_field="content", plain={"add_special": False}, template_path="/apply-template"
        ),
        completion_path="/completion",
        **_SELF_HOSTED,
    ),
    Profile(
        name="vllm",
        title="vLLM",
        advice="vllm",
        owners=("vllm",),
        traces=r'"(prompt_logprobs|prompt_token_ids|kv_transfer_params)"',
        max_stops=4,
        prefill=Prefill(request={"continue_final_message": True, "add_generation_prompt": False}),
        thinking=_BY_PREFILL,
        parses_forced_calls=False,
        takes_template=True,
        takes_template_args=True,
        facts={"window": (_MAX_MODEL_LEN,), "template": (Lookup("/tokenizer_info", "chat_template"),)},
        tokenizer=Tokenizer(
            path="/tokenize", text_field="prompt", plain={"add_special_tokens": False}, detokenize_path="/detokenize"
        ),
        **_SELF_HOSTED,
    ),
    Profile(
        name="sglang",
        title="SGLang",
        advice="sglang",
        owners=("sglang",),
        traces=r'"matched_stop"',
        doubtful=("seed",),
        prefill=Prefill(request={"continue_final_message": True}),
        thinking=_BY_PREFILL,
        parses_forced_calls=False,
        takes_template_args=True,
        facts={"window": (_MAX_MODEL_LEN,)},
        tokenizer=Tokenizer(
            path="/v1/tokenize",
            text_field="prompt",
            plain={"add_special_tokens": False},
            detokenize_path="/v1/detokenize",
        ),
        **_SELF_HOSTED,
    ),
    Profile(
        name="ollama",
        title="Ollama",
        advice="ollama",
        stops_cut_reasoning=True,
        address=r"([\w-]+\.)?ollama\.com[:/]",
        owners=("library",),
        sign=Lookup("/api/ps", reader="is_ollama_list"),
        traces=r':11434/|fp_ollama|"(done_reason|eval_count)"',
        lacks=SAMPLERS,
        hidden_defaults=OLLAMA_V1_DEFAULTS,
        prefill=Prefill(),
        # A model that can think does so by default, and any other refuses to be told to.
        thinking=ThinkingControl(on={}, off=NO_EFFORT, by_prefill=True),
        tool_choices=(),
        facts={
            "window": (Lookup("/api/ps", reader="ollama_window"),),
            "trained_window": (Lookup("/api/show", reader="ollama_trained_window", posts_model=True),),
            "template": (Lookup("/api/show", reader="ollama_template", posts_model=True),),
            "closes_reply": (Lookup("/api/show", reader="ollama_closes_reply", posts_model=True),),
            "family": (Lookup("/api/show", reader="ollama_family", posts_model=True),),
            "refuses_tools": (Lookup("/api/show", reader="ollama_refuses_tools", posts_model=True),),
        },
        loads_on_request=True,
        window_per_request=True,
        previews_prompt=True,
        **_SELF_HOSTED,
    ),
    Profile(
        name="lm-studio",
        title="LM Studio",
        advice="lm-studio",
        owners=("organization_owner",),
        sign=Lookup("/api/v1/models", reader="is_lm_studio_list"),
        traces=r":1234/",
        names={"repetition_penalty": "repeat_penalty"},
        doubtful=("min_p",),
        facts={"window": (Lookup("/api/v1/models", reader="lm_studio_window"),)},
        loads_on_request=True,
        **_SELF_HOSTED,
    ),
)

PROFILES = {profile.name: profile for profile in _ROWS}

# Presets, the commands and the page take their choices from this type. mypy cannot read a computed Literal.
if TYPE_CHECKING:
    ProfileName = str
else:
    ProfileName = Literal["auto", *PROFILES]
