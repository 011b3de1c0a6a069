"""This module is the routing remedy: among many tools, a first round names the few that the request may need."""

import re
from dataclasses import replace

from workbench.engine.planner import Ask, Planner
from workbench.prompt.compose import Conversation
from workbench.prompt.toolset import Toolset, first_sentence
from workbench.prompt.turn import Constraint
from workbench.types.preset import Decode
from workbench.types.variables import fill

MAX_TOOLS = 10
"""Up to this many tools are shown at once. With more, a preset that routes has the model choose first."""
_SHORT_LIST = 3
"""Under a constraint, the model names at most this many tools."""
_DECODE = Decode(temperature=0, max_tokens=96)


def ask(planner: Planner, toolset: Toolset) -> Ask:
    """Returns the ask that has the model name tools. Where decoding can be constrained, it can name only real ones."""
    preset = planner.preset.filled()
    functions = [tool["function"] for tool in toolset.shown]
    listing = "\n".join(f"{function['name']}: {first_sentence(function.get('description'))}" for function in functions)
    wording = preset.prompt.wording.route
    message = {"role": "user", "content": fill(wording, {}, tools=listing, input=preset.input)}
    contract = fill(wording, {}, tools="", input="")
    conversation = Conversation([message], {"contract": contract, "tools": listing, "input": preset.input})
    # A thought would use up this round's small cap.
    thinking = None if preset.decode_in_use().thinking is None else "off"
    unconstrained = planner.plain(conversation, _DECODE.model_copy(update={"thinking": thinking}))
    if not planner.backend.capabilities.grammar and not preset.remedies.constrain:
        return unconstrained
    names = [function["name"] for function in functions]
    schema = {"type": "array", "items": {"enum": names}, "minItems": 1, "maxItems": _SHORT_LIST}
    turn = replace(unconstrained.turn, constraint=Constraint(schema))
    return replace(unconstrained, turn=turn)


def short_list(reply: str, toolset: Toolset) -> Toolset:
    """Returns the tools that the reply names, in its order."""
    by_name = {tool["function"]["name"]: tool for tool in toolset.shown}
    longest_first = sorted(by_name, key=len, reverse=True)
    any_name = "|".join(map(re.escape, longest_first))
    mentions = re.findall(rf"(?<![A-Za-z0-9_])(?:{any_name})(?![A-Za-z0-9_])", reply)
    chosen = [by_name[name] for name in dict.fromkeys(mentions)]
    return replace(toolset, shown=chosen[:MAX_TOOLS])
