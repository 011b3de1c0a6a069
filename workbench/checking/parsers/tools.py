"""The check `tools`: do the tools reach the model, and does its call come back in the field, streamed and not?

The model is asked, then shown earlier calls to copy, and last forced, until it writes a call. That request is then
sent again unstreamed. Where it never writes one, the prompt or its count still shows whether the tools were in it.
"""

from collections.abc import Iterator
from typing import Any

from workbench.backends.tool_names import drops_tools
from workbench.checking.obstacles import error_text
from workbench.checking.parsers.call_sighting import Sighting, sight
from workbench.checking.parsers.calling import QUESTION, TOOL_NAME, TOOLS, is_about_tools, turns_of_a_call
from workbench.checking.prompts import has_grown, prompt_of, seen_in, tokens_read
from workbench.checking.session import Session
from workbench.fixes.setup import Fault
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.schemas import Json, shortened
from workbench.types.server_check import Conclusion

_CALL_CAP = 48
_THINKING_CAP = 400
REQUESTS = 5
TOKENS = REQUESTS * (200 + _THINKING_CAP)


def check(session: Session) -> Conclusion:
    return _ToolsCheck(session).conclusion()


class _ToolsCheck:
    """It begins with the plain question, whose prompt the other requests are judged by."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._first = self._ask(QUESTION, say("check_tools.why.asked"))
        self._prompt = prompt_of(session, self._first)

    def conclusion(self) -> Conclusion:
        asked = sight(self._first, self._prompt)
        if asked.place == "refused":
            return self._after_refusal(asked)
        if asked.place != "field" and drops_tools(self._prompt, TOOLS):
            return self._failed("tools_not_in_prompt", say("check_tools.not_in_prompt"), asked)
        sightings = [asked]
        if not _is_telling(asked):
            sightings += self._pressed()
        if doubt := self._doubt_about_the_prompt(sightings[-1]):
            return doubt
        return self._by_the_calls(sightings)

    def _ask(self, messages: str | list[Json], why: str, **fields: Any) -> Run:
        session = self._session
        if session.thinks and session.profile.takes_template_args:
            # Thinking is for another check, and could use up the cap before the call.
            arguments = session.settings.extra.get("chat_template_kwargs")
            fields["chat_template_kwargs"] = arguments or {"enable_thinking": False}
        cap = _THINKING_CAP if session.thinks else _CALL_CAP
        return session.ask(messages, cap=cap, why=why, tools=TOOLS, **fields)

    def _pressed(self) -> Iterator[Sighting]:
        """Yields the replies to requests that leave the model less and less to decide."""
        session = self._session
        answer = {"role": "assistant", "content": "Sunny."}
        examples = [turn for number in (1, 2) for turn in (*turns_of_a_call(session, "Sunny.", number), answer)]
        messages = [*examples, {"role": "user", "content": QUESTION}]
        shown = sight(self._ask(messages, say("check_tools.why.shown")), self._prompt)
        yield shown
        if not _is_telling(shown) and "required" in session.profile.tool_choices:
            forced = self._ask(QUESTION, say("check_tools.why.forced"), tool_choice="required")
            yield sight(forced, self._prompt)

    def _unstreamed(self, streamed: Sighting) -> Sighting:
        request = streamed.round.request | {"stream": False}
        request.pop("stream_options", None)
        return sight(self._session.send(request, say("check_tools.why.unstreamed")), self._prompt)

    def _without_tools(self) -> Run:
        arguments = self._first.rounds[0].request.get("chat_template_kwargs")
        why = say("check_tools.why.without")
        return self._session.ask(QUESTION, cap=1, why=why, tools=None, chat_template_kwargs=arguments)

    def _after_refusal(self, asked: Sighting) -> Conclusion:
        failure = asked.round.signals.failure
        assert failure
        error = error_text(failure)
        if not is_about_tools(failure) and self._without_tools().rounds[0].signals.failure:
            return Conclusion.could_not_test(say("check_tools.refuses_all", error=error))
        if self._unstreamed(asked).place != "refused":
            if not is_about_tools(failure):  # It may have been a passing error.
                return Conclusion.could_not_test(say("check_tools.error", error=error))
            return self._failed("streamed_calls_not_parsed", say("check_tools.refused_streamed", error=error), asked)
        return self._failed("tools_refused", say("check_tools.refused", error=error), asked)

    def _doubt_about_the_prompt(self, last: Sighting) -> Conclusion | None:
        """Returns a conclusion unless the tools are proven to be in the prompt. A copied call does not prove that."""
        first = self._first.rounds[0]
        named = [self._prompt or "", first.text, first.reasoning, *(call.name for call in first.tool_calls)]
        if any(TOOL_NAME in text for text in named):
            return None
        without = self._without_tools()
        grown = has_grown(self._session, without, self._first)
        if grown is False:
            return self._failed(
                "tools_not_in_prompt", say("check_tools.not_counted", tokens=tokens_read(without)), last
            )
        if grown or last.place not in ("field", "nowhere"):
            return None
        return Conclusion.could_not_test(say("check_tools.reach_unknown"))

    def _by_the_calls(self, sightings: list[Sighting]) -> Conclusion:
        last = sightings[-1]
        is_forced = last.round.request.get("tool_choice") == "required"
        skips_the_parser = is_forced and not self._session.profile.parses_forced_calls
        if _is_telling(last) and not skips_the_parser:
            return self._compared(last, self._unstreamed(last))
        for sighting in sightings:
            if sighting.place in ("nearly_text", "broken", "lost"):
                return self._compared(sighting, self._unstreamed(sighting))
        if last.place == "field":
            return Conclusion.could_not_test(say("check_tools.only_forced"))
        if failure := self._first.rounds[0].signals.failure:
            return Conclusion.could_not_test(say("check_tools.error", error=error_text(failure)))
        return Conclusion.could_not_test(say("check_tools.no_call"))

    def _compared(self, streamed: Sighting, whole: Sighting) -> Conclusion:
        """Concludes from the replies to one request, streamed and not."""
        if whole.place == "field":
            if streamed.place == "field":
                return Conclusion.passed(say("check_tools.passed"))
            evidence = say(f"check_tools.streamed.{streamed.place}", call=_quoted(streamed))
            return self._failed("streamed_calls_not_parsed", evidence, streamed)
        if streamed.written:
            return self._failed("calls_not_parsed", say("check_tools.in_text", call=_quoted(streamed)), streamed)
        if whole.written:
            return self._failed("calls_not_parsed", say("check_tools.in_whole_text", call=_quoted(whole)), whole)
        if streamed.place == "field":
            return Conclusion.could_not_test(say("check_tools.only_streamed"))
        return Conclusion.could_not_test(say("check_tools.unreadable"))

    def _failed(self, fault: Fault, evidence: str, sighting: Sighting) -> Conclusion:
        return self._session.failed(evidence, fault, seen_in(self._session, self._prompt, sighting.round.text))


def _is_telling(sighting: Sighting) -> bool:
    """Says whether the model has done its part, so that no further request need press it."""
    return sighting.place in ("field", "text")


def _quoted(sighting: Sighting) -> str:
    return shortened(" ".join(sighting.written.split()))
