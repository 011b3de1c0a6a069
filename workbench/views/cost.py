"""What a run's rounds cost, beside one call that would have written the same answer uncut."""

from typing import NamedTuple

from workbench.diagnosis.answer import PREPARING, answer_rounds
from workbench.types.record import Round, Run


class Cost(NamedTuple):
    sent: int
    """Prompt tokens, over all rounds."""
    evaluated: int
    """Those of them that no cache saved."""
    written: int
    money: float | None


def actual_and_uncut(run: Run) -> tuple[Cost, Cost]:
    """The uncut call sends the first attempt's prompt once, with the same cache, and writes only what was kept."""
    first = next((round_ for round_ in run.rounds if round_.kind not in PREPARING), run.rounds[0])
    kept = sum(_kept_tokens(placed.round) for placed in answer_rounds(run.rounds))
    written = sum(round_.usage.completion_tokens or 0 for round_ in run.rounds)
    return _cost(run, run.rounds, written), _cost(run, [first], kept)


def is_exact(run: Run) -> bool:
    return all(round_.usage.exact and not round_.kept[0] - _echoed(round_) for round_ in run.rounds)


def cache_is_known(run: Run) -> bool:
    return all(round_.usage.cached_tokens is not None for round_ in run.rounds)


def _cost(run: Run, rounds: list[Round], written: int) -> Cost:
    sent = sum(round_.usage.prompt_tokens or 0 for round_ in rounds)
    evaluated = max(0, sent - sum(round_.usage.cached_tokens or 0 for round_ in rounds))
    prices = (run.preset.backend.input_price, run.preset.backend.output_price) if run.preset else (None, None)
    money = None if prices == (None, None) else (sent * (prices[0] or 0) + written * (prices[1] or 0)) / 1e6
    return Cost(sent, evaluated, written, money)


def _kept_tokens(round_: Round) -> int:
    own = len(round_.text) - _echoed(round_)
    return round((round_.usage.completion_tokens or 0) * (len(round_.kept_text) / own if own else 1))


def _echoed(round_: Round) -> int:
    return round_.seam.echoed if round_.seam else 0
