"""The command `inspect`, which shows what a model's chat template says about its calls."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from workbench.backends.choose import open_backend
from workbench.backends.local import chat_template
from workbench.backends.protocol import Backend
from workbench.backends.server.keys import key_for
from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import print_json, show, showing_progress, stop_on_interrupt, tell
from workbench.fixes.setup.in_servers import tools_fix
from workbench.formats.learning import learn
from workbench.formats.model_format import UNTAUGHT
from workbench.host.files import read_text
from workbench.messages import say
from workbench.prompt.inspection import FormatReport
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset

_MOST_BYTES = 2**22
_TEMPLATE_SUFFIXES = (".jinja", ".jinja2", ".j2")
_ABOUT_A_PRESET = ("contradictions", "edits")


def inspect(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A .jinja file, or a model as --model takes it.", show_default=False)
    ] = "",
    base_url: Annotated[str, typer.Option(metavar="URL", help="A server that shows its template.")] = "",
    api_key_env: Annotated[
        str, typer.Option(metavar="VARIABLE", help="The environment variable that holds the server's key.")
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show how a model writes a call, by its chat template. No weights are loaded."""
    if not (source or base_url):
        raise InputError(about("SOURCE", say("inspect.no_source")))
    server = _prepared_server(base_url, source, api_key_env) if base_url else None
    advice = tools_fix(server) if server else None
    refuses_tools = advice is not None and advice.fault == "tools_refused"
    template = server.model.template if server else _from_disk_or_hub(source)
    if server and not template and not refuses_tools:
        raise InputError(about("--base-url", say("inspect.server_shows_none")))
    try:
        model_format = UNTAUGHT if template is None else learn(template)
        report = FormatReport.of(model_format)
    except InputError as error:
        raise InputError(about(base_url or source, str(error))) from None
    if refuses_tools:
        report = replace(report, takes_tools=False, problems=[say("advice.refuses_tools"), *report.problems])
    if as_json:
        facts = {key: value for key, value in asdict(report).items() if key not in _ABOUT_A_PRESET}
        print_json(json.dumps(facts, ensure_ascii=False))
    else:
        # Without a template only the refusal is known.
        for line in report.problems[:1] if server and not template else _lines(report):
            show(line)
    if advice:
        tell(say("cli.fix", fix=advice.text))
        raise typer.Exit(1)


def _from_disk_or_hub(source: str) -> str | None:
    """Returns the text of a template file, or a model's chat template if it has one."""
    if source.lower().endswith(_TEMPLATE_SUFFIXES):
        return read_text(Path(source).expanduser(), _MOST_BYTES)
    return chat_template(source)


def _prepared_server(base_url: str, model: str, api_key_env: str) -> Backend:
    options = Options(base_url=base_url, model=model or None, api_key_env=api_key_env)
    settings = with_options(Preset(), options).backend
    backend = open_backend(settings, key_for(settings))
    with stop_on_interrupt() as stop:
        list(showing_progress(backend.prepare(stop)))
    for fact in backend.model.measured:
        tell(fact.sentence())
    return backend


def _lines(report: FormatReport) -> Iterator[str]:
    def answer(fact: bool) -> str:
        return say("inspect.yes") if fact else say("inspect.no")

    if report.example:
        yield say("inspect.example")
        yield from (f"  {line}" for line in report.example.split("\n"))
        yield say("inspect.several", answer=answer(report.several))
    yield say("inspect.takes_tools", answer=answer(report.takes_tools))
    yield say("inspect.takes_system", answer=answer(report.takes_system))
    if report.reasoning:
        yield say("inspect.reasoning", opener=report.reasoning.opener, closer=report.reasoning.closer)
    if report.end_of_turn:
        yield say("inspect.end_of_turn", marker=report.end_of_turn)
    yield from report.problems
