"""How a client's request becomes the loop's rounds: as it is, or through a preset."""

import json
from dataclasses import dataclass, field
from functools import lru_cache

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.request import cap_sent
from workbench.backends.apis.values import count, string, table, tables, without
from workbench.capture.as_preset import as_preset
from workbench.capture.sizing import budget_of
from workbench.diagnosis.overlap import last_words
from workbench.diagnosis.result import promises_a_call
from workbench.engine.planner import Ask, Planner
from workbench.engine.reader import AnswerReader
from workbench.parsing.reply import Rules
from workbench.parsing.sieve import Sieve
from workbench.prompt.compose import Conversation
from workbench.prompt.toolset import Toolset
from workbench.proxy.repair.outlet import Outlet
from workbench.proxy.repair.upstream import Route, Upstream
from workbench.runs.turns import with_messages
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings, Decode, DecodeProfiles, Preset, Recovery
from workbench.types.record import Diagnosis, Round, RoundKind, Run, Seam
from workbench.types.schemas import Json, editable

MAX_REQUEST_BYTES = 32 * 2**20

_FORMATS = ("response_format", "json_schema", "grammar", "guided_json", "structured_outputs")
_CONTINUE_FROM = "Your reply was cut off. Continue it, with no introduction. Start by repeating its last words: {}"
_UNSAFE_FIELDS = ("functions", "audio", "echo")


@dataclass(frozen=True)
class RepairPolicy:
    """What `--repair` was started with."""

    recovery: Recovery
    preset: Preset | None = None

    def planner(self, body: bytes, route: Route) -> "ClientPlanner | None":
        """None for a request that cannot be repaired safely, or that only the upstream can judge."""
        try:
            request = json.loads(body)
            return self._planner(request, route) if _is_repairable(request) else None
        except (ValueError, RecursionError, InputError):
            return None

    def _planner(self, request: Json, route: Route) -> "ClientPlanner":
        model = string(request.get("model")).strip() or "unnamed"
        settings = BackendSettings(base_url=route.base_url, model=model, margin=0, stream=CHAT.is_streamed(request))
        if self.preset and _is_all_text(request):
            preset = _applied(self.preset, request, settings).model_copy(update={"recovery": self.recovery})
            upstream = Upstream(route, preset.backend, probe_first=True)
            return ClientPlanner(preset, upstream, upstream, AnswerReader.of(preset), request)
        decode = Decode(max_tokens=cap_sent(request), seed=count(request.get("seed")))
        preset = Preset(backend=settings, decode=DecodeProfiles(chat=decode), recovery=self.recovery)
        upstream = Upstream(route, settings, probe_first=False)
        upstream.adds_counts = settings.stream and not request.get("stream_options")
        reader = _reader_for(json.dumps({name: request.get(name) for name in ("tools", "tool_choice", *_FORMATS)}))
        return VerbatimPlanner(preset, upstream, upstream, reader, request)


@dataclass(frozen=True)
class ClientPlanner(Planner):
    """Plans by its preset, and recovers only in ways that can still reach the client."""

    upstream: Upstream
    answer_reader: AnswerReader
    request: Json
    """As the client sent it."""
    content: Outlet = field(default_factory=Outlet)
    """What a streaming client has been sent."""

    def reader(self) -> AnswerReader:
        return self.answer_reader

    def rules(self, run: Run) -> Rules:
        return self.answer_reader.rules_for(run)

    def meant_to_call(self, run: Run) -> bool:
        """Whether the latest attempt holds a call, whole or not, or had to hold one."""
        rules = self.rules(run)
        if run.tool_calls or rules.call_required or promises_a_call(run.rounds[-1].ending):
            return True
        sieve = Sieve(rules)
        sieve.feed(run.text if rules.tools else "")
        return sieve.holds_call

    def recovery(self, run: Run, diagnosis: Diagnosis) -> Recovery:
        policy, rules = self.preset.recovery, self.answer_reader.rules
        if run.usable and not run.findings:
            return policy
        retry_on = [*policy.retry_on, "unfinished_structure"]
        # A call is never stitched together, because a seam could change a value.
        if self.meant_to_call(run) or not (run.text or self.content.sent):
            on_cut = "fail" if policy.on_cut == "fail" else "retry"
        elif self.content.sent:  # Text cannot be taken back.
            on_cut = "fail" if policy.on_cut == "fail" or self.content.lost_the_thread else "continue"
            retry_on = []
        else:
            on_cut = policy.on_cut
            retry_on = retry_on if rules.schema else []
        return policy.model_copy(update={"on_cut": on_cut, "retry_on": retry_on})


