"""Whether `workbench check` names the fault of a real server's set-up, and whether the setting that it prints mends it.

`python -m benchmarks.setups RESULTS.jsonl [NAME ...] [--thinker SmolLM3-3B.gguf] [--whole] [--seconds N]`

A wrong set-up is checked, changed as the failed check says and by nothing else, and checked again. A sound one gets the
whole check, and may fail none of it. A second start with the same file runs only what the file lacks.
"""

import argparse
import json
import re
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from gguf import GGUFReader

from benchmarks.loopback import scratch_home
from benchmarks.setup_table import SETUPS, THINKER, Setup
from tests.support.commands import workbench
from tests.support.ollama import Ollama, running_ollama
from tests.support.servers import llama_server_with
from workbench.backends.local.files.obtain import obtain
from workbench.types.schemas import Json

LONG_PROMPT = 600
"""The check's own bound takes minutes to read on a CPU, so it and the windows are scaled down together."""
TIMEOUT = 180
OWN_TEMPLATE = "chat_template.jinja"
"""By this name the advice means the model's own template, as the hub has it beside the weights."""


class Servers(ExitStack):
    """Starts the server of each set-up. Ollama stays up for as long as the set-ups ask for the same window."""

    def __init__(self, folder: Path, files: dict[str, Path]) -> None:
        super().__init__()
        self.folder = folder
        self.files = files
        """The GGUF file of each model."""
        self._ollama: Ollama | None = None
        self._window = 0
        self._created = 0

    @contextmanager
    def serving(self, setup: Setup) -> Iterator[tuple[str, str]]:
        """Gives the base URL and the model's name, which says nothing of its family."""
        gguf = self.files[setup.model]
        if setup.server == "ollama":
            yield self._in_ollama(setup, gguf)
            return
        flags = ["--ctx-size", str(setup.window), "--alias", "m", *shlex.split(setup.settings)]
        if OWN_TEMPLATE in flags:
            (self.folder / OWN_TEMPLATE).write_text(GGUFReader(gguf).fields["tokenizer.chat_template"].contents())
            flags[flags.index(OWN_TEMPLATE)] = str(self.folder / OWN_TEMPLATE)
        with llama_server_with(gguf, self.folder, flags=flags) as url:
            yield url, "m"

    def _in_ollama(self, setup: Setup, gguf: Path) -> tuple[str, str]:
        if self._ollama is None or self._window != setup.window:
            self.close()
            self._ollama = self.enter_context(running_ollama(gguf, self.folder / "ollama", setup.window))
            self._window = setup.window
        self._created += 1
        name = f"m{self._created}"
        self._ollama.create(name, gguf, setup.settings)
        return f"{self._ollama.url}/v1", name


def check(servers: Servers, setup: Setup, only: str | None) -> Json:
    """Returns what the command printed, with its exit status."""
    options = ["--long-prompt", LONG_PROMPT, "--timeout", TIMEOUT, "--json"]
    if only:
        options += ["--only", only]
    with servers.serving(setup) as (url, model):
        done = workbench("check", "--base-url", url, "--model", model, *options)
    assert done.stdout, done.stderr
    printed: Json = json.loads(done.stdout)
    return printed | {"exit": done.returncode}


def mended(setup: Setup, failed: Json) -> Setup:
    """Returns the set-up as its operator would change it, who has read the failed check and knows nothing else."""
    setting = failed["setting"]
    if setup.server == "llama-server":
        kept = without(shlex.split(setup.settings), failed["remove"])
        return replace(setup, settings=f"{shlex.join(kept)} {setting}".strip())
    if window := re.fullmatch(r"OLLAMA_CONTEXT_LENGTH=(\d+)", setting):
        return replace(setup, window=int(window[1]))
    # Of two lines of a Modelfile that set one thing, the later holds.
    return replace(setup, settings=f"{setup.settings}\n{setting}".strip())


def without(arguments: list[str], flags: list[str]) -> list[str]:
    """Returns a command line without these flags and their values."""
    kept = []
    flag = ""
    for argument in arguments:
        if argument.startswith("--"):
            flag = argument
        if flag not in flags:
            kept.append(argument)
    return kept


def trial(servers: Servers, setup: Setup, *, whole: bool = False) -> Json:
    """Checks a set-up, and again once it is mended. Without `whole`, a wrong one gets only the check for its fault."""
    only = setup.only if whole else setup.fault
    before = check(servers, setup, only)
    row = {"setup": setup.name, "before": before}
    if failed := failure(before, setup.fault):
        row["after"] = check(servers, mended(setup, failed), only)
    return row


def failure(result: Json, name: str | None) -> Json | None:
    return next((check for check in result["checks"] if (check["name"], check["state"]) == (name, "failed")), None)


def outcome(setup: Setup, row: Json) -> str:
    """Returns `sound` or `mended` if the check did its job, and otherwise how it fell short."""
    if setup.fault is None:
        return "sound" if row["before"]["exit"] == 0 else "false alarm"
    if "after" not in row:
        return "missed"
    states = {check["name"]: check["state"] for check in row["after"]["checks"]}
    return {"passed": "mended", "failed": "not mended", "could_not_test": "mend unproven"}[states[setup.fault]]


def report(rows: dict[str, Json]) -> None:
    print("| Set-up | Outcome | Requests | Not passed at the end | Setting printed |\n|---|---|---|---|---|")
    for setup in SETUPS:
        if row := rows.get(setup.name):
            last = row.get("after") or row["before"]
            left = ", ".join(f"{c['name']} ({c['state']})" for c in last["checks"] if c["state"] != "passed")
            failed = failure(row["before"], setup.fault)
            first_line = failed["setting"].partition("\n")[0][:60] if failed else ""
            requests = row["before"]["used"]["requests"]
            print(f"| {setup.name} | {outcome(setup, row)} | {requests} | {left} | {first_line} |")


def read_rows(path: Path) -> dict[str, Json]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {row["setup"]: row for row in map(json.loads, lines)}


def run(options: argparse.Namespace, pending: list[Setup]) -> None:
    began = time.monotonic()
    models = {setup.model for setup in pending} - {THINKER}
    files = {model: obtain(model, "Q8_0", lambda *_: None) for model in models}
    if options.thinker:
        files[THINKER] = options.thinker.resolve()
    with scratch_home() as home, Servers(Path(home), files) as servers:
        for setup in pending:
            if time.monotonic() - began > options.seconds:
                return
            row = trial(servers, setup, whole=options.whole)
            with options.results.open("a") as results:
                print(json.dumps(row), file=results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("names", nargs="*", help="only the set-ups whose names begin so")
    parser.add_argument("--thinker", type=Path, help="SmolLM3-3B as a GGUF file; without it its set-ups are left out")
    parser.add_argument("--whole", action="store_true", help="make every check of the wrong set-ups too")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no set-up after this long")
    options = parser.parse_args()
    done = read_rows(options.results)
    chosen = [setup for setup in SETUPS if setup.name.startswith(tuple(options.names) or "")]
    pending = [setup for setup in chosen if setup.name not in done and (options.thinker or setup.model != THINKER)]
    run(options, pending)
    report(read_rows(options.results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
