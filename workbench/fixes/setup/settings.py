"""This table holds each server's setting for each fault of a set-up, with the page that documents it.

A row's sentence is the entry `SERVER.FAULT` of the `advice` catalogue. A fault with no row gets `any.FAULT`.
"""

from typing import Literal, NamedTuple

Fault = Literal[
    "tools_refused",  # A request with tools gets an error.
    "tools_not_in_prompt",
    "results_not_in_prompt",
    "messages_not_in_prompt",  # The template leaves them out, though the window has room.
    "calls_not_parsed",
    "streamed_calls_not_parsed",  # The same call is parsed when it is not streamed.
    "reasoning_in_answer",
    "turn_not_ended",  # The model writes on past its turn, or a token of the template stands in the text.
    "server_cap",
    "cap_name_ignored",
    "cut_not_reported",
    "stops_ignored",
    "stops_in_reasoning",
    "schema_not_enforced",
    "window",  # It is too small for the prompt.
    "window_cuts_silently",
    "no_prefill",
]


class Setting(NamedTuple):
    """A setting is what to give a server, and what to take away from it."""

    add: str
    """Its slots are `{size}`, `{tool_parser}`, `{reasoning_parser}`, `{template}` and `{modelfile}`."""
    source: str
    remove: tuple[str, ...] = ()
    """These flags cause the fault, if the server was started with them."""


_LLAMA = "https://github.com/ggml-org/llama.cpp/blob/master/tools/server/README.md"
_LLAMA_TOOLS = "https://github.com/ggml-org/llama.cpp/blob/master/docs/function-calling.md"
_OLLAMA_MODELFILE = "https://docs.ollama.com/modelfile"
_OLLAMA_WINDOW = "https://docs.ollama.com/context-length"
_VLLM_FLAGS = "https://docs.vllm.ai/en/latest/configuration/engine_args/"
_VLLM_TOOLS = "https://docs.vllm.ai/en/latest/features/tool_calling/"
_VLLM_REASONING = "https://docs.vllm.ai/en/latest/features/reasoning_outputs/"
_VLLM_SCHEMAS = "https://docs.vllm.ai/en/latest/features/structured_outputs/"
_SGLANG_FLAGS = "https://docs.sglang.io/docs/advanced_features/server_arguments"
_SGLANG_TOOLS = "https://docs.sglang.io/docs/advanced_features/tool_parser"
_SGLANG_REASONING = "https://docs.sglang.io/docs/advanced_features/separate_reasoning"
_LM_STUDIO = "https://lmstudio.ai/docs/developer"
_LM_STUDIO_TOOLS = "https://lmstudio.ai/docs/developer/openai-compat/tools"
_LLAMA_PYTHON = "https://github.com/abetlen/llama-cpp-python"
_MLX = "https://github.com/ml-explore/mlx-lm/blob/main/mlx_lm/SERVER.md"
_TGI = "https://github.com/huggingface/text-generation-inference/blob/main/docs/source/reference/launcher.md"

_OTHER_TEMPLATE = ("--chat-template", "--chat-template-file")
_LLAMA_TEMPLATE = Setting("--jinja {template}", _LLAMA_TOOLS, _OTHER_TEMPLATE)
_MODELFILE = Setting("{modelfile}", _OLLAMA_MODELFILE)
_VLLM_PARSER = Setting("--enable-auto-tool-choice --tool-call-parser {tool_parser}", _VLLM_TOOLS)
_VLLM_TEMPLATE = Setting("--chat-template chat_template.jinja", _VLLM_TOOLS, ("--chat-template",))
_SGLANG_PARSER = Setting("--tool-call-parser {tool_parser}", _SGLANG_TOOLS)
_SGLANG_TEMPLATE = Setting("--chat-template chat_template.jinja", _SGLANG_TOOLS, ("--chat-template",))

