"""`LocalBackend` is the Backend that the engine sees. It hands the work to a child, and never loads llama.cpp."""

import json
import time
import weakref
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from queue import Empty
from threading import Event, Lock

from pydantic import BaseModel, ValidationError

from workbench.backends.capabilities import LOCAL
from workbench.backends.local import grammar
from workbench.backends.local.child_protocol import (
    ChildAnswer,
    Counting,
    JobKind,
    Loaded,
    Loading,
    Push,
    Request,
    Scoring,
    encoded,
)
from workbench.backends.local.files.preview import installation_problem
from workbench.backends.local.files.source import clear_leftovers, locate
from workbench.backends.local.process import Child
from workbench.backends.local.relay import TICK, Relay
from workbench.backends.local.scoring import scores_from
from workbench.backends.local.template import FALLBACK, ChatPrompt
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.scoring import Fork, Scores
from workbench.formats.templates import sandbox
from workbench.messages import Message, say
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Bias, Counts, Turn
from workbench.types.errors import InputError, WorkbenchError, about, innermost, name_the_field
from workbench.types.preset import BackendSettings
from workbench.types.record import Api, ModelInfo
from workbench.types.rounds import Failure, Signals
from workbench.types.schemas import Json

_ANSWER_SECONDS = 15
_TEMPLATE_TOKENS_PER_MESSAGE = 5


class LocalBackend:
    capabilities = LOCAL
    _plain_kernels = False
    """Whether models load without llama.cpp's processor-specific kernels. A crash while loading sets it for all.

    Older versions of GCC miscompile the AMX kernels. Sound ones are twice as fast, so they are tried first.
    """

    def __init__(self, settings: BackendSettings) -> None:
        self._settings = settings
        self._child: Child | None = None
        self._ready: Child | None = None
        """The child, once it has loaded the model."""
        self._loaded: Loaded | None = None
        # Plain locks, because the steps of one generator may run on different threads.
        self._starting = Lock()
        self._running = Lock()

    @property
    def model(self) -> ModelInfo:
        name = self._settings.model
        adapter = Path(self._settings.lora).stem
        if not (loaded := self._loaded):
            return ModelInfo(name=name, backend="local", adapter=adapter, window=self._settings.context)
        template = loaded.tool_template or loaded.template or FALLBACK
        framing = (loaded.bos, *loaded.end_tokens)
        return ModelInfo(
            name=name,
            backend="local",
            title=loaded.title,
            quantisation=loaded.quantisation,
            adapter=adapter,
            template=template,
            window=loaded.window,
            special_tokens=[token for token in loaded.control_tokens if token in template or token in framing],
            end_tokens=loaded.end_tokens,
        )

    @property
    def path(self) -> Path | None:
        """The path of the GGUF file, once the model is prepared."""
        return Path(self._loaded.path) if self._loaded else None

    @property
    def pid(self) -> int | None:
        """The id of the child process, while there is one."""
        return self._child.pid if self._child and self._child.alive else None

    def close(self) -> None:
        """Ends the child process. A later `prepare` starts another."""
        if self._child:
            self._child.kill()

    def prepare(self, stop: Event) -> Iterator[Progress]:
        if self._running_child():
            return
        acquired = yield from _acquire(self._starting, stop)
        if not acquired:
            return
        try:
            if not self._running_child():
                yield from self._start(stop)
        finally:
            self._starting.release()

    def count(self, texts: Sequence[str]) -> Counts:
        answer = self._ask("count", Counting(texts=list(texts)))
        return Counts(answer.counts, True, say("local.counter")) if answer else estimate(texts)

    def render(self, turn: Turn) -> Rendered:
        if not (loaded := self._loaded):
            return _estimated(turn)
        prompt = ChatPrompt(turn, loaded)
        text = prompt.text + turn.prefill
        warnings = [*loaded.warnings, *prompt.warnings()]
        if turn.constraint:
            warnings += grammar.check(prompt.grammar())
        answer = self._ask("count", Counting(texts=[text], ids=list(turn.resume_ids)))
        if answer:
            tokens = answer.counts[0]
            text += answer.spelled
        else:
            tokens = estimate([text]).tokens[0]
        tokens += len(turn.resume_ids)
        return Rendered(text, tokens, bool(answer), prompt.in_reasoning, warnings, prompt.thinking_is_off)

    def request(self, turn: Turn) -> Json:
        if not (loaded := self._loaded):
            raise WorkbenchError(say("local.not_loaded"))
        prompt = ChatPrompt(turn, loaded)
        request = Request(
            **turn.decode.model_dump(exclude={"thinking"}),
            prompt=prompt.text.encode(errors="replace").decode(),
            prefill=turn.prefill,
            resume_ids=list(turn.resume_ids),
            resume_chars=turn.resume_chars,
            grammar=prompt.grammar(),
            bias=_push(turn.bias, prompt.thinking) if turn.bias else None,
            thought=prompt.thought_rule(),
            probabilities=turn.probabilities,
        )
        # This raises InputError if the grammar cannot be compiled, or refuses the prefill or the resumed tokens.
        if request.grammar:
            self._ask("check", request)
        return {"prompt": request.prompt} | request.model_dump(exclude_defaults=True)

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        acquired = yield from _acquire(self._running, stop)
        if not acquired:
            yield Report(Signals(cancelled_by="user"))
            return
        try:
            report = yield from self._round(request, stop)
        finally:
            self._running.release()
        # After the lock is free, since a caller may stop reading at the Report.
        yield report

    def score(self, turn: Turn, fork: Fork, stop: Event) -> Generator[Progress, None, Scores | None]:
        yield from self.prepare(stop)
        if not self._ready or not (yield from _acquire(self._running, stop)):
            return None
        try:
            scoring = Scoring(request=Request.model_validate(self.request(turn)), fork=fork)
            return scores_from(self._ready, scoring, self._settings.timeout, stop)
        finally:
            self._running.release()

    def _round(self, request: Json, stop: Event) -> Generator[Delta | Progress, None, Report]:
        try:
            checked = Request.model_validate(request)
            yield from self.prepare(stop)
        except ValidationError as error:
            return Report(Signals(failure=Failure(message=say("local.not_a_request", problem=name_the_field(error)))))
        except WorkbenchError as error:
            return Report(Signals(failure=Failure(message=str(error))))
        if stop.is_set() or not self._ready:
            return Report(Signals(cancelled_by="user"))
        return (yield from Relay(self._ready, self._settings).run(checked, stop))

    def _running_child(self) -> Child | None:
        child = self._ready
        return child if child and child.alive else None

    def _start(self, stop: Event) -> Iterator[Progress]:
        if problem := installation_problem():
            raise InputError(problem)
        source = locate(self._settings.model)
        child = Child()
        self._child = child
        weakref.finalize(self, child.kill)
        try:
            loading = Loading(settings=self._settings, plain_kernels=LocalBackend._plain_kernels)
            loaded = yield from _load(child, loading, stop)
            if loaded:
                self._loaded = loaded
                self._ready = child
        except WorkbenchError:
            if loading.plain_kernels or not child.met_illegal_instruction:
                raise
            LocalBackend._plain_kernels = True
            yield from self._start(stop)
        finally:
            if self._ready is not child:
                child.kill()
                clear_leftovers(source)

    def _ask(self, kind: JobKind, question: BaseModel) -> ChildAnswer | None:
        """Returns the child's answer, or None if none comes. Raises InputError where the child blames the question."""
        if not (child := self._running_child()):
            return None
        with child.job(kind, encoded(question)) as (_, answers):
            try:
                answer = answers.get(timeout=_ANSWER_SECONDS)
            except Empty:
                return None
        if answer.blames_input:
            raise InputError(answer.error)
        return None if answer.error else answer


