"""This module stores the searches for a fault's cause with their run.

An `Inquiry` is the stored result of one search. Every one is kept. The most telling becomes `run.inquiry`, and is said
to speak for the run.
"""

from workbench.engine.finishing import take_proven_stop
from workbench.host.scrubber import scrubbed
from workbench.storage.store import Store
from workbench.types.inquiry import Inquiry, ProvenStop
from workbench.types.record import Run


def store_search(searched: Run, inquiry: Inquiry) -> None:
    """Adds a search to its stored run. For a run that History does not hold, as from a record file, it does nothing.

    Another tab may have corrected the stored run meanwhile, and then the search is outdated from the start.
    """

    def add(run: Run) -> None:
        search = inquiry.model_copy(update={"outdated": not has_same_facts(run, searched)})
        _set_searches(run, [search, *run.inquiries])

    Store().update(searched.id, add)


def has_same_facts(first: Run, second: Run) -> bool:
    """Says whether two readings of a run agree in all that a search rests on."""
    return _facts_of(first) == _facts_of(second)


def carry_searches(known: Run, run: Run) -> None:
    """Gives `run`, which is `known` read again, its searches. They are outdated if what they rested on has changed."""
    searches = known.inquiries
    if not has_same_facts(known, run):
        searches = [search.model_copy(update={"outdated": True}) for search in searches]
    _set_searches(run, searches)


def _facts_of(run: Run) -> list[object]:
    """Returns what a search rests on: each round's request, reply, signals and window, with API keys removed."""
    kept = {"request", "text", "reasoning", "tool_calls", "signals"}
    return [(round_.model_dump(include=kept), round_.budget.window) for round_ in scrubbed(run).rounds]


def _set_searches(run: Run, searches: list[Inquiry]) -> None:
    """Gives the run its searches, and picks the one that speaks for it.

    An outdated search is never picked. One with a working fix comes first, then one that names a cause, and among
    equals the first in the list. So a later search that finds nothing, as after the fix, displaces no proof.
    """
    current = [search for search in searches if not search.outdated]
    run.inquiry = max(current, key=lambda search: (bool(search.fixed_run), search.names_a_cause), default=None)
    run.other_inquiries = [search for search in searches if search is not run.inquiry]
    if proofs := [search.stop for search in current if search.stop]:
        _take_stop(run, max(proofs, key=lambda proof: proof.certain))


def _take_stop(run: Run, proof: ProvenStop) -> None:
    """Has the run finished with a proven stop string, and takes the doubt about its ending out of its notes."""
    doubt = run.rounds[0].ending.evidence
    if take_proven_stop(run, proof) and run.capture:
        run.capture.possible = []
        run.capture.inferred = [note for note in run.capture.inferred if note != doubt]
