"""How many replies that real chat templates write are read flawlessly: `python -m benchmarks.templates FOLDER`.

Each `.jinja` file in the folder renders a turn with one call and with two. The replies are read as they are, with
every marker renamed, and cut at every character.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import workbench
from workbench.formats.templates.chat import render_chat
from workbench.types.errors import InputError
from workbench.types.prefix import shared_length
from workbench.types.schemas import Json

QUESTION = "Please see to it."
END = "<|end_of_this_turn|>"
CALLS: list[Json] = [
    {"name": "hire_van", "arguments": {"depot": "East Dock 上海", "hours": 1200, "insured": True, "stops": ["a", "b"]}},
    {"name": "text_driver", "arguments": {"words": "Gate 4, by the crane.", "version": "3.10"}},
]
_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array"}
_TAG = re.compile(r"<[^<>\s'\"{}%]{2,60}[ >]|\[/?[A-Z][A-Z_]{2,40}\]")
_FIELD_WORDS = {"s", "name", "type"}


def tool(call: Json) -> Json:
    properties = {key: {"type": _TYPES[type(value)], "description": key} for key, value in call["arguments"].items()}
    for schema in properties.values():
        schema |= {"items": {"type": "string"}} if schema["type"] == "array" else {}
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": call["name"], "description": "A tool.", "parameters": parameters}}


TOOLS = [tool(call) for call in CALLS]


def renamed(source: str) -> str:
    """The template with other words in all its markers, so that no table can know them."""

    def rotated(word: re.Match[str]) -> str:
        return word[0] if word[0] in _FIELD_WORDS else word[0].translate(str.maketrans("aeiouAEIOU", "eiouaEIOUA"))

    return _TAG.sub(lambda tag: re.sub("[A-Za-z]+", rotated, tag[0]), source)


def replies(source: str) -> Iterator[tuple[str, list[Json]]]:
    """What the template writes for a turn of calls, less the prompt before it and the end of the turn."""

    def after_question(*turns: Json) -> str:
        variables = {"bos_token": "", "eos_token": END, "add_generation_prompt": not turns}
        return render_chat(source, [{"role": "user", "content": QUESTION}, *turns], TOOLS, variables).split(QUESTION)[
            -1
        ]

    for calls in (CALLS[:1], CALLS):
        with suppress(InputError):
            entries = [{"id": f"call{n}abcd", "type": "function", "function": call} for n, call in enumerate(calls)]
            cue = after_question()
            turn = after_question({"role": "assistant", "content": "", "tool_calls": entries})
            start = shared_length(cue, turn)
            if start < len(cue) and (inside := re.search(r"[<\[][^<>\[\]]*\Z", turn[:start])):
                start = inside.start()
            in_words = after_question({"role": "assistant", "content": "Done."}).rpartition("Done.")[2]
            # Some templates write the next header after any turn.
            ends = [END, cue, *(_TAG.findall(in_words.replace(END, "").removesuffix(cue))[-1:] or [in_words])]
            last = turn.rfind("stops" if len(calls) == 1 else "words")
            end = min((at for text in ends if text and (at := turn.find(text, last)) >= 0), default=len(turn))
            if all(call["name"] in turn for call in calls):
                yield turn[start:end].strip(), calls


def measure(name: str, source: str, counts: Counter[str]) -> None:
    for reply, calls in replies(source):
        counts["replies"] += 1
        for label, template in (("by the table alone", None), ("with the template", source)):
            found = workbench.diagnose(reply, tools=TOOLS, finish_reason="stop", template=template)
            flawless = [call.model_dump() for call in found.calls] == calls and not found.findings
            counts[label] += flawless
        if not flawless:
            print(f"  missed {name}: {found.outcome} {[finding.code for finding in found.findings]}")
        for end in range(len(reply)):
            cut = workbench.diagnose(reply[:end], tools=TOOLS, finish_reason="stop", template=source).calls
            counts["cuts"] += 1
            if [call.model_dump() for call in cut] != calls[: len(cut)]:
                counts["wrong calls"] += 1
                print(f"  wrong call {name}: {reply[:end]!r}")


def main(folder: str) -> int:
    wrong = 0
    for label, change in (("as published", str), ("markers renamed", renamed)):
        counts: Counter[str] = Counter({"wrong calls": 0})
        for path in sorted(Path(folder).glob("*.jinja")):
            measure(path.stem, change(path.read_text(encoding="utf-8")), counts)
        print(f"{label}: {dict(counts)}")
        wrong += counts["wrong calls"]
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
