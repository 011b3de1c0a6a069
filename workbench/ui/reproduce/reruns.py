"""This panel of the Reproduce tab sends the user's request again: as it is, with one change at a time, or smaller."""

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
from workbench.types.inquiry import Inquiry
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
    """This panel sends the subject again, which is the reported run that the tab works on.

    The field `target` says where to, and has nothing to do with the method `target`. It is "own" for the backend that
    the run itself used, "server" for a typed address, or "local" for the Bench's local model.
    """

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
        """Forgets what was found, since `run` is the subject from now on."""
        self.stop()
        self.job = None
        self.busy = False
        self.problem = None
        self.repeats = None
        self.search = None
        self.shrinking = None
        self.streaming = None
        self.fields["changes"] = ""
        if is_own(run):
            self.fields["target"] = "own"
        elif self.text("target") == "own":
            self.fields["target"] = "server"

    def context(self) -> dict[str, Any]:
        run = self._subject()
        targets = ["own", "server", "local"] if is_own(run) else ["server", "local"]
        fixed_run = run.inquiry.fixed_run if run.inquiry else None
        smallest = self.shrinking.smallest if self.shrinking and not self.busy else None
        return {
            "run": run,
            "has_request": has_request(run),
            "targets": [(target, say(f"reproduce.target.{target}")) for target in targets],
            "captured": captured_server(run),
            "searches": [search for search in self._searches(run) if search.trials],
            "fixed": Store().find(fixed_run) if fixed_run and not self.busy else None,
            "command": curl_command(smallest) if smallest else None,
        }

    def target(self) -> str:
        return run_target(self._subject)

    @action
    def use_captured(self) -> None:
        """Fills in the address of the server that the reported request went to."""
        self.fields["url"] = captured_server(self._subject())

    @action
    def rerun(self) -> None:
        """Repeats the request with the changed parameters. `find_cause` and `shrink` ignore those changes."""
        changes = parameters_in(self.text("changes").splitlines(), "changes")
        self.repeats = Repeats(self._sending(changes), self.number("times", 1, _MOST_REPEATS))
        self._start(say("reproduce.rerunning"), self.repeats, "#repeats")

    @action
    def find_cause(self) -> None:
        unchanged = Repeats(self._sending(), self.number("times", 1, _MOST_REPEATS))
        self.search = Search(unchanged)
        self._start(say("rerun.progress.unchanged"), self.search, "#cause")

    @action
    def shrink(self) -> None:
        self.shrinking = Shrinking(self._sending())
        self._start(say("reproduce.shrink"), self.shrinking, "#shrunk")

    def _searches(self, run: Run) -> list[Inquiry]:
        """Returns the run's searches for a cause. This panel's own comes first, even before it is stored."""
        if not self.search:
            return run.inquiries
        stored = [search for search in run.inquiries if search.created == self.search.created]
        others = [search for search in run.inquiries if search not in stored]
        if stored:
            return [*stored, *others]
        return [self.search.inquiry(), *others]

    def _start(self, title: str, work: Repeats | Search | Shrinking, result_selector: str) -> None:
        def take(event: object) -> None:
            if isinstance(event, Updated):
                self.streaming = event.run
            elif isinstance(event, Finished):
                self.streaming = None

        def end() -> None:
            self.streaming = None
            self._on_found()
            self.desk.reveal(result_selector)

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
        uses_own_key_box = target == "server" or self.keys.holds_a_key
        keys = self.keys if uses_own_key_box else self._bench
        return replace(sending, key=keys.key(sending.settings))

    def _address(self) -> str:
        """Returns the address that a key which is typed now belongs to."""
        if self.text("target") == "own":
            return captured_server(self._subject())
        return self.text("url")
