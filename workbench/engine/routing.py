"""With many tools, a first round names the few that the request may need."""

import re
from dataclasses import replace

from workbench.engine.planner import Ask, Planner
from workbench.prompt.compose import Conversation
from workbench.prompt.toolset import Toolset, first_sentence
from workbench.prompt.turn import Constraint
from workbench.types.preset import Decode
from workbench.types.variables import fill

MAX_TOOLS = 10
_SHORT_LIST = 3
_DECODE = Decode(temperature=0, max_tokens=96)


def ask(planner: Planner, toolset: Toolset) -> Ask:
    preset = planner.preset.filled()
    functions = [tool["function"] for tool in toolset.shown]
    listing = "\n".join(f"{function['name']}: {first_sentence(function.get('description'))}" for function in functions)
    wording = preset.prompt.wording.route
    message = {"role": "user", "content": fill(wording, {}, tools=listing, input=preset.input)}
    parts = Conversation(
        [message], {"contract": fill(wording, {}, tools="", input=""), "tools": listing, "input": preset.input}
    )
    plain = planner.plain(parts, _DECODE)
    if not planner.backend.capabilities.grammar and not preset.remedies.constrain:
        return plain
    names = {"type": "array", "items": {"enum": [f["name"] for f in functions]}, "minItems": 1, "maxItems": _SHORT_LIST}
    return replace(plain, turn=replace(plain.turn, constraint=Constraint(names)))


def short_list(reply: str, toolset: Toolset) -> Toolset:
    """The tools that the reply names, in its order."""
    by_name = {tool["function"]["name"]: tool for tool in toolset.shown}
    names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    named = dict.fromkeys(re.findall(rf"(?<![A-Za-z0-9_])(?:{names})(?![A-Za-z0-9_])", reply))
    return replace(toolset, shown=[by_name[name] for name in named][:MAX_TOOLS])
