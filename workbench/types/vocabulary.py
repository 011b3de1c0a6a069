"""This module holds the closed sets of names that presets, records and the page share."""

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
"""With these causes, a limit or a broken stream ended the reply before the model had finished."""

UNREACHABLE = "unreachable"
"""A failure has this code when no HTTP answer came."""

Repair = Literal["continued", "larger_cap", "feedback", "call_from_text", "arguments", "reasoning", "markup", "reason"]
"""These are what the repairing proxy can do to a reply.

`larger_cap` and `feedback` are retries. `arguments` mends those of a call, `reasoning` and `markup` take these out of
the text, and `reason` corrects the finish reason.
"""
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
