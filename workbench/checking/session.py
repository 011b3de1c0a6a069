"""A session is all that a check may do to a server: send a request as a stored run, and have a prompt rendered.

It holds each check to its share of the plan, and raises `CannotTest` where a request can show nothing.
"""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Event
from time import monotonic
from typing import Any, NamedTuple

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.server.backend import ServerBackend
from workbench.backends.server.counting import NoCount, ServerCounter
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import HttpAnswer, fetch
from workbench.backends.server.keys import checked_key
from workbench.backends.server.measured import keep
from workbench.capture.sizing import budget_of
from workbench.checking.obstacles import CannotTest, Obstacle, obstacle_in
from workbench.engine.reader import AnswerReader
from workbench.engine.resend import play_alone
from workbench.fixes.setup import Fault, Seen, setup_advice
from workbench.messages import say
from workbench.runs import saving
from workbench.types.measured import FactName, MeasuredFact
from workbench.types.preset import BackendSettings
from workbench.types.profile import Profile
from workbench.types.record import Api, Capture, Run
from workbench.types.rounds import Round, Signals
from workbench.types.schemas import Json
from workbench.types.server_check import Check, CheckName, Conclusion, Spending

OVERRUN = 8
"""A stream is hung up on once it is this many pieces past its cap, since a piece holds at least one token."""
_BYTES_A_TOKEN = 6
"""A gateway may cut tokens into smaller pieces. So a stream also has to be too long for its cap at this rate."""
_LOOKUP_SECONDS = 10
_LONGEST_REQUEST = 3
"""A request is given up after this many time-outs in all, even if the server keeps sending something."""
_SUSPECTS_SHARE = 0.25


@dataclass
class Share:
    """This is what is left of the plan for the check that is under way, and the runs that it has made."""

    requests: int
    tokens: int
    runs: list[str]


class _Limit(NamedTuple):
    """A stream is hung up on once it has both this many pieces and this many bytes."""

    pieces: int
    size: int


