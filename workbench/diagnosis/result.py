"""This module checks the parser's reading of a reply against the reason that the server gave for ending it."""

import re

from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import Diagnosis
from workbench.types.rounds import Ending

_PROMISES_A_CALL = re.compile(r"(tool|function)_?(calls?|use)", re.IGNORECASE)


def promises_a_call(ending: Ending) -> bool:
    """Returns whether the server's reason announces a call, as "tool_calls" and "tool_use" do."""
    return bool(_PROMISES_A_CALL.fullmatch(ending.raw or ""))


def result_of(reply: Reply, rules: Rules, ending: Ending | None) -> Diagnosis:
    """Returns the reply's diagnosis, which is `invalid` if a call was announced and none came.

    `ending` is None while the text still streams.
    """
    diagnosis = parse(reply, rules, ending)
    if not ending or diagnosis.outcome not in ("text", "data") or not promises_a_call(ending):
        return diagnosis
    message = say("endings.no_call", word=ending.raw)
    lost_call = finding("reason_mismatch", message, say("endings.call_lost"), channel="request")
    others = [other for other in diagnosis.findings if other.code != "empty_output"]
    findings = [lost_call, *others]
    return diagnosis.model_copy(update={"outcome": "invalid", "data": None, "declined": False, "findings": findings})
