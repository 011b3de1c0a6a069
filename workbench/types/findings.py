"""This module has one row for each kind of finding. Verdicts, retries, fixes, views and metrics all read it.

A finding's sentences are in `messages/LANGUAGE/findings.toml`. Its detector reports it by its code.
"""

from dataclasses import dataclass
from typing import Literal

from workbench.messages import Message, say

Layer = Literal["prompt", "budget", "decoding", "server", "transport", "parser"]
Family = Literal["leak", "syntax", "cut", "seam", "server", "suspicion"]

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
    "window_nearly_full",
    "call_not_parsed",
    "seam_repeat",
    "seam_restart",
    "invented_value",
]
"""These are the keys of KINDS, spelt out so that mypy catches a misspelt code wherever one is used."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind says how the workbench treats all findings of one code. Most need only the first four fields."""

    layer: Layer
    """This layer is usually at fault. A detector names another where its evidence points elsewhere."""
    family: Family
    """The family gives the mark its colour. A reply with a `leak` or `syntax` finding is not well formed.

    A `suspicion` is only shown: no verdict, retry or rate follows from it.
    """
    priority: int
    """The lowest is mended first. Causes come before their effects: a loop leads to a cut, and a cut to bad syntax."""
    fixes: tuple[str, ...] = ()
    """Each is a `module.function` in `fixes/edits/`, and the best comes first."""

    explains: Literal["truncated", "invalid"] | None = None
    """The verdict on a run with this outcome gives the finding's message as the reason."""
    feedback: Literal["first", "later", "never"] = "later"
    """This ranks the finding for a retry's feedback, which tells the model of two findings at most.

    `first` goes before `later`. `never` is for a finding that is not the model's fault.
    """
    is_root_cause: bool = False
    """It accounts for other findings, so the page lists it before them."""
    is_side_effect: bool = False
    """It follows from another fault, so the search for a cause does not try to reproduce it."""
    is_warning: bool = False
    """It tells of a fault that may come. The run that has it is not faulty for that."""
    marks_the_ending: bool = False
    """It stands where a round was cut off. The cause of that ending chooses its fixes and its remedy."""
    left_by_a_break: bool = False
    """A reply that was dropped, stopped or refused can have this finding with any preset, so no fix is offered then."""


_SYNTAX = ("decoding.constrain", "decoding.no_penalty", "decoding.cool_down", "wording.retry", "decoding.more_bits")
_LEAK = (
    "wording.drop_manual",
    "wording.short_contract",
    "decoding.prefill",
    "decoding.stop_at_closer",
    "decoding.constrain",
    "wording.retry",
)
_SEAM = ("budget.resume_exactly", "budget.raise_cap", "budget.retry_a_cut")
SHORTEN_THE_PROMPT = ("budget.fewer_messages", "budget.slim_tools", "budget.fewer_examples")

