"""Find the cause: change one thing at a time, and see which change removes the fault."""

import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

from workbench.backends.protocol import Progress
from workbench.capture.notes import OLLAMA_WINDOW, window_for
from workbench.capture.rerun import changes
from workbench.capture.rerun.repeats import Repeats, faults
from workbench.capture.rerun.sending import Sending
from workbench.diagnosis.request import cap_sent, stops_sent, tools_sent
from workbench.engine.events import Event
from workbench.types.record import Round, Run

SAMPLES = 3

_LEAST_CAP = 1024
_WINDOW_FLAGS = {"llama-server": "--ctx-size", "vllm": "--max-model-len", "sglang": "--context-length"}


@dataclass
class Trial:
    thing: str
    fix: str
    """What to do about it if the change works; or, with no `repeats`, why it was not tried."""
    repeats: Repeats | None = None

    def removes(self, fault: str) -> bool:
        """An error in place of the answer removes nothing, and nor does a cut that comes sooner."""
        runs = self.repeats.runs if self.repeats and len(self.repeats.runs) == self.repeats.planned else []
        hidden = any(run.outcome == "failed" or (fault != "prompt dropped" and not run.usable) for run in runs)
        return bool(runs) and not hidden and all(fault not in faults(run) for run in runs)


@dataclass
class Search:
    unchanged: Repeats
    trials: list[Trial] = field(default_factory=list)
    done: bool = False

    def events(self, cancel: threading.Event) -> Generator[Event]:
        yield Progress("Sending the request unchanged")
        yield from self.unchanged.events(cancel)
        if self.faults and not cancel.is_set():
            self.trials = list(_trials(self.unchanged))
        for number, trial in enumerate(self.trials):
            if trial.repeats and not cancel.is_set():
                yield Progress(f"Trying {trial.repeats.sending.change}", number / len(self.trials))
                yield from trial.repeats.events(cancel)
        self.done = not cancel.is_set()

    @property
    def faults(self) -> list[str]:
        """Those that came back."""
        return [fault for fault in self.unchanged.sought if self.unchanged.showing(fault)]

    def covers(self, run: Run) -> bool:
        """The run is the original, or one of the search's reruns."""
        batches = [self.unchanged, *(trial.repeats for trial in self.trials if trial.repeats)]
        return run.id in (self.unchanged.sending.original.id, *(one.id for batch in batches for one in batch.runs))

    def fixed_run(self) -> Run | None:
        """A run of the change that removes the most."""
        best = max(self.trials, key=lambda trial: sum(map(trial.removes, self.faults)), default=None)
        return best.repeats.runs[0] if best and best.repeats and any(map(best.removes, self.faults)) else None

    def conclusions(self) -> list[str]:
        runs = self.unchanged.runs
        if not self.done:
            return ["The search was stopped before its end."]
        if all(run.outcome == "failed" for run in runs) and not self.fixed_run():
            return [f"The unchanged request gets no answer here. {runs[0].verdict}"]
        if not self.faults:
            return [
                f"The fault did not return in {len(runs)} unchanged reruns. Try more, or the reporter's own server."
            ]
        return [self._about(fault) for fault in self.faults]

    def _about(self, fault: str) -> str:
        cures = [trial for trial in self.trials if trial.removes(fault)]
        if not cures:
            untried = next((trial for trial in self.trials if trial.thing == "window" and not trial.repeats), None)
            endings = {run.rounds[0].ending.cause for one in self.trials if one.repeats for run in one.repeats.runs}
            suspect = untried and (fault == "prompt dropped" or "context_full" in endings)
            return f"No single change removes the fault ({fault})." + (f" {untried.fix}" if untried and suspect else "")
        seen, total = self.unchanged.showing(fault), len(self.unchanged.runs)
        others = f" Changing the {' or the '.join(one.thing for one in cures[1:])} also removes it." * (len(cures) > 1)
        chance = f" It came in only {seen} of {total} unchanged reruns, so this may be chance." * (seen < total)
        return f"The {cures[0].thing} causes the fault ({fault}). {cures[0].fix}{others}{chance}"


def _trials(unchanged: Repeats) -> Iterator[Trial]:
    sending, seen = unchanged.sending, next(run for run in unchanged.runs if faults(run)).rounds[0]
    request, api = sending.request, sending.api

    def trial(thing: str, fix: str, changed: Sending) -> Trial:
        return Trial(thing, fix, Repeats(changed, unchanged.planned))

    cap = _larger_cap(seen)
    with_cap = sending.changed(f"a cap of {cap:,}", changes.with_setting(request, api, "max_tokens", cap))
    name = "options.num_predict" if api.startswith("ollama") else "max_tokens"
    yield trial("cap", f"Set {name} to {cap:,}, or continue from the cut.", with_cap)

    fix, with_window = _larger_window(sending, window_for(seen))
    yield trial("window", fix, with_window) if with_window else Trial("window", fix)

    if stops := stops_sent(request):
        without = sending.changed("no stop strings", changes.with_setting(request, api, "stop", None))
        yield trial("stop list", f"Remove the stop strings {', '.join(map(repr, stops))}, or pick rarer ones.", without)
    else:
        yield Trial("stop list", "The request has no stop strings.")

    if sending.is_local:
        yield Trial("streaming", "The local model has no transport.")
    else:
        on = not changes.is_streamed(request, api)
        word = "on" if on else "off"
        flipped = sending.changed(f"streaming {word}", changes.with_streaming(request, api, on=on))
        yield trial(
            "streaming", f"Switch streaming {word}, and look at any proxy or stream parser in between.", flipped
        )

    if tools_sent(request):
        fix = "Change the server's tool parser or template, or put the tools in the prompt and parse the text."
        yield trial("server's tool parser", fix, sending.changed("tools in the prompt", changes.tools_as_text(request)))
    else:
        yield Trial("server's tool parser", "The request has no tools field.")

    if (shorter := changes.last_turn_only(request)) != request:
        yield trial("history length", "Send fewer earlier messages.", sending.changed("no earlier turns", shorter))
    else:
        yield Trial("history length", "The request has no earlier turns.")


def _larger_cap(seen: Round) -> int:
    """Within the window, since some servers refuse a cap that could overrun it."""
    old = cap_sent(seen.request) or seen.usage.completion_tokens or 0
    room = (seen.budget.window or 0) - (seen.usage.prompt_tokens or 0)
    cap = max(4 * old, _LEAST_CAP)
    return min(cap, room) if room > 0 else cap


def _larger_window(sending: Sending, size: int) -> tuple[str, Sending | None]:
    change, server = f"a window of {size:,}", sending.backend.model.backend
    if sending.is_local:
        settings = sending.settings.model_copy(update={"context": size})
        return f"Set the window to {size:,}.", replace(sending.changed(change), settings=settings)
    if server == "ollama" or sending.api.startswith("ollama"):
        if sending.api == "chat":
            sending = sending.changed("", changes.for_ollama(sending.request), "ollama-chat")
        request = changes.with_setting(sending.request, sending.api, "num_ctx", size)
        return OLLAMA_WINDOW.format(size=size), sending.changed(f"{change}, through Ollama's native route", request)
    how = f"{_WINDOW_FLAGS[server]} {size}" if server in _WINDOW_FLAGS else f"a window of {size:,}"
    return f"No request can change this server's window. To test it, start it with {how}, and rerun.", None