SETTINGS: dict[str, dict[Fault, Setting]] = {
    "llama-server": {
        "tools_refused": Setting("--jinja", _LLAMA_TOOLS, ("--no-jinja",)),
        "tools_not_in_prompt": _LLAMA_TEMPLATE,
        "results_not_in_prompt": _LLAMA_TEMPLATE,
        "messages_not_in_prompt": Setting("--jinja", _LLAMA, _OTHER_TEMPLATE),
        "calls_not_parsed": Setting("--jinja --no-skip-chat-parsing", _LLAMA, ("--skip-chat-parsing",)),
        "reasoning_in_answer": Setting(
            "--jinja --reasoning-format deepseek", _LLAMA, ("--no-jinja", "--reasoning-format", "--skip-chat-parsing")
        ),
        "turn_not_ended": Setting("--jinja", _LLAMA, (*_OTHER_TEMPLATE, "--special", "--ignore-eos")),
        "server_cap": Setting("--n-predict -1", _LLAMA, ("--n-predict",)),
        "schema_not_enforced": Setting("--jinja --no-skip-chat-parsing", _LLAMA, ("--skip-chat-parsing",)),
        "window": Setting("--ctx-size {size} --parallel 1", _LLAMA),
        "window_cuts_silently": Setting(
            "--no-context-shift --ctx-size {size} --parallel 1", _LLAMA, ("--context-shift",)
        ),
        "no_prefill": Setting("--prefill-assistant", _LLAMA, ("--no-prefill-assistant",)),
    },
    "ollama": {
        "tools_refused": _MODELFILE,
        "tools_not_in_prompt": _MODELFILE,
        "results_not_in_prompt": _MODELFILE,
        "messages_not_in_prompt": _MODELFILE,
        "calls_not_parsed": _MODELFILE,
        "reasoning_in_answer": _MODELFILE,
        "turn_not_ended": _MODELFILE,
        "server_cap": Setting("PARAMETER num_predict -1", _OLLAMA_MODELFILE),
        "window": Setting("OLLAMA_CONTEXT_LENGTH={size}", _OLLAMA_WINDOW),
        "window_cuts_silently": Setting("OLLAMA_CONTEXT_LENGTH={size}", _OLLAMA_WINDOW),
        "no_prefill": _MODELFILE,
    },
    "vllm": {
        "tools_refused": _VLLM_PARSER,
        "tools_not_in_prompt": _VLLM_TEMPLATE,
        "results_not_in_prompt": _VLLM_TEMPLATE,
        "calls_not_parsed": _VLLM_PARSER,
        "streamed_calls_not_parsed": _VLLM_PARSER,
        "reasoning_in_answer": Setting("--reasoning-parser {reasoning_parser}", _VLLM_REASONING),
        "turn_not_ended": Setting("--generation-config auto", _VLLM_FLAGS, ("--chat-template",)),
        "server_cap": Setting("--generation-config vllm", _VLLM_FLAGS, ("--override-generation-config",)),
        "schema_not_enforced": Setting("", _VLLM_SCHEMAS),
        "window": Setting("--max-model-len {size}", _VLLM_FLAGS),
        "window_cuts_silently": Setting("--max-model-len {size}", _VLLM_FLAGS),
    },
    "sglang": {
        "tools_refused": _SGLANG_PARSER,
        "tools_not_in_prompt": _SGLANG_TEMPLATE,
        "results_not_in_prompt": _SGLANG_TEMPLATE,
        "calls_not_parsed": _SGLANG_PARSER,
        "streamed_calls_not_parsed": _SGLANG_PARSER,
        "reasoning_in_answer": Setting("--reasoning-parser {reasoning_parser}", _SGLANG_REASONING),
        "turn_not_ended": Setting("", _SGLANG_FLAGS, ("--chat-template",)),
        "server_cap": Setting("", _SGLANG_FLAGS, ("--preferred-sampling-params",)),
        "schema_not_enforced": Setting("--grammar-backend xgrammar", _SGLANG_FLAGS),
        "window": Setting("--context-length {size}", _SGLANG_FLAGS),
        "window_cuts_silently": Setting("--context-length {size}", _SGLANG_FLAGS, ("--allow-auto-truncate",)),
    },
    # LM Studio is set in its window, so there is nothing to copy.
    "lm-studio": {
        "tools_not_in_prompt": Setting("", _LM_STUDIO_TOOLS),
        "calls_not_parsed": Setting("", _LM_STUDIO_TOOLS),
        "reasoning_in_answer": Setting("", _LM_STUDIO),
        "server_cap": Setting("", _LM_STUDIO),
        "window": Setting("", _LM_STUDIO),
        "window_cuts_silently": Setting("", _LM_STUDIO),
    },
    "llama-cpp-python": {
        "calls_not_parsed": Setting('chat_format="chatml-function-calling"', _LLAMA_PYTHON),
        "turn_not_ended": Setting("", _LLAMA_PYTHON),
        "window": Setting("n_ctx={size}", _LLAMA_PYTHON),
    },
    "mlx": {"server_cap": Setting("--max-tokens {size}", _MLX), "window": Setting("", _MLX)},
    "tgi": {"window": Setting("--max-total-tokens {size}", _TGI)},
    "transformers": {
        "calls_not_parsed": Setting("", ""),
        "reasoning_in_answer": Setting("", ""),
        "turn_not_ended": Setting("", ""),
        "window": Setting("", ""),
    },
    "hosted": {
        "tools_refused": Setting("", ""),
        "tools_not_in_prompt": Setting("", ""),
        "results_not_in_prompt": Setting("", ""),
        "calls_not_parsed": Setting("", ""),
        "reasoning_in_answer": Setting("", ""),
        "turn_not_ended": Setting("", ""),
        "server_cap": Setting("", ""),
        "window": Setting("", ""),
        "window_cuts_silently": Setting("", ""),
    },
    "local": {"calls_not_parsed": Setting("", ""), "window": Setting("", "")},
}
"""The keys are the values of `Capabilities.advice` and `Tool.setup`. An unknown server, `generic`, has no rows."""
