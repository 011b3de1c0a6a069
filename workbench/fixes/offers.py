"""From a run's findings to edits of its preset that should mend them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

from workbench.diagnosis.faults import got_no_answer
from workbench.fixes.edits import budget, decoding, server, wording
from workbench.fixes.edits.faulty_run import FaultyRun, Fix
from workbench.types.errors import InputError
from workbench.types.findings import Code
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.vocabulary import Cause

__all__ = ["Fix", "fixes"]

_PER_FINDING = 3

Candidates = Sequence[Callable[[FaultyRun], Fix | None]]

_SHORTEN: Candidates = (budget.fewer_messages, budget.slim_tools, budget.fewer_examples)
_SYNTAX: Candidates = (decoding.constrain, decoding.no_penalty, decoding.cool_down, wording.retry, decoding.more_bits)
_SEAM: Candidates = (budget.resume_exactly, budget.raise_cap, budget.retry_a_cut)
_LEAK: Candidates = (
    wording.short_contract,
    decoding.prefill,
    decoding.stop_at_closer,
    decoding.constrain,
    wording.retry,
)
_NO_CALL: Candidates = (
    wording.show_dropped_tools,
    wording.native_format,
    wording.short_contract,
    decoding.prefill,
    decoding.force_call,
    decoding.bias_toward_call,
)

_BY_CAUSE: dict[Cause, Candidates] = {
    "max_tokens": (budget.raise_cap, budget.go_on),
    "context_full": (budget.lower_cap, budget.larger_window, budget.smaller_margin, *_SHORTEN),
    "server_limit": (budget.send_a_cap, budget.go_on),
    "dropped": (server.longer_time_out, server.stream, budget.go_on),
    "error": (
        server.no_prefill,
        server.cap_within_limit,
        server.rename_cap,
        server.drop_refused_fields,
        server.longer_time_out,
        server.stream,
        budget.cap_behind_error,
    ),
}

# Causes come before their effects: a loop leads to a cut, and a cut to broken syntax.
_BY_CODE: dict[Code, Candidates | None] = {
    "prompt_dropped": _SHORTEN,
    "repetition_loop": (decoding.stop_at_closer, decoding.penalise_repeats, decoding.warm_up, decoding.constrain),
    "reasoning_exhausted": (budget.raise_cap, budget.no_thinking),
    "cut_by_stop": (decoding.remove_stop,),
    "interrupted": None,
    "cut_by_length": None,
    "empty_output": (decoding.remove_stop, budget.no_thinking, wording.own_template, decoding.prefill, wording.retry),
    "unfinished_structure": (decoding.remove_stop, *_SYNTAX),
    "special_token_leak": (wording.own_template, decoding.stop_at_leaked_token, decoding.constrain),
    "call_not_parsed": (wording.parse_calls_here, server.no_stream),
    "tag_as_example": _LEAK,
    "prose_outside_call": _LEAK,
    "unknown_tool": (
        wording.show_dropped_tools,
        decoding.constrain,
        wording.route,
        wording.short_contract,
        wording.retry,
    ),
    "schema_violation": (decoding.constrain, wording.retry, budget.slim_tools, decoding.cool_down),
    "reasoning_leak": (budget.no_thinking, wording.short_contract, decoding.prefill, wording.think_first, *_LEAK),
    "role_prefix": (wording.no_role_names, wording.examples_as_turns, wording.own_template, *_LEAK),
    "code_fence": (decoding.prefill, *_LEAK),
    "malformed_tag": (wording.native_format, decoding.prefill, *_SYNTAX),
    "fullwidth_symbols": _SYNTAX,
    "missing_close_tag": (decoding.no_penalty, wording.native_format, *_SYNTAX),
    "orphan_close_tag": (decoding.prefill, *_SYNTAX),
    "lenient_json": _SYNTAX,
    "seam_restart": _SEAM,
    "seam_repeat": _SEAM,
    "reason_mismatch": (server.rename_cap, wording.parse_calls_here),
}
"""Candidates, best first. None goes by the cause of the ending."""

_LEFT_BY_A_BREAK: tuple[Code, ...] = (
    "empty_output",
    "unfinished_structure",
    "missing_close_tag",
    "reasoning_exhausted",
)
"""A reply that was dropped, stopped or refused has these whatever the preset says."""


def fixes(run: Run) -> list[Fix]:
    """Every finding's best fix, then the second best, and so on. Each is valid, and can work on the run's backend.

    A captured run has no preset to edit, and gets none: `remedy` says in words what would mend it.
    """
    if run.preset is None or not run.rounds:
        return []
    ranked = [list(islice(_offers(case, edits), _PER_FINDING)) for case, edits in _faults(run, run.preset)]
    offered: list[Fix] = []
    for rank in zip_longest(*ranked):
        for fix in filter(None, rank):
            if all(fix.edits != other.edits and fix.label != other.label for other in offered):
                offered.append(fix)
    return offered


def _faults(run: Run, preset: Preset) -> Iterator[tuple[FaultyRun, Candidates]]:
    whole = FaultyRun(run, preset)
    yield whole, [wording.parser_stages]
    broke_off = got_no_answer(run) or run.rounds[-1].ending.cause == "filtered"
    for code, edits in _BY_CODE.items():
        findings = [found for found in run.findings if found.code == code]
        if findings and not (broke_off and code in _LEFT_BY_A_BREAK):
            case = FaultyRun(run, preset, findings)
            yield case, edits or _BY_CAUSE.get(case.round.ending.cause, ())
    # An attempt at a call leaves findings of its own, and a `required` call that never came leaves none.
    wordy = run.outcome == "text" or (run.outcome == "invalid" and not run.findings)
    if wordy and whole.calling:
        yield whole, _NO_CALL


def _offers(case: FaultyRun, edits: Candidates) -> Iterator[Fix]:
    seen = [case.preset]
    for edit in dict.fromkeys(edits):
        try:
            fix = edit(case)
            if fix is None or (edited := case.preset.edited(fix.edits)) in seen:
                continue
        except InputError:
            continue
        seen.append(edited)
        yield replace(fix, code=case.findings[0].code if case.findings else None)
