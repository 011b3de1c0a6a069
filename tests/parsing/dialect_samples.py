"""Writes calls as each model family does. Kept apart from the parser's own tables, so that it can disagree."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from workbench import diagnose


def tool(name, required=(), /, **properties):
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("send_mail", ["to"], to="string", body="string", urgent="boolean", copies="array", options="object"),
    tool("pay_bill", ["payee"], payee="string", amount="integer", rate="number", memo={"type": ["string", "null"]}),
    tool("get_weather", ["city"], city="string", days="integer"),
    tool("list_alarms"),
]


def dump(value):
    return json.dumps(value, ensure_ascii=False)


def plain(value):
    return value if isinstance(value, str) else dump(value)


def named(name, arguments, key="arguments"):
    return dump({"name": name, key: arguments})


def qwen(name, arguments):
    parameters = "".join(f"<parameter={key}>\n{plain(value)}\n</parameter>\n" for key, value in arguments.items())
    return f"<function={name}>\n{parameters}</function>"


def glm(gap):
    def write(name, arguments):
        pairs = (f"<arg_key>{k}</arg_key>{gap}<arg_value>{plain(v)}</arg_value>{gap}" for k, v in arguments.items())
        return name + gap + "".join(pairs)

    return write


def dsml(name, arguments):
    parameters = "".join(
        f'<｜DSML｜parameter name="{key}" string="{dump(isinstance(value, str))}">{plain(value)}</｜DSML｜parameter>\n'
        for key, value in arguments.items()
    )
    return f'<｜DSML｜invoke name="{name}">\n{parameters}</｜DSML｜invoke>'


def python(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def gemma(quote):
    def write(value):
        if isinstance(value, dict):
            return "{" + ",".join(f"{key}:{write(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(write, value)) + "]"
        return quote + value + quote if isinstance(value, str) else dump(value)

    return lambda name, arguments: f"call:{name}{write(arguments)}"


def between(template):
    return lambda name, arguments: template.replace("NAME", name).replace("ARGUMENTS", dump(arguments))


@dataclass(frozen=True)
class Form:
    name: str
    opener: str
    body: Callable[[str, dict], str]
    closer: str = ""
    pad: str = ""
    shares: str | None = None
    """What joins several calls inside one pair of markers. None where each call has its own pair."""
    brackets: tuple[str, str] = ("", "")
    syntax: str = "json"
    again: str = "\n"
    declared: bool = False

    def write(self, *calls):
        bodies = [self.body(*call) for call in calls]
        if self.shares is not None:
            bodies = [self.shares.join(bodies).join(self.brackets)]
        return self.again.join(self.opener + self.pad + body + self.pad + self.closer for body in bodies)

    def read(self, text, finish_reason="stop", **more):
        markers = (self.opener, self.closer) if self.declared else None
        return diagnose(text, finish_reason=finish_reason, **{"tools": TOOLS, "markers": markers} | more)


LIST = {"shares": ", ", "brackets": ("[", "]")}
DEEPSEEK = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
V3 = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\nARGUMENTS\n```<｜tool▁call▁end｜>"
V31 = "<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>ARGUMENTS<｜tool▁call▁end｜>"
KIMI = "<|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|>"
HARMONY = "<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>"
HARMONY_ROLE = "<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>ARGUMENTS<|call|>"

FORMS = [
    Form("hermes", "<tool_call>", named, "</tool_call>", "\n"),
    Form("smollm2", "<tool_call>", named, "</tool_call>", **LIST),
    Form("qwen3-coder", "<tool_call>", qwen, "</tool_call>", "\n", syntax="xml"),
    Form("glm-4.5", "<tool_call>", glm("\n"), "</tool_call>", syntax="xml"),
    Form("glm-4.7", "<tool_call>", glm(""), "</tool_call>", syntax="xml"),
    Form("llama3", "<|python_tag|>", lambda *call: named(*call, "parameters"), shares="; "),
    Form("llama3-function", "", between("<function=NAME>ARGUMENTS</function>")),
    Form("pythonic", "", python, syntax="python", **LIST),
    Form("pythonic-marked", "<|tool_call_start|>", python, "<|tool_call_end|>", syntax="python", **LIST),
    Form("mistral-old", "[TOOL_CALLS]", named, **LIST),
    Form("mistral-new", "[TOOL_CALLS]", between("NAME[ARGS]ARGUMENTS"), again=""),
    Form("mistral-id", "[TOOL_CALLS]", between("NAME[CALL_ID]x8Kq02LmZ[ARGS]ARGUMENTS"), again=""),
    Form("deepseek-v3", DEEPSEEK[0], between(V3), DEEPSEEK[1], shares="\n"),
    Form("deepseek-v3.1", DEEPSEEK[0], between(V31), DEEPSEEK[1], shares=""),
    Form("dsml", "<｜DSML｜function_calls>", dsml, "</｜DSML｜function_calls>", "\n", shares="\n", syntax="xml"),
    Form("kimi", "<|tool_calls_section_begin|>", between(KIMI), "<|tool_calls_section_end|>", shares=""),
    Form("harmony", "", between(HARMONY), again="<|start|>assistant"),
    Form("harmony-role", "", between(HARMONY_ROLE), again=""),
    Form("gemma4", "<|tool_call>", gemma('<|"|>'), "<tool_call|>", syntax="gemma", again=""),
    Form("functiongemma", "<start_function_call>", gemma("<escape>"), "<end_function_call>", syntax="gemma", again=""),
    Form("bare", "", named),
    Form("fenced", "```json", named, "```", "\n"),
    Form("declared", "<<CALL>>", named, "<<END>>", "\n", declared=True),
    Form("declared-tag", "<action>", named, "</action>", declared=True),
]


def calls_of(diagnosis):
    return [(call.name, call.arguments) for call in diagnosis.calls]


def codes_of(diagnosis):
    return {found.code for found in diagnosis.findings}


def same(left, right):
    """Unlike ==, tells 1 from 1.0 and from True."""
    return dump(left) == dump(right)
