"""This module lists the formats and markers that are known without a template. A new one is a row here."""

from workbench.formats.arguments import Bracketed, Tagged
from workbench.formats.call_format import ENVELOPE, CallFormat
from workbench.formats.patterns import Markers

_PYTHON = Bracketed("Python", "=", python_words=True)
_DEEPSEEK = Markers("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
_DSML_CALL = Markers('<｜DSML｜invoke name="{name}">\n', "</｜DSML｜invoke>")
_DSML_ARGUMENTS = Tagged(
    Markers('<｜DSML｜parameter name="{key}" string="{type}">', "</｜DSML｜parameter>\n"),
    type_words=(
        ("string", "true"),
        *((kind, "false") for kind in ("integer", "number", "boolean", "array", "object", "null")),
    ),
)

HERMES = CallFormat("Hermes", Markers(f"<tool_call>\n{ENVELOPE.opener}", "}\n</tool_call>"), separator="\n")
HARMONY = CallFormat(
    "Harmony",
    Markers(" to=functions.{name}<|channel|>commentary json<|message|>"),
    several=False,
    end="<|call|>",
)

# Models mix wrappers and payloads, so the parser reads any row's payload in any row's wrapper.
FORMATS = (
    HERMES,
    CallFormat(
        "Qwen3-Coder",
        Markers("<tool_call>\n<function={name}>\n", "</function>\n</tool_call>"),
        separator="\n",
        arguments=Tagged(Markers("<parameter={key}>\n", "\n</parameter>\n")),
    ),
    CallFormat(
        "GLM",
        Markers("<tool_call>{name}\n", "</tool_call>"),
        separator="\n",
        arguments=Tagged(Markers("<arg_key>{key}</arg_key>\n<arg_value>", "</arg_value>\n")),
    ),
    CallFormat(
        "Llama 3", Markers('<|python_tag|>{"name": "{name}", "parameters": ', "}"), several=False, end="<|eom_id|>"
    ),
    CallFormat("pythonic", Markers("{name}"), Markers("<|tool_call_start|>[", "]<|tool_call_end|>"), ", ", _PYTHON),
    CallFormat("Llama 4", Markers("{name}"), Markers("<|python_start|>[", "]<|python_end|>"), ", ", _PYTHON),
    CallFormat("Mistral", Markers("[TOOL_CALLS]{name}[ARGS]")),
    CallFormat("Mistral with ids", Markers("[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]")),
    CallFormat("DeepSeek", Markers("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>", "<｜tool▁call▁end｜>"), _DEEPSEEK),
    *(
        CallFormat(
            "DeepSeek DSML", _DSML_CALL, Markers(f"<｜DSML｜{word}>\n", f"\n</｜DSML｜{word}>"), "\n", _DSML_ARGUMENTS
        )
        for word in ("tool_calls", "function_calls")
    ),
    CallFormat(
        "Kimi",
        Markers("<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>", "<|tool_call_end|>"),
        Markers("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ),
    CallFormat(
        "Gemma 4", Markers("<|tool_call>call:{name}", "<tool_call|>"), arguments=Bracketed("Gemma", ":", ",", '<|"|>')
    ),
    CallFormat(
        "FunctionGemma",
        Markers("<start_function_call>call:{name}", "<end_function_call>"),
        arguments=Bracketed("Gemma", ":", ",", "<escape>"),
    ),
    HARMONY,
)

THINK = Markers("<think>", "</think>")
REASONING = (
    THINK,
    Markers("<thinking>", "</thinking>"),
    Markers("<thought>", "</thought>"),
    Markers("<reasoning>", "</reasoning>"),
    Markers("<seed:think>", "</seed:think>"),
    Markers("<mm:think>", "</mm:think>"),
    Markers("[THINK]", "[/THINK]"),
    Markers("◁think▷", "◁/think▷"),
    Markers("<|channel>", "<channel|>"),
    Markers("<|START_THINKING|>", "<|END_THINKING|>"),
    Markers("<|begin_of_thought|>", "<|end_of_thought|>"),
    Markers("<|inner_prefix|>", "<|inner_suffix|>"),
)

HARMONY_HEADER = ("<|start|>", "<|channel|>", "<|constrain|>")
HARMONY_MESSAGE = "<|message|>"

# This maps what models write in a marker's place to the marker's own word, both in lower case and with letters only.
MISNAMED = {
    "functioncall": "toolcall",
    "tooluse": "toolcall",
    "toolcode": "toolcall",
    "tools": "toolcall",
    "tool": "toolcall",
    "minimaxtoolcall": "toolcall",
    "seedtoolcall": "toolcall",
    "param": "parameter",
    "func": "function",
}

# Any `<|name|>` is a control token too.
CONTROL_TOKENS = (
    "<start_of_turn>",
    "<end_of_turn>",
    "<|turn>",
    "<turn|>",
    "<bos>",
    "<eos>",
    "</s>",
    "[INST]",
    "[/INST]",
    "[gMASK]",
    "<sop>",
)

# The tokens that end a turn. A server that does not know its model's own leaves it at the end of the answer.
END_TOKENS = (
    "<|im_end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|end|>",
    "<|return|>",
    "<|END_OF_TURN_TOKEN|>",
    "<｜end▁of▁sentence｜>",
    "<end_of_turn>",
    "<turn|>",
    "<eos>",
    "</s>",
)

# What follows one of these is someone else's turn, made up by the model.
OTHER_TURNS = (
    "<|user|>",
    "<|observation|>",
    "<｜User｜>",
    "<tool_response>",
    "<|tool_response>",
    "<start_function_response>",
    "<｜tool▁outputs▁begin｜>",
    "[TOOL_RESULTS]",
    "[INST]",
)

# Gemma's formats write these tokens in place of quotes. The last two are their full-width forms.
STRING_TOKENS = ('<|"|>', "<escape>", '＜|"|＞', "＜escape＞")

# These are the keys of a call in JSON: for the tool's name, for its arguments, for an object that only wraps calls, and
# for ids and the like, which are ignored.
NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input")
ENVELOPE_KEYS = ("tool_calls", "tool_call", "function_call", "function")
BOOKKEEPING_KEYS = ("id", "type", "index", "call_id", "tool_call_id")
