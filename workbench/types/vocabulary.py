"""The closed sets of names that presets, records and the page share."""

from typing import Literal

Outcome = Literal["calls", "data", "text", "truncated", "invalid", "failed"]
USABLE: tuple[Outcome, ...] = ("calls", "data", "text")

Cause = Literal[
    "complete",
    "stop_sequence",
    "max_tokens",
    "context_full",
    "server_limit",
    "dropped",
    "cancelled",
    "filtered",
    "error",
    "unknown",
]

CUTS: tuple[Cause, ...] = ("max_tokens", "context_full", "server_limit", "dropped")

UNREACHABLE = "unreachable"
"""The code of a failure in which no HTTP answer came."""

Layer = Literal["prompt", "budget", "decoding", "server", "transport", "parser"]

Code = Literal[
    "prose_outside_call",
    "malformed_tag",
    "fullwidth_symbols",
    "tag_as_example",
    "reasoning_leak",
    "special_token_leak",
    "role_prefix",
    "code_fence",
    "missing_close_tag",
    "orphan_close_tag",
    "lenient_json",
    "unknown_tool",
    "schema_violation",
    "cut_by_length",
    "cut_by_stop",
    "interrupted",
    "unfinished_structure",
    "repetition_loop",
    "empty_output",
    "reason_mismatch",
    "reasoning_exhausted",
    "prompt_dropped",
    "call_not_parsed",
    "seam_repeat",
    "seam_restart",
]

Repair = Literal["continued", "larger_cap", "feedback", "call_from_text", "arguments", "reasoning", "markup", "reason"]
RepairResult = Literal["repaired", "failed"]

StageName = Literal[
    "reasoning",
    "tool_calls_field",
    "exact_tags",
    "broken_tags",
    "code_fence",
    "bare_json",
    "symbols",
    "strict_json",
    "lenient_json",
    "schema",
]
