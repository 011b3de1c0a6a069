"""This module finds a fault of the server's set-up in a run, whether that is the Bench's, the proxy's or a ticket's."""

from workbench.backends.choose import capabilities_of_run
from workbench.fixes.setup.advice import Seen, SetupAdvice, setup_advice
from workbench.fixes.setup.settings import Fault
from workbench.types.record import Run


def advice_on(fault: Fault, run: Run, server: str = "") -> SetupAdvice:
    """Returns what mends a fault on the run's server, for the format that its model wrote."""
    seen = Seen(
        reply=run.rounds[-1].text if run.rounds else "", template=run.model.template or "", model=run.model.name
    )
    return setup_advice(fault, server or capabilities_of_run(run).advice, seen)
