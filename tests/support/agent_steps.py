"""An agent's growing conversation in each of four APIs, and the truth about which of its steps lost something.

The truth owes nothing to the workbench. Each request also goes to the same model with a window that holds it, and a
step lost something if the small window counted fewer prompt tokens than the large one.
"""

import json
import random
from contextlib import contextmanager

import httpx2

from tests.support.ollama import running_ollama

APIS = ("chat", "ollama-chat", "responses", "anthropic")
LARGE_WINDOW = 4096
TEMPLATE_WITH_TOOLS = '''TEMPLATE """<|im_start|>system
{{ .System }}{{ range .Tools }}
Tool {{ .Function.Name }}: {{ .Function.Description }}{{ end }}<|im_end|>
{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\
</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
OK"""'''
"""It begins the reply, since Ollama gives no counts where a reply of one token ends inside a Chinese character."""

SYSTEM = {"role": "system", "content": "You keep the stock of a bakery."}
_PARAMETERS = {"type": "object", "properties": {"item": {"type": "string"}}}
_FUNCTION = {"name": "stock", "description": "Looks an item up.", "parameters": _PARAMETERS}
_WORDS = ("rye", "flour", "is low", "12 kg", "on shelf 3", "面粉", "还有三袋", "yeast", "due on Friday", "缺货", "ok")


def conversation(seed, steps, words=3):
    """Yields the messages of each step. The user's turns and the tool's results take turns, and some are Chinese."""
    chance = random.Random(seed)

    def text():
        return " ".join(chance.choices(_WORDS, k=chance.randint(1, words)))

    messages = [SYSTEM, {"role": "user", "content": f"Order {seed}: {text()}"}]
    for step in range(steps):
        yield list(messages)
        if step % 2:
            messages += [{"role": "assistant", "content": text()}, {"role": "user", "content": text()}]
            continue
        function = {"name": "stock", "arguments": json.dumps({"item": chance.choice(_WORDS)})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text()})


def request_in(api, messages, *, stream=False):
    """Returns the path and the body that say these chat messages in an API. The reply is one token."""
    common = {"model": "m", "stream": stream, "temperature": 0}
    tools = [{"type": "function", "function": _FUNCTION}]
    if api == "chat":
        return "/v1/chat/completions", common | {"messages": messages, "tools": tools, "max_tokens": 1}
    if api == "ollama-chat":
        turns = [_native(message) for message in messages]
        return "/api/chat", common | {
            "messages": turns,
            "tools": tools,
            "options": {"num_predict": 1, "temperature": 0},
        }
    system, *turns = messages
    if api == "responses":
        asked = {"instructions": system["content"], "input": [_item(turn) for turn in turns], "max_output_tokens": 1}
        return "/v1/responses", common | asked | {"tools": [{"type": "function", **_FUNCTION}]}
    tool = {"name": "stock", "description": _FUNCTION["description"], "input_schema": _PARAMETERS}
    asked = {"system": system["content"], "messages": [_blocks(turn) for turn in turns], "max_tokens": 1}
    return "/v1/messages", common | asked | {"tools": [tool]}


def _arguments(call):
    return json.loads(call["function"]["arguments"])


def _native(message):
    calls = [{"function": {"name": "stock", "arguments": _arguments(call)}} for call in message.get("tool_calls", [])]
    return message | {"tool_calls": calls}


def _item(message):
    if message["role"] == "tool":
        return {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
    for call in message.get("tool_calls", []):
        return {"type": "function_call", "call_id": call["id"], **call["function"]}
    return message


def _blocks(message):
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    for call in message.get("tool_calls", []):
        use = {"type": "tool_use", "id": call["id"], "name": "stock", "input": _arguments(call)}
        return {"role": "assistant", "content": [use]}
    return message


def counted(url, api, messages):
    """Sends one step, and returns the server's count of its prompt."""
    path, body = request_in(api, messages)
    reply = httpx2.post(url + path, json=body, trust_env=False, timeout=300).raise_for_status().json()
    usage = reply.get("usage", {})
    uncached = usage.get("input_tokens", 0) + usage.get("cache_read_input_tokens", 0)
    return reply.get("prompt_eval_count") or usage.get("prompt_tokens") or uncached


@contextmanager
def two_ollamas(gguf, folder, window):
    """Yields the URLs of one Ollama with this window, and of one that holds every step."""
    with (
        running_ollama(gguf, folder / "small", window, TEMPLATE_WITH_TOOLS) as small,
        running_ollama(gguf, folder / "large", LARGE_WINDOW, TEMPLATE_WITH_TOOLS) as large,
    ):
        yield small, large
