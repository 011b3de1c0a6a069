"""The check `schema` asks whether an output schema is enforced.

The schema allows one value, which no model could guess, and the prompt asks for something else. So only a server that
holds the model to the schema can give it.
"""

import json
import re

from workbench.checking.obstacles import error_text, is_refusal
from workbench.checking.replies.asking import answer_of, ask_for_answer, is_reported_whole, quoted, require_reply
from workbench.checking.session import Session
from workbench.fixes.setup import Seen
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.server_check import Conclusion

_KEY = "pennant"
_VALUE = "amber-7431"
_SCHEMA = {
    "type": "object",
    "properties": {_KEY: {"type": "string", "enum": [_VALUE]}},
    "required": [_KEY],
    "additionalProperties": False,
}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": _SCHEMA}}
_PROMPT = "Say hello, in plain words and not in JSON."
_CAP = 64
_ABOUT_SCHEMAS = re.compile(r"(?i)schema|grammar|format|guided|structured|sampler")


def check(session: Session) -> Conclusion:
    run = ask_for_answer(session, _PROMPT, cap=_CAP, why=say("check.schema.why"), response_format=_FORMAT)
    round_ = run.rounds[0]
    if failure := round_.signals.failure:
        evidence = say("check.schema.refused", error=error_text(failure))
        is_known_to_lack_it = session.profile.formats in ("json only", "none")
        has_answered = any(other.rounds[0].signals.finish_reason for other in session.runs)
        answers = session.found.get("answers")
        if answers and answers.state == "failed":  # A stray end token makes llama-server fail to parse its own JSON.
            return Conclusion.could_not_test(evidence, say("check.schema.mend_answers"))
        if is_known_to_lack_it or not has_answered or not is_refusal(failure, _ABOUT_SCHEMAS):
            return Conclusion.could_not_test(evidence)
        return session.failed(evidence, "schema_not_enforced")
    require_reply(run)
    answer = _without_end_token(run)
    if _is_the_value(answer):
        return Conclusion.passed(say("check.schema.enforced"))
    if not answer and _is_the_value(round_.reasoning):
        return session.failed(say("check.schema.in_reasoning"), "reasoning_in_answer", Seen(reply=round_.reasoning))
    if not answer or (not is_reported_whole(run) and _may_become_the_value(answer)):
        return Conclusion.could_not_test(say("check.schema.unfinished", reason=round_.signals.finish_reason or "null"))
    return session.failed(say("check.schema.ignored", text=quoted(answer)), "schema_not_enforced")


def _without_end_token(run: Run) -> str:
    """Returns the answer less a token of the template at its end, which is for the check `answers`."""
    answer = answer_of(run)
    for finding in run.findings:
        if finding.code == "special_token_leak":
            answer = answer.removesuffix(run.rounds[0].text[finding.start : finding.end]).rstrip()
    return answer


def _is_the_value(text: str) -> bool:
    try:
        return bool(json.loads(text) == {_KEY: _VALUE})
    except (ValueError, RecursionError):
        return False


def _may_become_the_value(text: str) -> bool:
    """A grammar allows spaces between the parts, and llama-server's also allows a code fence, which it takes off."""
    value = json.dumps({_KEY: _VALUE}, separators=(",", ":"))
    written = "".join(text.split())
    return value.startswith(written) or f"```json{value}```".startswith(written)
