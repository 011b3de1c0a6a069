"""These planners turn a client's request into the loop's rounds, either as it is or through a preset."""

import json
from dataclasses import dataclass, field, replace
from functools import partial

from workbench.backends.apis.registry import REPAIRABLE
from workbench.backends.apis.repairing import ClientRequest, RoundChanges
from workbench.backends.apis.request import cap_sent, window_sent
from workbench.backends.apis.values import count, string
from workbench.capture.sizing import budget_of
from workbench.engine.planner import Ask, Planner
from workbench.engine.reader import AnswerReader
from workbench.messages import say
from workbench.prompt.compose import Conversation, compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.proxy.repair.answers import Answer
from workbench.proxy.repair.presets import applied, require_nothing_lost
from workbench.proxy.repair.upstream import Route, Upstream
from workbench.types.diagnosis import Diagnosis
from workbench.types.errors import InputError
from workbench.types.passing import PassedThrough
from workbench.types.preset import BackendSettings, Decode, DecodeProfiles, Preset, Recovery
from workbench.types.record import Api, Run
from workbench.types.rounds import Budget, Round, RoundKind, Seam
from workbench.types.schemas import Json

MAX_REQUEST_BYTES = 32 * 2**20
LEAST_CAP_TO_PASS = 16
"""A repair may write past the client's cap only if that cap is at least this large.

An application that sets a smaller one, as a classifier does, wants no more than that.
"""

_BLANK = Preset()
"""A new preset would copy each of its defaults, for every request."""
_ASK_TO_CONFIRM = (
    "Your last reply holds a tool call among other words. If you meant to make that call now, reply with the call "
    "alone. If you only showed or quoted it, reply with the word no."
)


@dataclass(frozen=True)
class RepairPolicy:
    """The policy holds what `--repair` was started with, and makes a planner for each request."""

    recovery: Recovery
    preset: Preset | None = None

    def planner(self, api: Api, body: bytes, route: Route) -> "ClientPlanner | PassedThrough":
        """Returns the request's planner, or else why the request passes through. `api` is one of `REPAIRABLE`."""
        if route.is_compressed:
            return PassedThrough.because("compressed")
        try:
            fields = json.loads(body)
            if not isinstance(fields, dict):
                return PassedThrough.because("invalid_request")
            request = REPAIRABLE[api](fields)
            return request.why_passed or self._planner(request, route)
        except (ValueError, RecursionError, InputError):
            return PassedThrough.because("invalid_request")

    def _planner(self, request: ClientRequest, route: Route) -> "ClientPlanner":
        settings = _settings(request, route)
        if not self.preset:
            return self._verbatim(request, route, settings)
        try:
            return self._with_preset(self.preset, request, route, settings)
        except InputError as fault:
            return replace(self._verbatim(request, route, settings), without_preset=str(fault))

    def _with_preset(
        self, preset: Preset, request: ClientRequest, route: Route, settings: BackendSettings
    ) -> "ClientPlanner":
        """Raises InputError, with the reason, if the request does not fit in the preset."""
        limits = request.api.call_limits(request.body)
        preset = applied(preset, request, limits, settings, keeps_cap=cap_is_meant(request))
        preset = preset.model_copy(update={"recovery": self.recovery})
        upstream = Upstream(route, request, preset.backend, probe_first=True)
        reader = AnswerReader.of(preset).for_client(request.body, request.api)
        planner = ClientPlanner(preset, upstream, upstream, reader, request)
        if not request.is_all_text:
            require_nothing_lost(preset, request, upstream.request(planner.first().whole_turn()))
        return planner

    def _verbatim(self, request: ClientRequest, route: Route, settings: BackendSettings) -> "ClientPlanner":
        body = request.body
        decode = Decode(max_tokens=cap_sent(body), seed=count(request.api.setting(body, "seed")))
        sections = {"backend": settings, "decode": DecodeProfiles(chat=decode), "recovery": self.recovery}
        preset = _BLANK.model_copy(update=sections)
        upstream = Upstream(route, request, settings, probe_first=False)
        reader = AnswerReader.for_request(body, request.api).for_client(body, request.api)
        return VerbatimPlanner(preset, upstream, upstream, reader, request)


def _settings(request: ClientRequest, route: Route) -> BackendSettings:
    """Returns the server and the model as the request names them. `context` is a window that it sets for itself."""
    api = request.api
    body = request.body
    return BackendSettings(
        base_url=api.base_url_of(str(route.url)),
        model=string(body.get("model")).strip() or "unnamed",
        context=window_sent(body) if api.paths("window") else None,
        margin=0,
        stream=api.is_streamed(body),
    )


def cap_is_meant(request: ClientRequest) -> bool:
    """Tells whether the client's cap is deliberate, so that the reply must stay one round within it.

    That holds for a tiny cap, and for a request that wants probabilities, which would not survive a join.
    """
    cap = cap_sent(request.body)
    has_tiny_cap = cap is not None and cap < LEAST_CAP_TO_PASS
    return request.asks_for_probabilities or has_tiny_cap


