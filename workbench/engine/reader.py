"""This module reads a run's answer by the rules of its preset, or of its captured request."""

from dataclasses import dataclass, replace
from typing import Self

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import schema_sent, stops_sent, tools_sent
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import text_of
from workbench.backends.choose import capabilities_of_run
from workbench.backends.tool_names import offered_name
from workbench.diagnosis.answer import added_nothing, answer_rounds, ending_round, joined
from workbench.diagnosis.reported_marks import reported_marks
from workbench.diagnosis.result import result_of
from workbench.engine.thoughts import moved, take_texts
from workbench.formats.in_use import model_format
from workbench.messages import say
from workbench.parsing.cuts import cut_finding
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply, Rules
from workbench.prompt.toolset import Toolset
from workbench.types.call_limits import NO_LIMITS
from workbench.types.diagnosis import Call, Diagnosis, Finding
from workbench.types.findings import KINDS
from workbench.types.preset import Preset, Prompt
from workbench.types.record import Run
from workbench.types.schemas import Json, parameters_by_name
from workbench.types.violations import violations
from workbench.types.vocabulary import StageName

_GIVING_ROLES = ("user", "tool", "function")
"""These turns give the model material to work on. A call that stands in one is only a quotation in the reply."""
_INSTRUCTING_ROLES = ("system", "developer")


@dataclass(frozen=True)
class AnswerReader:
    """This knows what a run asked for, and reads the run's answer by that."""

    rules: Rules
    toolset: Toolset
    prompt: Prompt | None = None
    """It names the call format. A capture has none."""

    @classmethod
    def of(cls, preset: Preset) -> Self:
        prompt = preset.prompt
        toolset = Toolset.for_preset(preset)
        filled = preset.filled()
        given = [turn.content for turn in filled.prompt.messages if turn.role in _GIVING_ROLES]
        request_limits = CHAT.call_limits(preset.backend.extra)
        # The extra request fields cannot demand a call on a turn where none is expected, unless they bring tools.
        if request_limits.required and not preset.expects_call() and "tools" not in preset.backend.extra:
            request_limits = replace(request_limits, required=False, names=None)
        allowed = request_limits.names
        if allowed:
            allowed = allowed | toolset.shown_names(allowed)
        rules = Rules(
            tools=toolset.readable(),
            schema=prompt.wanted_schema(),
            call_required=prompt.tool_choice == "required" and preset.expects_call(),
            skip=preset.parser.skip,
            limits=replace(request_limits, names=allowed),
            given=[*given, filled.input],
        )
        return cls(rules, toolset, prompt)

    @classmethod
    def for_run(cls, run: Run) -> Self:
        """Returns the reader of the run's preset. A capture has none, so its own request says what was asked for."""
        if run.preset or not run.rounds:
            reader = cls.of(run.preset or Preset())
        else:
            api = APIS[run.capture.api] if run.capture else CHAT
            reader = cls.for_request(run.rounds[0].request, api)
        # A run with a delivery came through the repairing proxy, where a call needs further proof.
        if not run.delivery:
            return reader
        unattended = replace(reader, rules=replace(reader.rules, unattended=True))
        return unattended.confirming(run.delivery.confirmed)

    @classmethod
    def for_request(cls, request: Json, api: ApiShape) -> Self:
        limits = api.call_limits(request)
        tools = None if limits.allows_none else tools_sent(request)
        turns = api.messages(request)
        rules = Rules(
            tools=tools,
            schema=schema_sent(request),
            call_required=limits.required and bool(tools),
            limits=limits,
            given=_texts_of(turns, _GIVING_ROLES),
            instructions=_texts_of(turns, _INSTRUCTING_ROLES),
        )
        return cls(rules, Toolset.of([]))

    def for_client(self, request: Json, api: ApiShape) -> Self:
        """Returns the reader for a client of the proxy, which runs a call with nobody looking at it first.

        The client's instructions, and its limit of one call, hold whatever a preset makes of its request.
        """
        limits = replace(self.rules.limits, one_only=api.call_limits(request).one_only)
        instructions = _texts_of(api.messages(request), _INSTRUCTING_ROLES)
        return replace(self, rules=replace(self.rules, unattended=True, limits=limits, instructions=instructions))

    def confirming(self, calls: list[Call]) -> Self:
        """Returns a reader that knows the calls which the model gave alone when it was asked."""
        shown = [self.toolset.as_shown(call) for call in calls]
        return replace(self, rules=replace(self.rules, confirmed=[*calls, *shown]))

    def skipping(self, stages: list[StageName]) -> Self:
        return replace(self, rules=replace(self.rules, skip=stages))

    def rules_for(self, run: Run) -> Rules:
        """Returns the rules with what only the run tells: its model's template and tokens, and its latest request."""
        request = run.rounds[-1].request
        rules = self.rules
        # A round of the kind "answer" is the reply in words after a decline, so no tools or schema apply to it.
        if any(placed.round.kind == "answer" for placed in answer_rounds(run.rounds)):
            rules = replace(rules, tools=[], schema=None, call_required=False, limits=NO_LIMITS)
        in_field = bool(rules.tools and (request.get("tools") or request.get("functions")))
        backend = capabilities_of_run(run)
        rules = replace(
            rules,
            stop=stops_sent(request),
            special_tokens=run.model.special_tokens,
            server_parses=in_field and backend.parses_calls,
            no_server=not backend.transport,
        )
        if self.prompt:
            return _as_prompted(rules.for_prompt(self.prompt, run.model), run)
        return replace(rules, taught=model_format(None, run.model), as_taught=False)

    def read(self, run: Run, *, live: bool = False) -> Diagnosis:
        """Brings the run's text and findings up to date, and returns the reading. A `live` run has no ending yet."""
        reply = joined(run.rounds)
        rules = self.rules_for(run)
        ending = None if live else ending_round(run.rounds).ending
        diagnosis = result_of(_under_offered_names(reply, rules), rules, ending)
        if run.rounds[-1].signals.failure:  # The model may never have run, so silence is not the prompt's fault.
            diagnosis.findings = [found for found in diagnosis.findings if found.code != "empty_output"]
        if reported := run.rounds[-1].reported:
            diagnosis.findings += reported_marks(reply, rules, reported, diagnosis.findings, ending)
        if self.toolset.slimmed:
            diagnosis = self._restored(diagnosis)
        run.thought = diagnosis.parts.thought
        take_texts(run, reply)
        run.tool_calls = list(reply.tool_calls)
        round_findings = [found for found in _round_findings(run) if found not in diagnosis.findings]
        run.findings = [moved(found, run.thought) for found in round_findings + diagnosis.findings]
        return diagnosis

    def _restored(self, diagnosis: Diagnosis) -> Diagnosis:
        """Gives calls to slimmed tools their original names, and checks them against the original schemas."""
        calls = [self.toolset.restore(call) for call in diagnosis.calls]
        faults = [] if "schema" in self.rules.skip else self._breaches_of_originals(calls)
        if not faults:
            return diagnosis.model_copy(update={"calls": calls})
        return diagnosis.model_copy(update={"outcome": "invalid", "calls": [], "findings": diagnosis.findings + faults})

    def _breaches_of_originals(self, calls: list[Call]) -> list[Finding]:
        schemas = parameters_by_name(self.toolset.original)
        findings = []
        for call in calls:
            for fault in violations(call.arguments, schemas[call.name]):
                message = say("engine.breaks_original_schema", name=call.name, fault=fault)
                findings.append(finding("schema_violation", message, fault))
        return findings


