"""These tables say what each server calls its parser for a model's calls or reasoning, and how to know the format.

The names are those that the servers register: vLLM in `vllm/tool_parsers/__init__.py` and `vllm/reasoning/__init__.py`,
SGLang in `function_call_parser.py` and `reasoning_parser.py`, and Ollama in `model/parsers` and `model/renderers`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench.formats.builtin import END_TOKENS


class Family(NamedTuple):
    """A family is the models that write calls, or reasoning, in one way. A server with no parser for it has ""."""

    name: str
    signs: tuple[str, ...]
    """A reply or a chat template in this format holds every one of these."""
    models: str
    """This pattern matches the names of its models, written in lower case with no hyphens, underscores or spaces."""
    vllm: str = ""
    sglang: str = ""
    ollama: str = ""
    """The lines of a Modelfile that choose code which Ollama has built in."""

    def parser(self, server: str) -> str:
        return {"vllm": self.vllm, "sglang": self.sglang}.get(server, "")


def _built_in(renderer: str, parser: str = "") -> str:
    return f"RENDERER {renderer}\nPARSER {parser or renderer}"


# The first row that fits is taken, so one whose signs include another's stands before it.
CALLS = (
    Family("Seed", ("<seed:tool_call>",), "seedoss", "seed_oss"),
    Family("MiniMax", ("<minimax:tool_call>",), "minimaxm2", "minimax_m2", "minimax-m2"),
    Family(
        "Qwen3-Coder",
        ("<function=", "<parameter="),
        r"qwen3coder|qwen3\.[56]",
        "qwen3_coder",
        "qwen3_coder",
        _built_in("qwen3-coder"),
    ),
    Family("GLM", ("<arg_key>",), r"glm4\.[567]|glm5", "glm45", "glm45", _built_in("glm-4.7")),
    Family("DeepSeek V4", ("<｜DSML｜tool_calls>",), "deepseekv4", "deepseek_v4", "deepseekv4"),
    Family("DeepSeek V3.2", ("｜DSML｜",), r"deepseekv3\.2", "deepseek_v32", "deepseekv32"),
    Family(
        "DeepSeek V3",
        ("<｜tool▁sep｜>", "```json"),
        r"deepseek(v3(?!\.)|r1(?!.*(qwen|llama)))",
        "deepseek_v3",
        "deepseekv3",
    ),
    Family(
        "DeepSeek V3.1",
        ("<｜tool▁sep｜>",),
        r"deepseekv3\.1",
        "deepseek_v31",
        "deepseekv31",
        _built_in("deepseek3.1", "deepseek3"),
    ),
    Family("Kimi", ("<|tool_call_begin|>",), "kimik2", "kimi_k2", "kimi_k2"),
    Family(
        "FunctionGemma", ("<start_function_call>",), "functiongemma", "functiongemma", "", _built_in("functiongemma")
    ),
    Family("Gemma 4", ("<|tool_call>",), "gemma4(?!b)", "gemma4", "gemma4", _built_in("gemma4")),
    Family("Harmony", ("to=functions.",), "gptoss", "openai", "gpt-oss"),
    Family("LFM2", ("<|tool_call_start|>",), "lfm2", "lfm2", "lfm2", _built_in("lfm2")),
    Family("Llama 4", ("<|python_start|>",), "llama4", "llama4_pythonic", "pythonic"),
    Family("Mistral", ("[TOOL_CALLS]",), "(mi|mini|dev|magi|code)stral|mixtral", "mistral", "mistral"),
    Family("Granite 3", ("<|tool_call|>",), "granite3", "granite"),
    Family("Hermes", ("<tool_call>",), "hermes|qwen|qwq|smollm|granite", "hermes", "qwen25"),
    Family("Llama 3", ("<|python_tag|>",), "llama3", "llama3_json", "llama3"),
)

# Servers strip special tokens from the text, which leaves these calls with no marker.
_BARE_CALLS = {
    "Llama 3": re.compile(r'\s*\{\s*"(name|type)".*"parameters"\s*:', re.DOTALL),  # {"name": "f", "parameters": {}}
    "Mistral": re.compile(r'\s*\[\s*\{\s*"name"'),  # [{"name": "f", "arguments": {}}]
}
_PYTHONIC = Family("pythonic", (), "", "pythonic", "pythonic")
_PYTHON_CALLS = re.compile(r"\s*\[[\w.]+\((\w+\s*=|\))")  # [get_weather(city="Oslo")]

REASONING = (
    Family("Seed", ("</seed:think>",), "seedoss", "seed_oss"),
    Family("Mistral", ("[/THINK]",), "magistral", "mistral", "mistral"),
    Family("Kimi", ("◁/think▷",), "kimivl", "", "kimi"),
    Family("Gemma 4", ("<channel|>",), "gemma4(?!b)", "gemma4", "gemma4"),
    Family("Harmony", ("<|channel|>",), "gptoss", "openai_gptoss", "gpt-oss"),
    Family("Command", ("<|END_THINKING|>",), "commanda", "cohere_command3", "cohere_command4"),
)
"""Each of these has markers of its own."""

THINK_TAGS = (
    Family("DeepSeek R1", (), "deepseek(r1|distill)|qwq", "deepseek_r1", "deepseek-r1"),
    Family("DeepSeek V4", (), "deepseekv4", "deepseek_v4", "deepseek-v4"),
    Family("DeepSeek V3", (), "deepseekv3", "deepseek_v3", "deepseek-v3"),
    Family("GLM", (), r"glm4\.[567]|glm5", "glm45", "glm45"),
    Family("Kimi K2", (), "kimik2", "kimi_k2", "kimi_k2"),
    Family("MiniMax", (), "minimaxm2", "minimax_m2", "minimax"),
    Family("Qwen3", (), "qwen3|smollm3", "qwen3", "qwen3"),
)
"""All of these write `<think>`, so only the model's name tells them apart."""
_OPENED_BY_THE_TEMPLATE = THINK_TAGS[0]
_OPENED_BY_THE_MODEL = THINK_TAGS[-1]