@dataclass(frozen=True)
class ClientPlanner(Planner):
    """This planner follows its preset, and recovers only from a proven fault, in ways that can reach the client."""

    upstream: Upstream
    answer_reader: AnswerReader
    request: ClientRequest
    sent: list[str] = field(default_factory=list)
    """The pieces of text that a streaming client has been sent."""
    without_preset: str = ""
    """Why the proxy's preset was not applied to this request."""

    def conversation(self, toolset: Toolset) -> Conversation:
        # What the server tells of its model can have turns reworded, and a reworded turn would lose its image.
        model = self.backend.model if self.request.is_all_text else None
        return compose_conversation(self.preset, toolset, model)

    def reader(self) -> AnswerReader:
        return self.answer_reader

    def recovery(self, run: Run, diagnosis: Diagnosis) -> Recovery:
        """Returns the policy's recovery, narrowed to what is safe for the answer so far."""
        policy = self.preset.recovery
        answer = Answer.of(run.rounds, diagnosis, self.answer_reader.rules_for(run))
        if self.upstream.is_left_alone(answer):
            return policy.model_copy(update={"on_cut": "fail", "retries": 0})
        may_pass_cap = policy.on_cut != "fail" and not cap_is_meant(self.request)
        retry_on = [*policy.retry_on, "unfinished_structure"]
        has_no_text = not (run.text or self.sent)
        # A call is never stitched together, because a seam could change a value.
        if answer.is_due_a_call or has_no_text:
            on_cut = "retry" if may_pass_cap else "fail"
            return policy.model_copy(update={"on_cut": on_cut, "retry_on": retry_on})
        if self.sent:  # Text cannot be taken back, so it can only be continued.
            sent = "".join(self.sent)
            goes_on = diagnosis.parts.words.startswith(sent) or run.text.startswith(sent)
            on_cut = "continue" if may_pass_cap and goes_on else "fail"
            return policy.model_copy(update={"on_cut": on_cut, "retries": 0})
        on_cut = policy.on_cut if may_pass_cap else "fail"
        if not answer.rules.schema:
            retry_on = []
        return policy.model_copy(update={"on_cut": on_cut, "retry_on": retry_on})

    def why_the_cut_stays(self) -> str:
        if self.preset.recovery.on_cut == "fail":
            return super().why_the_cut_stays()
        if self.request.asks_for_probabilities:
            return say("proxy.cut_stays.probabilities")
        if cap_is_meant(self.request):
            return say("proxy.cut_stays.small_cap", least=LEAST_CAP_TO_PASS)
        return say("proxy.cut_stays.unsafe")

    def confirming(self, run: Run) -> Ask:
        """Returns the first ask again, followed by the reply and the question whether its call was meant."""
        ask = self.first()
        conversation = ask.conversation.followed_by(run.text, _ASK_TO_CONFIRM)
        # Nothing may push the model toward a call.
        turn = replace(ask.turn, prefill="", constraint=None, bias=None)
        return Ask(conversation, turn).with_cap(run.rounds[-1].budget.cap)


class VerbatimPlanner(ClientPlanner):
    """This planner sends the client's own request, changed only where a round needs it."""

    def conversation(self, toolset: Toolset) -> Conversation:
        """Returns an empty conversation, which will hold only the turns that are added to the client's."""
        return Conversation([], {})

    def round(self, ask: Ask, kind: RoundKind) -> tuple[Round, list[str]]:
        known = self.upstream.known
        cap = ask.turn.decode.max_tokens
        is_new_cap = cap != cap_sent(self.request.body)
        changes = RoundChanges(
            turns=ask.conversation.messages,
            cap=cap if isinstance(cap, int) and is_new_cap else None,
            cap_name=known.profile.names.get("max_tokens", "max_tokens"),
            seed=ask.turn.decode.seed,
            is_continuation=ask.resumes_by is not None,
        )
        prefill_form = known.profile.prefill
        if ask.turn.prefill and prefill_form:
            changes = replace(
                changes,
                prefill=ask.turn.prefill,
                prefill_turn_fields=prefill_form.message,
                prefill_request_fields=prefill_form.request,
            )
        request = self.request.changed(changes)
        budget = Budget(window=known.window, cap=cap_sent(request))
        add_sizes = partial(self._add_sizes, budget, request)
        if kind == "first":  # It is sent whatever its size, so the first token need not wait for the estimate.
            self.upstream.put_off(add_sizes)
        else:
            add_sizes()
        seam = Seam(by=ask.resumes_by) if ask.resumes_by else None
        return Round(kind=kind, request=request, budget=budget, seam=seam), []

    def _add_sizes(self, budget: Budget, request: Json) -> None:
        estimated = budget_of(request, self.request.api.name)
        budget.parts = estimated.parts
        budget.counter = estimated.counter