KINDS: dict[Code, Kind] = {
    "prose_outside_call": Kind(
        layer="prompt",
        family="leak",
        priority=120,
        fixes=_LEAK,
    ),
    "malformed_tag": Kind(
        layer="decoding",
        family="leak",
        priority=180,
        fixes=("wording.native_format", "decoding.prefill", *_SYNTAX),
        explains="invalid",
    ),
    "fullwidth_symbols": Kind(
        layer="decoding",
        family="leak",
        priority=190,
        fixes=_SYNTAX,
    ),
    "tag_as_example": Kind(
        layer="prompt",
        family="leak",
        priority=110,
        fixes=_LEAK,
    ),
    "reasoning_leak": Kind(
        layer="prompt",
        family="leak",
        priority=150,
        fixes=("thinking.no_thinking", "wording.short_contract", "decoding.prefill", "wording.think_first", *_LEAK),
    ),
    "special_token_leak": Kind(
        layer="server",
        family="leak",
        priority=90,
        fixes=("wording.own_template", "decoding.stop_at_leaked_token", "decoding.constrain"),
    ),
    "role_prefix": Kind(
        layer="prompt",
        family="leak",
        priority=160,
        fixes=("wording.no_role_names", "wording.examples_as_turns", "wording.own_template", *_LEAK),
    ),
    "code_fence": Kind(
        layer="prompt",
        family="leak",
        priority=170,
        fixes=("decoding.prefill", *_LEAK),
    ),
    "missing_close_tag": Kind(
        layer="decoding",
        family="syntax",
        priority=200,
        fixes=("decoding.no_penalty", "wording.native_format", *_SYNTAX),
        explains="invalid",
        left_by_a_break=True,
    ),
    "orphan_close_tag": Kind(
        layer="decoding",
        family="syntax",
        priority=210,
        fixes=("decoding.prefill", *_SYNTAX),
    ),
    "lenient_json": Kind(
        layer="decoding",
        family="syntax",
        priority=220,
        fixes=_SYNTAX,
    ),
    "unknown_tool": Kind(
        layer="prompt",
        family="syntax",
        priority=130,
        fixes=(
            "wording.show_dropped_tools",
            "decoding.constrain",
            "wording.route",
            "wording.short_contract",
            "wording.retry",
        ),
        explains="invalid",
        feedback="first",
    ),
    "schema_violation": Kind(
        layer="prompt",
        family="syntax",
        priority=140,
        fixes=("decoding.constrain", "wording.retry", "budget.slim_tools", "decoding.cool_down"),
        explains="invalid",
        feedback="first",
    ),
    "cut_by_length": Kind(
        layer="budget",
        family="cut",
        priority=60,
        marks_the_ending=True,
    ),
    "cut_by_stop": Kind(
        layer="decoding",
        family="cut",
        priority=40,
        fixes=("decoding.remove_stop",),
        explains="truncated",
        feedback="first",
    ),
    "interrupted": Kind(
        layer="transport",
        family="cut",
        priority=50,
        marks_the_ending=True,
    ),
    "unfinished_structure": Kind(
        layer="decoding",
        family="cut",
        priority=80,
        fixes=("decoding.remove_stop", *_SYNTAX),
        explains="truncated",
        feedback="first",
        left_by_a_break=True,
    ),
    "repetition_loop": Kind(
        layer="decoding",
        family="syntax",
        priority=20,
        fixes=("decoding.stop_at_closer", "decoding.penalise_repeats", "decoding.warm_up", "decoding.constrain"),
        is_root_cause=True,
    ),
    "empty_output": Kind(
        layer="prompt",
        family="syntax",
        priority=70,
        fixes=(
            "decoding.remove_stop",
            "thinking.no_thinking",
            "wording.own_template",
            "decoding.prefill",
            "wording.retry",
        ),
        left_by_a_break=True,
    ),
    "reason_mismatch": Kind(
        layer="server",
        family="server",
        priority=250,
        fixes=("server.rename_cap", "wording.parse_calls_here"),
        is_side_effect=True,
    ),
    "reasoning_exhausted": Kind(
        layer="budget",
        family="cut",
        priority=30,
        fixes=("thinking.limit_thought", "thinking.no_thinking", "budget.raise_cap"),
        is_root_cause=True,
        left_by_a_break=True,
    ),
    "prompt_dropped": Kind(
        layer="server",
        family="server",
        priority=10,
        fixes=SHORTEN_THE_PROMPT,
        feedback="never",
        is_root_cause=True,
    ),
    "window_nearly_full": Kind(
        layer="budget",
        family="server",
        priority=260,
        fixes=SHORTEN_THE_PROMPT,
        feedback="never",
        is_side_effect=True,
        is_warning=True,
    ),
    "call_not_parsed": Kind(
        layer="server",
        family="server",
        priority=100,
        fixes=("wording.parse_calls_here", "server.no_stream"),
        feedback="never",
        is_root_cause=True,
    ),
    "seam_repeat": Kind(
        layer="prompt",
        family="seam",
        priority=240,
        fixes=_SEAM,
        is_side_effect=True,
    ),
    "seam_restart": Kind(
        layer="prompt",
        family="seam",
        priority=230,
        fixes=_SEAM,
        is_side_effect=True,
    ),
    "invented_value": Kind(
        layer="prompt",
        family="suspicion",
        priority=270,
        feedback="never",
        is_warning=True,
    ),
}

CODES_BY_PRIORITY: list[Code] = sorted(KINDS, key=lambda code: KINDS[code].priority)
RETRIED_CODES = tuple(code for code, kind in KINDS.items() if kind.family != "suspicion")
"""A preset may ask for a retry on these."""


def finding_label(code: Code) -> Message:
    """Returns the few words that name a finding on a mark or in a list."""
    return say(f"findings.{code}.label")


def finding_clause(code: Code) -> Message:
    """Returns what happened, as a clause for a sentence. A label is too terse to stand in one."""
    return say(f"findings.{code}.verdict")
