"""Each kind of finding: its label on a mark, and the layer that is usually at fault."""

from typing import Literal, NamedTuple

from workbench.messages import say
from workbench.types.record import Finding
from workbench.types.vocabulary import Code, Layer


class Kind(NamedTuple):
    label: str
    layer: Layer
    family: Literal["leak", "syntax", "cut", "seam", "server"]


KINDS: dict[Code, Kind] = {
    "prose_outside_call": Kind(say("parser.label.prose_outside_call"), "prompt", "leak"),
    "malformed_tag": Kind(say("parser.label.malformed_tag"), "decoding", "leak"),
    "fullwidth_symbols": Kind(say("parser.label.fullwidth_symbols"), "decoding", "leak"),
    "tag_as_example": Kind(say("parser.label.tag_as_example"), "prompt", "leak"),
    "reasoning_leak": Kind(say("parser.label.reasoning_leak"), "prompt", "leak"),
    "special_token_leak": Kind(say("parser.label.special_token_leak"), "server", "leak"),
    "role_prefix": Kind(say("parser.label.role_prefix"), "prompt", "leak"),
    "code_fence": Kind(say("parser.label.code_fence"), "prompt", "leak"),
    "missing_close_tag": Kind(say("parser.label.missing_close_tag"), "decoding", "syntax"),
    "orphan_close_tag": Kind(say("parser.label.orphan_close_tag"), "decoding", "syntax"),
    "lenient_json": Kind(say("parser.label.lenient_json"), "decoding", "syntax"),
    "unknown_tool": Kind(say("parser.label.unknown_tool"), "prompt", "syntax"),
    "schema_violation": Kind(say("parser.label.schema_violation"), "prompt", "syntax"),
    "cut_by_length": Kind(say("parser.label.cut_by_length"), "budget", "cut"),
    "cut_by_stop": Kind(say("parser.label.cut_by_stop"), "decoding", "cut"),
    "interrupted": Kind(say("parser.label.interrupted"), "transport", "cut"),
    "unfinished_structure": Kind(say("parser.label.unfinished_structure"), "decoding", "cut"),
    "repetition_loop": Kind(say("parser.label.repetition_loop"), "decoding", "syntax"),
    "empty_output": Kind(say("parser.label.empty_output"), "prompt", "syntax"),
    "reason_mismatch": Kind(say("parser.label.reason_mismatch"), "server", "server"),
    "reasoning_exhausted": Kind(say("parser.label.reasoning_exhausted"), "budget", "cut"),
    "prompt_dropped": Kind(say("parser.label.prompt_dropped"), "server", "server"),
    "call_not_parsed": Kind(say("parser.label.call_not_parsed"), "server", "server"),
    "seam_repeat": Kind(say("parser.label.seam_repeat"), "prompt", "seam"),
    "seam_restart": Kind(say("parser.label.seam_restart"), "prompt", "seam"),
}


def finding(
    code: Code,
    message: str,
    evidence: str = "",
    span: tuple[int, int] | None = None,
    *,
    channel: str = "text",
    layer: Layer | None = None,
) -> Finding:
    """`message` is one full sentence. `layer` overrides the usual one, where the evidence points elsewhere."""
    start, end = span or (None, None)
    layer = layer or KINDS[code].layer
    return Finding(code=code, message=message, layer=layer, evidence=evidence, channel=channel, start=start, end=end)