def _as_prompted(rules: Rules, run: Run) -> Rules:
    """A template that opens a thought leaves none open where thinking is off, or where a closed one was sent."""
    first = next((placed.round for placed in answer_rounds(run.rounds)), None)
    if not rules.taught.opens_reasoning or not first or first.thought_closed_at is None:
        return rules
    is_closed_in_text = first.in_reasoning or (first.thought_closed_at > 0 and not first.reasoning)
    return rules if is_closed_in_text else replace(rules, taught=replace(rules.taught, opens_reasoning=False))


def _texts_of(turns: list[Json], roles: tuple[str, ...]) -> list[str]:
    return [text_of(turn.get("content")) for turn in turns if turn.get("role", "user") in roles]


def _under_offered_names(reply: Reply, rules: Rules) -> Reply:
    """Renames the reply's calls back. A tool such as `math.factorial` goes to some servers under a plainer name."""
    if not reply.tool_calls:
        return reply
    offered = parameters_by_name(rules.tools or [])
    calls = [call.model_copy(update={"name": offered_name(call.name, offered)}) for call in reply.tool_calls]
    return replace(reply, tool_calls=calls)


def is_about_the_round(found: Finding) -> bool:
    """Says whether the finding is about a seam or the server's account, which the parser does not see."""
    return found.channel == "request" or KINDS[found.code].family == "seam"


def _round_findings(run: Run) -> list[Finding]:
    """Returns the findings on seams, on the server, and on every cut but the last, which the parser places."""
    findings = []
    last = ending_round(run.rounds)
    for placed in answer_rounds(run.rounds):
        round_ = placed.round
        findings += [placed.to_answer(found) for found in round_.findings if is_about_the_round(found)]
        if round_ is last or added_nothing(round_):
            continue
        if cut := cut_finding(round_.ending, "text", placed.end):
            findings.append(cut)
    return findings
