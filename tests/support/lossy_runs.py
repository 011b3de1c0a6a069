"""One step of a conversation, written in each of Ollama's four APIs, and runs that lost a part of it."""

from workbench.capture.sizing import budget_of
from workbench.engine.finishing import take_prompt_fits
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Capture, ModelInfo, Run
from workbench.types.rounds import Round, Signals, Usage

ROUTES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "ollama-chat": "/api/chat",
}
SYSTEM = "You keep a shop."
FIRST = "My name is <b>Ada</b>. What is in stock?"


def in_api(api, turns, cap=24):
    """A request with a system prompt and these turns, which are already in that API's form."""
    messages = [{"role": "system", "content": SYSTEM}, *turns]
    fields = {
        "chat": {"messages": messages, "max_tokens": cap, "temperature": 0},
        "responses": {"instructions": SYSTEM, "input": turns, "max_output_tokens": cap, "temperature": 0},
        "anthropic": {"system": SYSTEM, "messages": turns, "max_tokens": cap, "temperature": 0},
        "ollama-chat": {"messages": messages, "stream": False, "options": {"num_predict": cap, "temperature": 0}},
    }
    return {"model": "m"} | fields[api]


def tool_turns(api, name, result, call_id):
    """A call of a tool, and its result."""
    if api == "responses":
        return [
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}"},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]
    if api == "anthropic":
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
        ]
    is_native = api == "ollama-chat"
    call = {"id": call_id, "function": {"name": name, "arguments": {} if is_native else "{}"}}
    answers = {"tool_name": name} if is_native else {"tool_call_id": call_id}
    return [{"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": result} | answers]


def step(api, *results):
    """The user's first request, then a call of each tool with its result. A result is the tool's name and its text."""
    turns = [{"role": "user", "content": FIRST}]
    for number, (name, text) in enumerate(results):
        turns += tool_turns(api, name, text, f"c{number}")
    return in_api(api, turns)


def fitted(api, request, server="ollama", trained=None, **fit):
    """A finished run from behind the proxy, whose prompt fitted as `fit` says."""
    budget = budget_of(request, api)
    usage = Usage(prompt_tokens=fit.get("seen"), completion_tokens=2)
    signals = Signals(finish_reason="stop", done=True, usage=usage)
    round_ = Round(request=request, budget=budget, text="Hello.", kept=(0, 6), signals=signals, usage=usage)
    round_.ending.cause = "complete"
    capture = Capture(api=api, url=f"http://127.0.0.1:9{ROUTES[api]}")
    model = ModelInfo(name="m", backend=server, trained_window=trained)
    run = Run(source="proxy", capture=capture, model=model, rounds=[round_])
    take_prompt_fits(run, [PromptFit(**{"sent": budget.prompt} | fit)])
    return run
