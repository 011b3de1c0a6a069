"""What a reply amounts to: the parser's reading of it, checked against the reason that the server gave."""

import re

from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.record import Diagnosis, Ending

_PROMISES_A_CALL = re.compile(r"(tool|function)_?(calls?|use)", re.IGNORECASE)


def promises_a_call(ending: Ending) -> bool:
    return bool(_PROMISES_A_CALL.fullmatch(ending.raw or ""))


def result_of(reply: Reply, rules: Rules, ending: Ending | None) -> Diagnosis:
    """`ending` is None while the text still streams."""
    diagnosis = parse(reply, rules, ending)
    if not ending or diagnosis.outcome not in ("text", "data") or not promises_a_call(ending):
        return diagnosis
    message = say("endings.no_call", word=ending.raw)
    lost = finding("reason_mismatch", message, say("endings.call_lost"), channel="request")
    findings = [lost, *(found for found in diagnosis.findings if found.code != "empty_output")]
    return diagnosis.model_copy(update={"outcome": "invalid", "data": None, "declined": False, "findings": findings})
