"""This module counts what a run's rounds cost, beside one call that would have written the same answer uncut."""

from typing import NamedTuple

from workbench.diagnosis.answer import PREPARING, answer_rounds
from workbench.types.record import Run
from workbench.types.rounds import Round


class Cost(NamedTuple):
    sent: int
    """These are the prompt tokens of all rounds."""
    evaluated: int
    """These are the prompt tokens that were not in the cache."""
    written: int
    money: float | None


def actual_and_uncut(run: Run) -> tuple[Cost, Cost]:
    """Returns what the run cost, and what one uncut call would have.

    The uncut call sends the first attempt's prompt once, with the same cache, and writes only what was kept.
    """
    first = next((round_ for round_ in run.rounds if round_.kind not in PREPARING), run.rounds[0])
    kept = sum(_kept_tokens(placed.round) for placed in answer_rounds(run.rounds))
    written = sum(round_.usage.completion_tokens or 0 for round_ in run.rounds)
    return _cost(run, run.rounds, written), _cost(run, [first], kept)


def is_exact(run: Run) -> bool:
    """Whether every count is exact. Where a seam dropped some of a round's own text, the tokens kept are estimated."""
    for round_ in run.rounds:
        kept_from = round_.kept[0]
        if not round_.usage.exact or kept_from != _echoed(round_):
            return False
    return True


def cache_is_known(run: Run) -> bool:
    return all(round_.usage.cached_tokens is not None for round_ in run.rounds)


def _cost(run: Run, rounds: list[Round], written: int) -> Cost:
    sent = sum(round_.usage.prompt_tokens or 0 for round_ in rounds)
    evaluated = max(0, sent - sum(round_.usage.cached_tokens or 0 for round_ in rounds))
    return Cost(sent, evaluated, written, _money(run, sent, written))


def _money(run: Run, sent: int, written: int) -> float | None:
    """Returns the price of these tokens, or None where the preset names no price. Prices are for a million."""
    if not run.preset:
        return None
    backend = run.preset.backend
    if backend.input_price is None and backend.output_price is None:
        return None
    return (sent * (backend.input_price or 0) + written * (backend.output_price or 0)) / 1e6


def _kept_tokens(round_: Round) -> int:
    """Estimates how many of a round's tokens are in the answer, from the share of its characters that is."""
    written_chars = len(round_.text) - _echoed(round_)
    kept_share = len(round_.kept_text) / written_chars if written_chars else 1
    return round((round_.usage.completion_tokens or 0) * kept_share)


def _echoed(round_: Round) -> int:
    """Returns how many characters at the start of the round's text are only the server's echo of the prefill."""
    return round_.seam.echoed if round_.seam else 0
