"""This module finds whether a server lets tools reach its model, from what it tells and renders without a run."""

from workbench.backends.protocol import Backend
from workbench.backends.tool_names import drops_tools
from workbench.fixes.setup.advice import Seen, SetupAdvice, setup_advice
from workbench.fixes.setup.settings import Fault
from workbench.prompt.turn import Turn

_MESSAGES = [{"role": "user", "content": "Hello."}]
_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up_tide",
        "description": "Gives the next tide at a port.",
        "parameters": {"type": "object", "properties": {"port": {"type": "string", "description": "Its name."}}},
    },
}


def tools_fix(backend: Backend) -> SetupAdvice | None:
    """Returns the setting that a prepared server needs before it takes tools, or None if it shows no such need."""
    fault = _fault_with_tools(backend)
    if fault is None:
        return None
    return setup_advice(fault, backend.capabilities.advice, Seen.of(backend.model))


def _fault_with_tools(backend: Backend) -> Fault | None:
    if not backend.model.takes_tools:
        return "tools_refused"
    prompt = backend.render(Turn(_MESSAGES, tools=[_TOOL])).text
    if prompt:
        return "tools_not_in_prompt" if drops_tools(prompt, [_TOOL]) else None
    renders_without_tools = bool(backend.render(Turn(_MESSAGES)).text)
    return "tools_refused" if renders_without_tools else None