class Session:
    def __init__(self, settings: BackendSettings, key: str | None, stop: Event, long_prompt: int) -> None:
        self.settings = settings
        self.stop = stop
        self.long_prompt = long_prompt
        """The most tokens that the user allows in one long prompt."""
        self.backend = ServerBackend(settings, key, uses_measured=False)
        self.endpoint = Endpoint(settings.base_url, checked_key(key))
        self.found: dict[CheckName, Check] = {}
        """What the earlier checks concluded. Any of them may have been left out."""
        self.runs: list[Run] = []
        """Every run so far, of all the checks."""
        self.measured: dict[FactName, MeasuredFact] = {}
        self.other_cap_name = ""
        """The cap is sent in this field, once the profile's name for it is seen not to work."""
        self.used = Spending()
        self.share = Share(0, 0, [])
        self.halted_by: Obstacle | None = None
        """Once this is set, nothing more is sent."""
        self.ignores_caps = False
        """A reply has gone past its cap under every name, so only a stream can be kept within the plan."""
        self.refused_fields: set[str] = set()
        """The server has refused these optional fields, so requests go without them."""
        self._setbacks = 0

    @property
    def profile(self) -> Profile:
        return self.backend.known.profile

    @property
    def cap_name(self) -> str:
        return self.other_cap_name or self.profile.names.get("max_tokens", "max_tokens")

    @property
    def thinks(self) -> bool:
        """A reply so far has held reasoning, in its own field or in the text."""
        return any(has_reasoning(run) for run in self.runs)

    def request(self, messages: str | list[Json], *, cap: int, stream: bool = True, **fields: Any) -> Json:
        """Returns a greedy chat completion. A text is one user message, and a field that is None is left out."""
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        body: Json = {"model": self.settings.model, "messages": turns}
        if "temperature" not in self.profile.lacks:
            body["temperature"] = 0
        body |= self.profile.always | self.settings.extra
        body = {name: value for name, value in body.items() if name not in CHAT.paths("max_tokens")}
        body |= {self.cap_name: cap, "stream": stream, "stream_options": {"include_usage": True} if stream else None}
        body |= dict.fromkeys(self.refused_fields)
        return {name: value for name, value in (body | fields).items() if value is not None}

    def ask(self, messages: str | list[Json], *, cap: int, why: str, stream: bool = True, **fields: Any) -> Run:
        """Composes a request and sends it."""
        return self.send(self.request(messages, cap=cap, stream=stream, **fields), why)

    def send(
        self, request: Json, why: str, *, api: Api = "chat", prompt_tokens: int | None = None, hang_up_at: int = 0
    ) -> Run:
        """Sends a request as it is, and returns its stored run, which has one round. `why` says what it is to show.

        The request must have a cap, or else be streamed with `hang_up_at`, a number of pieces. `prompt_tokens` replaces
        the estimate of its size. An error that is about the request, such as HTTP 400 or 500, is in the round's
        `signals.failure`. Any other raises CannotTest.
        """
        round_ = Round(request=request, why=why, budget=budget_of(request, api))
        round_.budget.window = round_.budget.window or self.backend.model.window
        cap = cap_sent(request) or hang_up_at
        assert cap, "A check's request must be bounded."
        prompt_tokens = prompt_tokens or round_.budget.prompt
        self._admit(prompt_tokens + cap + OVERRUN, streams=bool(request.get("stream")))
        has_answered = any(run.rounds[0].signals.finish_reason for run in self.runs)
        limit = _Limit(hang_up_at, 0) if hang_up_at else _Limit(cap + OVERRUN, (cap + OVERRUN) * _BYTES_A_TOKEN)
        # A server that has not even answered the probe is given up on sooner.
        is_suspect = not has_answered and not self.backend.known.answered
        seconds = self.settings.timeout * (_SUSPECTS_SHARE if is_suspect else _LONGEST_REQUEST)
        run = self._play(round_, api, limit, seconds)
        self._charge(run, prompt_tokens)
        self._raise_if_stopped()
        if obstacle := obstacle_in(
            round_.signals, has_answered=has_answered, seconds=min(seconds, self.settings.timeout)
        ):
            self._setbacks += 1
            if not (obstacle.may_pass and has_answered) or self._setbacks > 1:
                self.halted_by = obstacle
            raise CannotTest(obstacle.evidence, obstacle.fix)
        return run

    def render(self, request: Json) -> Rendered | None:
        """Returns the prompt as the server's tokenizer counts it, or None if it has none. It costs nothing."""
        if tokenizer := self.profile.tokenizer:
            with suppress(NoCount):
                text, tokens = ServerCounter(self.settings.model, self.endpoint, tokenizer).render(request)
                return Rendered(text, tokens, exact=True)
        return None

    def count(self, text: str) -> int | None:
        """Returns the tokens in a text by the server's tokenizer, or None if it has none."""
        if tokenizer := self.profile.tokenizer:
            with suppress(NoCount):
                return ServerCounter(self.settings.model, self.endpoint, tokenizer).count(text)
        return None

    def look_up(self, path: str, body: Json | None = None) -> HttpAnswer:
        """Asks the server something that generates nothing. The path is below its root, as `/props` is."""
        self.raise_if_halted()
        return fetch(self.endpoint, path, body, seconds=min(_LOOKUP_SECONDS, self.settings.timeout), stop=self.stop)

    def failed(self, evidence: str, fault: Fault, seen: Seen | None = None) -> Conclusion:
        """Returns a failure with this server's own setting for the fault. The model and its template are filled in."""
        told = Seen.of(self.backend.model)
        seen = seen or told
        seen = replace(seen, template=told.template or seen.template, model=told.model, end_token=told.end_token)
        advice = setup_advice(fault, self.backend.capabilities.advice, seen)
        return Conclusion.failed(evidence, advice.how, advice.setting, advice.remove)

    def measure(self, name: FactName, value: int | str | None) -> None:
        """Notes a proven fact in the result, and keeps it for later runs. None only drops what was kept before."""
        if value is not None:
            self.measured[name] = MeasuredFact(name=name, value=value, at=datetime.now(UTC))
        keep(self.settings, name, value, self.backend.known)

    def raise_if_halted(self) -> None:
        self._raise_if_stopped()
        if self.halted_by:
            raise CannotTest(self.halted_by.evidence, self.halted_by.fix)

    def _raise_if_stopped(self) -> None:
        if self.stop.is_set():
            self.halted_by = Obstacle(say("check.obstacle.stopped"), "")
            raise CannotTest(self.halted_by.evidence)

    def _admit(self, tokens: int, *, streams: bool) -> None:
        self.raise_if_halted()
        if self.ignores_caps and not streams:
            raise CannotTest(say("check.obstacle.unbounded"))
        if self.share.requests < 1 or self.share.tokens < tokens:
            raise CannotTest(say("check.obstacle.over_plan"))

    def _play(self, round_: Round, api: Api, limit: _Limit, seconds: float) -> Run:
        url = APIS[api].url(self.settings.base_url, {"model": self.settings.model} | round_.request)
        capture = Capture(form=say("check.form"), api=api, url=url)
        run = Run(capture=capture, model=self.backend.model, experiment=True)
        reader = AnswerReader.for_request(round_.request, APIS[api])
        source = self._bounded(round_.request, api, limit, seconds)
        return saving.result(saving.saved(run, play_alone(run, round_, reader, self.backend, source)))

    def _bounded(self, request: Json, api: Api, limit: _Limit, seconds: float) -> Generator[Delta | Progress | Report]:
        """Streams a round, and hangs up on one that goes past its cap or takes too long."""
        deadline = monotonic() + seconds
        pieces = 0
        size = 0
        with closing(self.backend.stream(request, self.stop, api)) as items:
            for item in items:
                yield item
                if not isinstance(item, Delta):
                    continue
                pieces += bool(item.text)
                size += len(item.text.encode(errors="replace"))
                if pieces >= limit.pieces and size >= limit.size:
                    yield Report(Signals(cancelled_by="client", broke=say("check.hung_up")))
                    return
                if monotonic() > deadline:
                    yield Report(Signals(timed_out=True, broke=say("check.too_slow")))
                    return

    def _charge(self, run: Run, prompt_tokens: int) -> None:
        """Books a run, by the server's counts where it gave them."""
        round_ = run.rounds[0]
        told = round_.signals.usage
        tokens = 0
        if not round_.signals.failure:
            tokens = (told and told.prompt_tokens) or prompt_tokens
        tokens += round_.usage.completion_tokens or 0
        self.runs.append(run)
        self.share.runs.append(run.id)
        self.share.requests -= 1
        self.share.tokens -= tokens
        self.used.requests += 1
        self.used.tokens += tokens


def has_reasoning(run: Run) -> bool:
    """Says whether a reply holds reasoning, in its own field or in the text."""
    round_ = run.rounds[0]
    in_text = any(stage.name == "reasoning" and stage.status != "skipped" for stage in run.stages)
    return bool(round_.reasoning or round_.usage.reasoning_tokens or in_text)