class VerbatimPlanner(ClientPlanner):
    """Sends the client's own request, changed only where a round needs it."""

    def conversation(self, toolset: Toolset) -> Conversation:
        return Conversation(self.request["messages"], {})

    def request_to_continue(self, run: Run) -> str:
        """A new reply seldom starts with a space. The words that it repeats show where it joins."""
        return _CONTINUE_FROM.format(words) if (words := last_words(run.text)) else super().request_to_continue(run)

    def round(self, ask: Ask, kind: RoundKind) -> tuple[Round, list[str]]:
        decode, known = ask.turn.decode, self.upstream.known
        request = self.request | {"messages": ask.conversation.messages}
        if decode.max_tokens != (cap := cap_sent(request)):
            own_name = {known.profile.names.get("max_tokens", "max_tokens"): decode.max_tokens}
            request = CHAT.with_setting(request, "max_tokens", decode.max_tokens) if cap else request | own_name
        if decode.seed is not None:
            request["seed"] = decode.seed
        if self.upstream.adds_counts or request.get(
            "stream_options"
        ):  # Only the counts can show that a "stop" is false.
            request["stream_options"] = table(request.get("stream_options")) | {"include_usage": True}
        if ask.resumes_by:  # A format would make the continuation start its JSON again.
            request = without(request, *_FORMATS)
        if ask.turn.prefill and (way := known.profile.prefill):
            prefill = {"role": "assistant", "content": ask.turn.prefill, **way.message}
            request |= {"messages": [*request["messages"], prefill], **way.request}
        budget = budget_of(request, "chat").model_copy(update={"window": known.window})
        return Round(kind=kind, request=request, budget=budget, seam=ask.resumes_by and Seam(by=ask.resumes_by)), []


def _is_repairable(request: object) -> bool:
    """One choice, in text, and no prefill of the client's own."""
    if not isinstance(request, dict) or not (messages := tables(request.get("messages"))):
        return False
    return (
        messages == request["messages"]
        and messages[-1].get("role") != "assistant"
        and request.get("n") in (None, 1)
        and not any(map(request.get, _UNSAFE_FIELDS))
        and not any(tool.get("type") == "custom" for tool in tables(request.get("tools")))
    )


@lru_cache(maxsize=32)
def _reader_for(tools_and_format: str) -> AnswerReader:
    """An application sends the same ones with every request, and checking them takes a millisecond."""
    return AnswerReader.for_request(json.loads(tools_and_format))


def _is_all_text(request: Json) -> bool:
    """A preset holds text alone, and an image must not be left out."""
    parts = (part for message in request["messages"] for part in tables(message.get("content")))
    return all(part.get("type") == "text" for part in parts)


def _applied(preset: Preset, request: Json, settings: BackendSettings) -> Preset:
    """The preset around the client's messages and tools. The client's values fill what the preset leaves unset."""
    own, asked = with_messages(preset.filled(), request["messages"]), as_preset(request, "chat")
    tools, choice = asked.prompt.offered_tools(), asked.prompt.tool_choice
    if named := table(table(request.get("tool_choice")).get("function")).get("name"):
        tools = [tool for tool in tools if tool["function"]["name"] == named]
    in_field = tools and own.prompt.tools_in == "field"
    extra = asked.backend.extra if in_field else without(asked.backend.extra, "parallel_tool_calls")
    merged = own.edited(
        {
            "prompt.tools": editable(tools),
            "prompt.tool_choice": own.prompt.tool_choice if choice == "auto" else choice,
            "prompt.schema": asked.prompt.output_schema or own.prompt.output_schema,
            "prompt.template_args": asked.prompt.template_args | own.prompt.template_args,
            "probabilities": asked.probabilities,
            "remedies.constrain": own.remedies.constrain or asked.remedies.constrain,
            "backend": settings.model_dump() | {"extra": extra | own.backend.extra},
        }
    )
    ours, theirs = merged.decode_in_use(), asked.decode.chat
    decode = (
        theirs.model_dump()
        | ours.model_dump(exclude_none=True)
        | {"stop": list(dict.fromkeys(theirs.stop + ours.stop))}
    )
    if ours.max_tokens == "auto":
        decode["max_tokens"] = theirs.max_tokens
    return merged.edited({f"decode.{merged.profile_in_use()}": decode})
