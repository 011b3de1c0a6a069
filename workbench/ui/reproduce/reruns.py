"""Sending the user's request again: as it is, with one change at a time, or ever smaller."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.capture.as_preset import has_request
from workbench.capture.rerun.causes import SAMPLES, Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending, captured_server, is_own, parameters_in
from workbench.capture.rerun.shrink import Shrinking
from workbench.engine.events import Finished, Updated
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.options import Options
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.keys import KeyBox
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.target import run_target
from workbench.views.exports import curl_command

_MOST_REPEATS = 100


class Reruns(Panel):
    template = "reproduce/reruns"

    def __init__(
        self, desk: Desk, name: str, bench: BenchAccess, subject: Callable[[], Run], on_found: Callable[[], None]
    ) -> None:
        super().__init__(desk, name, target="server", url="", model="", times=str(SAMPLES), changes="")
        self._bench = bench
        self._subject = subject
        self._on_found = on_found
        self.keys = KeyBox(desk, f"{name}.key", self._address)
        self.repeats: Repeats | None = None
        self.search: Search | None = None
        self.shrinking: Shrinking | None = None
        self.streaming: Run | None = None

    def reset(self, run: Run) -> None:
        """For another subject, to which nothing that was found belongs."""
        self.stop()
        self.job = None
        self.busy = False
        self.problem = None
        self.repeats = self.search = self.shrinking = self.streaming = None
        self.fields["changes"] = ""
        if is_own(run) or self.text("target") == "own":
            self.fields["target"] = "own" if is_own(run) else "server"

    def context(self) -> dict[str, Any]:
        run = self._subject()
        searches = run.inquiries
        if self.search:
            stored = [search for search in searches if search.created == self.search.created]
            others = [search for search in searches if search not in stored]
            searches = [*(stored or [self.search.inquiry()]), *others]
        fixed_run = run.inquiry.fixed_run if run.inquiry else None
        smallest = self.shrinking.smallest if self.shrinking and not self.busy else None
        return {
            "run": run,
            "has_request": has_request(run),
            "targets": [
                (one, say(f"reproduce.target.{one}"))
                for one in ("own", "server", "local")
                if one != "own" or is_own(run)
            ],
            "captured": captured_server(run),
            "searches": [search for search in searches if search.trials],
            "fixed": Store().find(fixed_run) if fixed_run and not self.busy else None,
            "command": smallest and curl_command(smallest),
        }

    def target(self) -> str:
        return run_target(self._subject)

    @action
    def use_captured(self) -> None:
        self.fields["url"] = captured_server(self._subject())

    @action
    def rerun(self) -> None:
        """The only button that takes the changed parameters. A search and a shrinking start from the report."""
        changes = parameters_in(self.text("changes").splitlines(), "changes")
        self.repeats = Repeats(self._sending(changes), self.number("times", 1, _MOST_REPEATS))
        self._start(say("reproduce.rerunning"), self.repeats)

    @action
    def find_cause(self) -> None:
        self.search = Search(Repeats(self._sending(), self.number("times", 1, _MOST_REPEATS)))
        self._start(say("rerun.progress.unchanged"), self.search)

    @action
    def shrink(self) -> None:
        self.shrinking = Shrinking(self._sending())
        self._start(say("reproduce.shrink"), self.shrinking)

    def _start(self, title: str, work: Repeats | Search | Shrinking) -> None:
        def take(event: object) -> None:
            if isinstance(event, Updated | Finished):
                self.streaming = event.run if isinstance(event, Updated) else None

        def end() -> None:
            self.streaming = None
            self._on_found()
            self.desk.reveal({Repeats: "#repeats", Search: "#cause", Shrinking: "#shrunk"}[type(work)])

        self.start(title, work.events, take, end)

    def _sending(self, changes: Json | None = None) -> Sending:
        target = self.text("target")
        url = self.text("url").strip()
        options: Options = {}
        if target == "local":
            options = self._bench.local_options()
        elif target == "server":
            if not url:
                raise InputError(about("url", say("reproduce.address_wanted")))
            options = {"base_url": url, "model": self.text("model").strip() or None}
        sending = Sending.of(self._subject(), options, changes)
        keys = self.keys if target == "server" or self.keys.holds_a_key else self._bench
        return replace(sending, key=keys.key(sending.settings))

    def _address(self) -> str:
        """The address that a key which is typed now belongs to."""
        return captured_server(self._subject()) if self.text("target") == "own" else self.text("url")
