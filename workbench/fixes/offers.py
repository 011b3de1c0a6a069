"""This module turns a run's findings into edits of its preset that should mend them.

A finding's row in `types/findings.py` names its candidates, which are the functions in `edits/`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pkgutil import resolve_name

from workbench.diagnosis.faults import got_no_answer
from workbench.fixes.edits import budget, decoding, server, thinking, wording
from workbench.fixes.edits.faulty_run import FaultyRun, Fix
from workbench.prompt.effect import changes_prompt
from workbench.types.errors import InputError
from workbench.types.findings import CODES_BY_PRIORITY, KINDS, SHORTEN_THE_PROMPT
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.vocabulary import Cause

__all__ = ["Fix", "fixes"]

_PER_FINDING = 3
_WORDING = (
    "prompt.contract",
    "prompt.examples",
    "prompt.messages",
    "prompt.template",
    "remedies.slim_tools",
)
"""An edit of a path that begins so works only by changing the rendered prompt. That includes `prompt.template_args`."""

Candidates = Sequence[Callable[[FaultyRun], Fix | None]]
"""Each of these functions returns a fix, or None where it cannot help. The best comes first."""


def _candidates_named(names: Sequence[str]) -> Candidates:
    return [resolve_name(f"workbench.fixes.edits.{name}") for name in names]


# The names are looked up on import, so that a misspelt one fails at once.
_BY_CODE = {code: _candidates_named(kind.fixes) for code, kind in KINDS.items()}

# A finding that marks a cut takes its candidates from here, by why the round ended.
_BY_CAUSE: dict[Cause, Candidates] = {
    "max_tokens": (budget.raise_cap, budget.go_on, thinking.limit_thought),
    "context_full": (
        budget.lower_cap,
        budget.larger_window,
        budget.smaller_margin,
        *_candidates_named(SHORTEN_THE_PROMPT),
    ),
    "server_limit": (budget.send_a_cap, budget.go_on),
    "dropped": (server.longer_time_out, server.stream, budget.go_on),
    "error": (
        wording.list_refused_tools,
        server.no_prefill,
        server.cap_within_limit,
        server.rename_cap,
        server.drop_refused_fields,
        server.longer_time_out,
        server.stream,
        budget.cap_behind_error,
    ),
}

# These are for a reply in words where a call was expected, which leaves no finding.
_NO_CALL: Candidates = (
    wording.show_dropped_tools,
    wording.drop_manual,
    wording.native_format,
    wording.short_contract,
    decoding.prefill,
    decoding.force_call,
    decoding.bias_toward_call,
)


def fixes(run: Run) -> list[Fix]:
    """Returns every finding's best fix, then each one's second best, and so on. All can work on the run's backend.

    A captured run has no preset to edit, and gets none: `remedy` says in words what would mend it.
    """
    if run.preset is None or not run.rounds:
        return []
    fixes_by_fault = []
    for case, candidates in _faults(run, run.preset):
        best_fixes = islice(_valid_fixes(case, candidates), _PER_FINDING)
        fixes_by_fault.append(list(best_fixes))

    offered: list[Fix] = []
    for fixes_of_one_rank in zip_longest(*fixes_by_fault):
        for fix in fixes_of_one_rank:
            if fix is not None and not _repeats_one_of(fix, offered):
                offered.append(fix)
    return offered


def _repeats_one_of(fix: Fix, offered: list[Fix]) -> bool:
    return any(fix.edits == other.edits or fix.label == other.label for other in offered)


def _faults(run: Run, preset: Preset) -> Iterator[tuple[FaultyRun, Candidates]]:
    """Yields each fault of the run with the candidates for it, in the order in which they should be mended."""
    whole_run = FaultyRun(run, preset)
    yield whole_run, [wording.parser_stages]

    broke_off = got_no_answer(run) or run.rounds[-1].ending.cause == "filtered"
    for code in CODES_BY_PRIORITY:
        kind = KINDS[code]
        findings = [finding for finding in run.findings if finding.code == code]
        if not findings or (broke_off and kind.left_by_a_break):
            continue
        case = FaultyRun(run, preset, findings)
        if kind.marks_the_ending:
            yield case, _for_a_cut(case)
        else:
            yield case, _BY_CODE[code]

    # An attempt at a call leaves findings of its own, and a `required` call that never came leaves none.
    answered_in_words = run.outcome == "text" or (run.outcome == "invalid" and not run.findings)
    if answered_in_words and whole_run.calling:
        yield whole_run, _NO_CALL


def _for_a_cut(case: FaultyRun) -> Candidates:
    """Returns the candidates by why the round ended. A thought that met the cap is best made shorter."""
    cause = case.round.ending.cause
    candidates = _BY_CAUSE.get(cause, ())
    if cause == "max_tokens" and case.findings[-1].channel == "reasoning":
        return (thinking.limit_thought, *candidates, thinking.no_thinking)
    return candidates


def _valid_fixes(case: FaultyRun, candidates: Candidates) -> Iterator[Fix]:
    """Yields the fixes that give a valid preset, which differs from the run's own and from each earlier fix's."""
    code = case.findings[0].code if case.findings else None
    presets_seen = [case.preset]
    for candidate in dict.fromkeys(candidates):
        try:
            fix = candidate(case)
            if fix is None:
                continue
            edited = case.preset.edited(fix.edits)
        except InputError:
            continue
        if edited not in presets_seen and not _is_lost_in_the_template(case, fix, edited):
            presets_seen.append(edited)
            yield replace(fix, code=code)


def _is_lost_in_the_template(case: FaultyRun, fix: Fix, edited: Preset) -> bool:
    """Returns whether a fix only rewords the prompt, and the chat template is known to render it as before.

    A server that refused the request may take one that renders the same.
    """
    only_rewords = all(path.startswith(_WORDING) for path in fix.edits)
    if not only_rewords or case.failure:
        return False
    return changes_prompt(case.preset, edited, case.run.model) is False
