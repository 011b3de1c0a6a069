"""Each kind of finding: its label on a mark, and the layer that is usually at fault."""

from typing import Literal, NamedTuple

from workbench.types.record import Finding
from workbench.types.vocabulary import Code, Layer


class Kind(NamedTuple):
    label: str
    layer: Layer
    family: Literal["leak", "syntax", "cut", "seam", "server"]


KINDS: dict[Code, Kind] = {
    "prose_outside_call": Kind("prose outside call", "prompt", "leak"),
    "malformed_tag": Kind("malformed tag", "decoding", "leak"),
    "fullwidth_symbols": Kind("full-width symbol", "decoding", "leak"),
    "tag_as_example": Kind("tag as example", "prompt", "leak"),
    "reasoning_leak": Kind("reasoning in answer", "prompt", "leak"),
    "special_token_leak": Kind("special token", "server", "leak"),
    "role_prefix": Kind("role name", "prompt", "leak"),
    "code_fence": Kind("code fence", "prompt", "leak"),
    "missing_close_tag": Kind("missing closer", "decoding", "syntax"),
    "orphan_close_tag": Kind("orphan closer", "decoding", "syntax"),
    "lenient_json": Kind("repaired JSON", "decoding", "syntax"),
    "unknown_tool": Kind("unknown tool", "prompt", "syntax"),
    "schema_violation": Kind("breaks schema", "prompt", "syntax"),
    "cut_by_length": Kind("cut", "budget", "cut"),
    "cut_by_stop": Kind("cut by stop string", "decoding", "cut"),
    "interrupted": Kind("interrupted", "transport", "cut"),
    "unfinished_structure": Kind("left open", "decoding", "cut"),
    "repetition_loop": Kind("loop", "decoding", "syntax"),
    "empty_output": Kind("empty", "prompt", "syntax"),
    "reason_mismatch": Kind("wrong reason", "server", "server"),
    "reasoning_exhausted": Kind("thinking used the budget", "budget", "cut"),
    "prompt_dropped": Kind("prompt dropped", "server", "server"),
    "seam_repeat": Kind("repeat", "prompt", "seam"),
    "seam_restart": Kind("restart", "prompt", "seam"),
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