def _estimated(turn: Turn) -> Rendered:
    """Returns an estimate of the prompt's size, for use before the template and the tokenizer are known."""
    try:
        sandbox.check(turn.template)
    except InputError as error:
        raise InputError(about("prompt.template", str(error))) from None
    texts = [json.dumps(part, ensure_ascii=False) for part in turn.tools]
    texts += [turn.prefill, *(str(message.get("content") or "") for message in turn.messages)]
    framing = _TEMPLATE_TOKENS_PER_MESSAGE * len(turn.messages)
    return Rendered(None, sum(estimate(texts).tokens) + framing + len(turn.resume_ids), False)


def _push(bias: Bias, thinking: grammar.Thinking | None) -> Push:
    """Returns the bias as a request holds it, with the markers of any reasoning that it must wait for."""
    if not thinking:
        return Push(**asdict(bias), after="", if_opened="")
    if_opened = "" if thinking.already_open else thinking.markers.opener
    return Push(**asdict(bias), after=thinking.markers.closer, if_opened=if_opened)


def _load(child: Child, loading: Loading, stop: Event) -> Generator[Progress, None, Loaded | None]:
    """Yields each new step at once, and the latest one every tick. Returns the model, or None if stopped."""
    progress = Progress(say("local.starting"))
    last_yield = 0.0
    with child.job("load", encoded(loading)) as (_, answers):
        while not stop.is_set():
            try:
                answer = answers.get(timeout=TICK)
            except Empty:
                answer = ChildAnswer()
            if answer.loaded:
                return answer.loaded
            if answer.error:
                raise _load_error(answer)
            step = _step(progress)
            if answer.progress:
                progress = Progress(answer.progress, answer.fraction)
            if time.monotonic() - last_yield >= TICK or _step(progress) != step:
                last_yield = time.monotonic()
                yield progress
    return None


def _load_error(answer: ChildAnswer) -> InputError | WorkbenchError:
    """Returns the child's error, which blames `backend.model` unless it names a field of its own."""
    field = innermost(answer.error)[0]
    message = answer.error if field else about("backend.model", answer.error)
    return InputError(message) if answer.blames_input else WorkbenchError(message)


def _step(progress: Progress) -> str:
    """Returns what identifies a step of the set-up: its message's code, which stays the same as the numbers change."""
    return progress.message.code if isinstance(progress.message, Message) else progress.message


def _acquire(lock: Lock, stop: Event) -> Generator[Progress, None, bool]:
    """Yields progress until it has the lock. Returns False if it was stopped before the lock was free."""
    while not stop.is_set():
        if lock.acquire(timeout=TICK):
            return True
        yield Progress(say("local.waiting"))
    return False
