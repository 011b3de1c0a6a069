"""This module turns a run into something to hand on: its record, a curl command, a script or a regression test."""

import json
import re
import shlex
from pprint import pformat
from typing import Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.values import without
from workbench.backends.choose import capabilities_of_run, unprobed_server
from workbench.backends.server.endpoint import Endpoint
from workbench.capture.as_preset import request_of
from workbench.capture.rerun.sending import captured_server, was_made_here
from workbench.engine.planner import Planner
from workbench.host import paths
from workbench.messages import say, shown
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Api, Run
from workbench.types.schemas import Json, terminal_safe
from workbench.views import regression
from workbench.views.private import to_hand_on

ExportKind = Literal["json", "curl", "python", "pytest"]
FILE_NAMES: dict[ExportKind, str] = {"json": "{}.json", "curl": "{}.sh", "python": "run_{}.py", "pytest": "test_{}.py"}

_SOME_SERVER = "http://localhost:8080/v1"
"""A script names this address where the run names no server."""
_KEY_VARIABLE = "$API_KEY"
_ONLY_FOR_DEBUGGING = ("logprobs", "top_logprobs", "verbose")

_ENDS_A_COMMENT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")  # control characters and line separators

# A value enters a script only through one of these filters, each of which makes it a literal.
_SCRIPTS = Environment(
    loader=FileSystemLoader(paths.ASSETS / "exports"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_SCRIPTS.filters |= {
    "shell": shlex.quote,
    "python": lambda value: pformat(value, width=100, sort_dicts=False),
    "comment": lambda text: _ENDS_A_COMMENT.sub(" ", text),
}


def export_run(run: Run, form: ExportKind, *, with_prompt: bool = True) -> str:
    """Returns the text of the exported file. Raises InputError where the run lacks what the form needs."""
    is_trusted = was_made_here(run)
    # Both copies are without keys. The test of a preset needs the prompt, to see whether it would give that away.
    run_with_prompt = to_hand_on(run, with_prompt=True)
    run = to_hand_on(run, with_prompt=with_prompt)
    if form == "json":
        return _json(run.model_dump(mode="json")) + "\n"
    # A run from elsewhere may name any server, so its script stops with this message until BASE_URL is set.
    no_url_message = "" if is_trusted else _no_url_message(run)
    if form == "pytest" and run.preset:
        values = regression.for_preset(run_with_prompt, is_trusted=is_trusted, with_prompt=with_prompt)
        # A local model has no address, so no key can go astray.
        return _script("test_preset.py", refusal=no_url_message if run.preset.backend.base_url else "", **values)
    request, api = _request_to_export(run)
    server = _server_of(run)
    variables = run.preset.variables if run.preset else {}
    if form == "curl":
        return _shell_script(request, api, server, no_url_message, variables)
    chat = {"model": run.model.name} | APIS[api].as_chat(request)
    test = regression.for_request(run, chat, with_prompt=with_prompt) if form == "pytest" else None
    return _script("request.py", server=server, refusal=no_url_message, request=chat, variables=variables, test=test)


def curl_command(run: Run) -> str:
    """Returns the run's request as one command, to paste into a bug report."""
    run = to_hand_on(run, with_prompt=True)
    request, api = request_of(run)
    url = Endpoint(_server_of(run)).url_for(APIS[api], {"model": run.model.name} | request)
    body = terminal_safe(json.dumps(request, ensure_ascii=False))
    return f"curl {shlex.quote(url)} -H 'Content-Type: application/json' \\\n  -d {shlex.quote(body)}"


def file_name(run: Run, form: ExportKind) -> str:
    return FILE_NAMES[form].format(re.sub(r"\W", "_", run.id))


def _server_of(run: Run) -> str:
    return _named_server(run) or _SOME_SERVER


def _named_server(run: Run) -> str:
    """Returns the run's base URL with only its visible ASCII characters, or "" if it names none."""
    return re.sub(r"[^!-~]", "", captured_server(run))


def _no_url_message(run: Run) -> str:
    """Returns what a script says without BASE_URL, so as not to send API_KEY where the user never chose to."""
    server = _named_server(run)
    return shown(say("share.set_base_url_not", server=server) if server else say("share.set_base_url"))


def _request_to_export(run: Run) -> tuple[Json, Api]:
    """Returns a capture's very request, or a preset's as a chat completion with `{{name}}` slots."""
    request, api = request_of(run)
    went_over_http = capabilities_of_run(run).transport
    if not run.preset:
        if not went_over_http:
            raise InputError(say("share.local_rerun", run=run.id, parent=run.parent))
        return request, api
    if not went_over_http:
        request = _planned(run.preset, run)
    elif run.preset.variables:
        request = request | {"messages": _planned(run.preset, run)["messages"]}
    return without(request, *_ONLY_FOR_DEBUGGING), api


def _planned(preset: Preset, run: Run) -> Json:
    """Returns the request that a preset would send to a server, with its variables left unfilled."""
    unfilled = preset.with_variables({name: "{{" + name + "}}" for name in preset.variables})
    settings = preset.backend.model_copy(update={"context": run.model.window})
    planner = Planner(unfilled, unprobed_server(settings, "llama-server"))
    round_, _ = planner.round(planner.first(), "first")
    return round_.request


def _shell_script(request: Json, api: Api, server: str, no_url_message: str, variables: dict[str, str]) -> str:
    shape = APIS[api]
    names = _shell_names(variables)
    # Each API has its own header for the key. The shell variable is given as the key, which shows that header.
    headers = Endpoint(server, _KEY_VARIABLE).headers(shape)
    key_header = next(f"{name}: {value}" for name, value in headers.items() if _KEY_VARIABLE in value)
    return _script(
        "request.sh",
        server=server,
        refusal=no_url_message,
        beside=shape.beside,  # The script cuts this, such as "/v1", off the base URL before it adds the route.
        route=shape.url("", request),
        headers=shape.headers,
        key_header=key_header,
        variables=[(names[name], value) for name, value in variables.items()],
        names=names,
        pieces=_split_at_slots(_json(request), variables),
    )


def _shell_names(variables: dict[str, str]) -> dict[str, str]:
    """Returns a shell variable's name for each variable. Where two would be the same, all are numbered."""
    names = {name: "VAR_" + re.sub(r"[^A-Z0-9]", "_", name.upper()) for name in variables}
    if len(set(names.values())) == len(names):
        return names
    return {name: f"VAR_{number}" for number, name in enumerate(variables, 1)}


def _split_at_slots(text: str, variables: dict[str, str]) -> list[str]:
    """Returns the text split at its `{{name}}` slots: plain text at the even indexes, and names at the odd ones."""
    if not variables:
        return [text]
    any_name = "|".join(map(re.escape, variables))
    return re.split(r"\{\{(" + any_name + r")\}\}", text)


def _script(name: str, **values: object) -> str:
    return _SCRIPTS.get_template(f"{name}.jinja").render(values)


def _json(value: object) -> str:
    return terminal_safe(json.dumps(value, indent=2, ensure_ascii=False))
