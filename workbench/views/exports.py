"""A run as something to hand on: its record, a curl command, a Python script or a regression test."""

import json
import re
import shlex
from pprint import pformat
from typing import Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.capture.as_preset import as_preset, request_of
from workbench.capture.rerun.sending import captured_server, route_of
from workbench.diagnosis.request import cap_sent, schema_sent, stops_sent, tools_sent
from workbench.engine.planner import Planner
from workbench.export.target import unprobed_server
from workbench.host import paths
from workbench.parsing.findings import KINDS
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json, terminal_safe

ExportKind = Literal["json", "curl", "python", "pytest"]
FILE_NAMES: dict[ExportKind, str] = {"json": "{}.json", "curl": "{}.sh", "python": "run_{}.py", "pytest": "test_{}.py"}

_SOME_SERVER = "http://localhost:8080/v1"
_SDK_FIELDS = {
    *("model", "messages", "stream", "stream_options", "tools", "tool_choice", "response_format", "stop", "seed"),
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "logprobs", "top_logprobs"),
}
_FAULTS = sorted(code for code, kind in KINDS.items() if kind.family in ("leak", "syntax"))

# A value enters a script only through one of these filters, each of which makes it a literal.
_SCRIPTS = Environment(
    loader=FileSystemLoader(paths.ASSETS / "exports"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_SCRIPTS.filters |= {"shell": shlex.quote, "python": lambda value: pformat(value, width=100, sort_dicts=False)}


def export_run(run: Run, form: ExportKind) -> str:
    """Raises InputError where the run lacks what the form needs."""
    if form == "json":
        return _json(run.model_dump(mode="json")) + "\n"
    if form == "pytest" and run.preset:
        preset = run.preset.model_dump(exclude_defaults=True)
        return _script("test_preset.py", preset=preset, outcomes=_wanted(run), faults=_FAULTS)
    server = re.sub(r"[^!-~]", "", captured_server(run)) or _SOME_SERVER
    if form == "curl":
        request, api = request_of(run) if run.model.backend != "local" else (_chat_request(run), "chat")
        return _script("request.sh", server=server, route=route_of(request, api), body=_json(request))
    request = _chat_request(run)
    known = {name: value for name, value in request.items() if name in _SDK_FIELDS}
    extra = {name: value for name, value in request.items() if name not in _SDK_FIELDS}
    arguments = {"model": run.model.name} | known | ({"extra_body": extra} if extra else {})
    if form == "python":
        return _script("request.py", server=server, arguments=arguments, test=None)
    asked = {"tools": tools_sent(request), "schema": schema_sent(request), "stop": stops_sent(request)}
    test = {"asked": asked | {"max_tokens": cap_sent(request)}, "outcomes": _wanted(run), "faults": _FAULTS}
    return _script("request.py", server=server, arguments=arguments, test=test)


def file_name(run: Run, form: ExportKind) -> str:
    return FILE_NAMES[form].format(re.sub(r"\W", "_", run.id))


def _chat_request(run: Run) -> Json:
    """A local or a native Ollama request is written afresh, as a chat completion."""
    request, api = request_of(run)
    if "messages" in request and api == "chat":
        return request
    if run.model.backend == "local" and not run.preset:
        raise InputError(f"run {run.id} is a capture's local rerun; export the capture itself, run {run.parent}")
    preset: Preset = run.preset or as_preset(request).edited({"backend.model": run.model.name or "unnamed"})
    settings = preset.backend.model_copy(update={"context": run.model.window})
    planner = Planner(preset, unprobed_server(settings, "llama-server" if run.preset else "ollama"))
    return planner.round(planner.first(), "first")[0].request


def _wanted(run: Run) -> list[str]:
    return [run.outcome] if run.usable else ["calls", "data", "text"]


def _script(name: str, **values: object) -> str:
    return _SCRIPTS.get_template(f"{name}.jinja").render(values)


def _json(value: object) -> str:
    return terminal_safe(json.dumps(value, indent=2, ensure_ascii=False))
