"""The formats and markers that are known without a template. A new one is a row here."""

from workbench.formats.arguments import Bracketed, Tagged
from workbench.formats.call_format import ENVELOPE, CallFormat
from workbench.formats.patterns import Pair

_PYTHON = Bracketed("Python", "=", python_words=True)
_DEEPSEEK = Pair("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>")
_DSML_CALL = Pair('<｜DSML｜invoke name="{name}">\n', "</｜DSML｜invoke>")
_DSML_ARGUMENTS = Tagged(
    Pair('<｜DSML｜parameter name="{key}" string="{type}">', "</｜DSML｜parameter>\n"),
    type_words=(
        ("string", "true"),
        *((k, "false") for k in ("integer", "number", "boolean", "array", "object", "null")),
    ),
)

HERMES = CallFormat("Hermes", Pair(f"<tool_call>\n{ENVELOPE.opener}", "}\n</tool_call>"), separator="\n")
HARMONY = CallFormat(
    "Harmony",
    Pair(" to=functions.{name}<|channel|>commentary json<|message|>"),
    several=False,
    end="<|call|>",
)

# Models mix wrappers and payloads, so the parser reads any row's payload in any row's wrapper.
FORMATS = (
    HERMES,
    CallFormat(
        "Qwen3-Coder",
        Pair("<tool_call>\n<function={name}>\n", "</function>\n</tool_call>"),
        separator="\n",
        arguments=Tagged(Pair("<parameter={key}>\n", "\n</parameter>\n")),
    ),
    CallFormat(
        "GLM",
        Pair("<tool_call>{name}\n", "</tool_call>"),
        separator="\n",
        arguments=Tagged(Pair("<arg_key>{key}</arg_key>\n<arg_value>", "</arg_value>\n")),
    ),
    CallFormat(
        "Llama 3", Pair('<|python_tag|>{"name": "{name}", "parameters": ', "}"), several=False, end="<|eom_id|>"
    ),
    CallFormat("pythonic", Pair("{name}"), Pair("<|tool_call_start|>[", "]<|tool_call_end|>"), ", ", _PYTHON),
    CallFormat("Llama 4", Pair("{name}"), Pair("<|python_start|>[", "]<|python_end|>"), ", ", _PYTHON),
    CallFormat("Mistral", Pair("[TOOL_CALLS]{name}[ARGS]")),
    CallFormat("Mistral with ids", Pair("[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]")),
    CallFormat("DeepSeek", Pair("<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>", "<｜tool▁call▁end｜>"), _DEEPSEEK),
    *(
        CallFormat(
            "DeepSeek DSML", _DSML_CALL, Pair(f"<｜DSML｜{word}>\n", f"\n</｜DSML｜{word}>"), "\n", _DSML_ARGUMENTS
        )
        for word in ("tool_calls", "function_calls")
    ),
    CallFormat(
        "Kimi",
        Pair("<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>", "<|tool_call_end|>"),
        Pair("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ),
    CallFormat(
        "Gemma 4", Pair("<|tool_call>call:{name}", "<tool_call|>"), arguments=Bracketed("Gemma", ":", ",", '<|"|>')
    ),
    CallFormat(
        "FunctionGemma",
        Pair("<start_function_call>call:{name}", "<end_function_call>"),
        arguments=Bracketed("Gemma", ":", ",", "<escape>"),
    ),
    HARMONY,
)

THINK = Pair("<think>", "</think>")
REASONING = (
    THINK,
    Pair("<thinking>", "</thinking>"),
    Pair("<thought>", "</thought>"),
    Pair("<reasoning>", "</reasoning>"),
    Pair("<seed:think>", "</seed:think>"),
    Pair("<mm:think>", "</mm:think>"),
    Pair("[THINK]", "[/THINK]"),
    Pair("◁think▷", "◁/think▷"),
    Pair("<|channel>", "<channel|>"),
    Pair("<|START_THINKING|>", "<|END_THINKING|>"),
    Pair("<|begin_of_thought|>", "<|end_of_thought|>"),
    Pair("<|inner_prefix|>", "<|inner_suffix|>"),
)

HARMONY_HEADER = ("<|start|>", "<|channel|>", "<|constrain|>")
HARMONY_MESSAGE = "<|message|>"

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
