"""The markers that model families write. A new dialect is a row here, unless its payload is of a new shape."""

from typing import Literal, NamedTuple

Role = Literal[
    "open",
    "close",
    "function",
    "function_end",
    "parameter",
    "parameter_end",
    "key",
    "key_end",
    "value",
    "value_end",
    "separator",
    "call_id",
    "think",
    "think_end",
    "header",
    "message",
    "token",
]


class Wrapper(NamedTuple):
    """A pair of markers around calls. Any payload is read in any wrapper, since models mix them."""

    dialect: str
    opener: str
    closer: str
    needs_closer: bool = True


HARMONY = Wrapper("Harmony", "", "<|call|>", needs_closer=False)

WRAPPERS = (
    Wrapper("Hermes", "<tool_call>", "</tool_call>"),  # Also SmolLM2, Qwen3-Coder and GLM.
    Wrapper("Llama 3", "<|python_tag|>", "<|eom_id|>", needs_closer=False),
    Wrapper("pythonic", "<|tool_call_start|>", "<|tool_call_end|>"),
    Wrapper("pythonic", "<|python_start|>", "<|python_end|>"),
    Wrapper("Mistral", "[TOOL_CALLS]", "", needs_closer=False),
    Wrapper("DeepSeek", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    Wrapper("DeepSeek", "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
    Wrapper("DeepSeek DSML", "<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"),
    Wrapper("DeepSeek DSML", "<｜DSML｜function_calls>", "</｜DSML｜function_calls>"),
    Wrapper("Kimi", "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    Wrapper("Kimi", "<|tool_call_begin|>", "<|tool_call_end|>"),
    Wrapper("Gemma 4", "<|tool_call>", "<tool_call|>"),
    Wrapper("FunctionGemma", "<start_function_call>", "<end_function_call>"),
    HARMONY,
)

# `{}` stands for a name.
PARTS: dict[Role, tuple[str, ...]] = {
    "function": ("<function={}>", '<｜DSML｜invoke name="{}">'),
    "function_end": ("</function>", "</｜DSML｜invoke>"),
    "parameter": ("<parameter={}>", '<｜DSML｜parameter name="{}">'),
    "parameter_end": ("</parameter>", "</｜DSML｜parameter>"),
    "key": ("<arg_key>",),
    "key_end": ("</arg_key>",),
    "value": ("<arg_value>",),
    "value_end": ("</arg_value>",),
    "separator": ("<｜tool▁sep｜>", "<|tool_call_argument_begin|>", "[ARGS]"),
    "call_id": ("[CALL_ID]",),
}

# These are ordinary words or HTML once misspelt, so only their case, padding and width may vary.
FRAMING: dict[Role, tuple[str, ...]] = {
    "think": ("<think>", "<thinking>", "<thought>", "<reasoning>", "<seed:think>", "[THINK]", "◁think▷", "<|channel>"),
    "think_end": (
        "</think>",
        "</thinking>",
        "</thought>",
        "</reasoning>",
        "</seed:think>",
        "[/THINK]",
        "◁/think▷",
        "<channel|>",
    ),
    "header": ("<|start|>", "<|channel|>", "<|constrain|>"),
    "message": ("<|message|>",),
}

# What models write in a marker's place, in lower case and without punctuation.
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

STRING_TOKENS = ('<|"|>', "<escape>", '＜|"|＞', "＜escape＞")

NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input")
ENVELOPE_KEYS = ("tool_calls", "tool_call", "function_call", "function")
BOOKKEEPING_KEYS = ("id", "type", "index", "call_id", "tool_call_id")