_SIGNS = [sign for family in (*CALLS, *REASONING) for sign in family.signs if not sign.startswith("`")]
MARKERS = tuple(dict.fromkeys([*_SIGNS, *END_TOKENS, "<think>", "</think>"]))
"""Each of these helps to choose a parser or a stop, also where a report only mentions it."""


def call_family(reply: str, template: str, model: str) -> Family | None:
    """Returns the family by what the model wrote, or else by its template, or else by its name."""
    return _by_signs(CALLS, reply) or _of_bare_call(reply) or _by_signs(CALLS, template) or _by_name(CALLS, model)


def reasoning_family(reply: str, template: str, model: str) -> Family | None:
    """Returns the family by the markers that the model wrote, or else by its template's, or else by its name."""
    for text in (reply, template):
        if family := _by_signs(REASONING, text):
            return family
        if "<think>" in text:
            return _by_name(THINK_TAGS, model) or _OPENED_BY_THE_MODEL
        if "</think>" in text:
            return _by_name(THINK_TAGS, model) or _OPENED_BY_THE_TEMPLATE
    return _by_name((*REASONING, *THINK_TAGS), model)


def is_named(pattern: str, model: str) -> bool:
    return bool(re.search(pattern, re.sub(r"[-_ ]", "", model.lower())))


def _by_signs(families: Sequence[Family], text: str) -> Family | None:
    return next((family for family in families if all(sign in text for sign in family.signs)), None)


def _by_name(families: Sequence[Family], model: str) -> Family | None:
    return next((family for family in families if is_named(family.models, model)), None)


def _of_bare_call(reply: str) -> Family | None:
    if _PYTHON_CALLS.match(reply):
        return _PYTHONIC
    for family in CALLS:
        pattern = _BARE_CALLS.get(family.name)
        if pattern and pattern.match(reply):
            return family
    return None
