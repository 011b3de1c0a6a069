"""The command `check`, which tests how a server is set up and names the setting that mends each fault."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.backends.choose import list_models
from workbench.backends.server import measured
from workbench.backends.server.keys import key_for
from workbench.cli.model_options import JsonFlag, assignments
from workbench.cli.terminal import print_json, show, showing_progress, stop_on_interrupt, tell
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage import server_checks
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.options import Options, typed, with_options
from workbench.types.preset import BackendSettings, Preset
from workbench.types.server_check import LONG_PROMPT, Check, ServerCheck

if TYPE_CHECKING:  # The checks load the `openai` package, which would slow down every command.
    from workbench.checking.runner import Plan

_TIMEOUT = 60


def check(
    base_url: Annotated[str, typer.Option(metavar="URL", help="The server, such as http://localhost:8080/v1.")] = "",
    model: Annotated[str, typer.Option(metavar="NAME", help="Default: the server's only model.")] = "",
    profile: Annotated[str, typer.Option(metavar="NAME", help="The kind of server, if it is not to be detected.")] = "",
    api_key_env: Annotated[
        str, typer.Option(metavar="VARIABLE", help="The environment variable that holds the server's key.")
    ] = "",
    context: Annotated[int | None, typer.Option(metavar="N", help="The window that the server should have.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Make only this check. Repeatable, or with commas.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="The silence after which a request is given up.")
    ] = _TIMEOUT,
    long_prompt: Annotated[
        int, typer.Option(min=256, max=2**21, metavar="N", help="The most tokens in a prompt that tests the window.")
    ] = LONG_PROMPT,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="FIELD=VALUE", help="A backend field, such as backend.extra.user=me. Repeatable."
        ),
    ] = None,
    plan_only: Annotated[bool, typer.Option("--plan", help="Say what it would use, and send nothing.")] = False,
    stored: Annotated[str, typer.Option("--show", metavar="ID", help="Show a stored check, or `last`.")] = "",
    forget: Annotated[bool, typer.Option("--forget", help="Drop what was measured of this server and model.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write one page to send on.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check how a server is set up, and name the setting that mends each fault."""
    from workbench.checking.runner import Plan

    if report and not report.parent.is_dir():
        raise InputError(about(report, say("files.missing")))
    if stored:
        _show_again(server_checks.get(stored), report, as_json=as_json)
        return
    fields = {"backend.timeout": timeout} | _backend_fields(settings or [])
    options = Options(base_url=base_url or None, model=model or None, context=context, settings=fields)
    options |= Options(profile=profile or None, api_key_env=api_key_env or None)
    names = [name for given in only or [] for name in given.replace(",", " ").split()]
    plan = Plan.of(with_options(Preset(), options).backend, names, long_prompt)
    if plan_only:
        _show_plan(plan, as_json=as_json)
        return
    key = key_for(plan.settings)
    if not model and "backend.model" not in fields:
        plan = replace(plan, settings=_with_only_model(plan.settings, key))
    if forget:
        tell(say("check.forgotten" if measured.forget(plan.settings) else "check.nothing_to_forget"))
        return
    tell(plan.announcement)
    _conclude(_carry_out(plan, key, shows_each=not as_json), report, as_json=as_json)


def _show_plan(plan: "Plan", *, as_json: bool) -> None:
    if as_json:
        print_json(plan.most.model_dump_json())
    else:
        show(plan.announcement)


def _backend_fields(given: list[str]) -> dict[str, object]:
    fields = {path: typed(text) for path, text in assignments("set", given).items()}
    for path in fields:
        if not path.startswith("backend."):
            raise InputError(about(path, say("check.not_a_backend_field")))
    return fields


def _with_only_model(settings: BackendSettings, key: str | None) -> BackendSettings:
    try:
        names = list_models(settings, key)
    except WorkbenchError as error:
        raise InputError(about("--model", say("check.no_model_listed", why=str(error)))) from None
    if len(names) > 1:
        raise InputError(about("--model", say("check.which_model", count=len(names), names=names[:10])))
    return settings.model_copy(update={"model": names[0]})


def _carry_out(plan: "Plan", key: str | None, *, shows_each: bool) -> ServerCheck:
    from workbench.checking.runner import check_server

    checks: list[Check] = []
    with stop_on_interrupt() as stop:
        for event in showing_progress(check_server(plan, key, stop)):
            if isinstance(event, Check):
                if shows_each:
                    _show_check(event, checks)
                checks.append(event)
    assert isinstance(event, ServerCheck)
    return event


def _show_again(result: ServerCheck, report: Path | None, *, as_json: bool) -> None:
    if not as_json:
        when = result.created.astimezone().strftime("%Y-%m-%d %H:%M")
        show(say("check.line.made", model=result.model, url=result.base_url, when=when))
        for number, check_ in enumerate(result.checks):
            _show_check(check_, result.checks[:number])
    _conclude(result, report, as_json=as_json)


def _show_check(check_: Check, earlier: list[Check]) -> None:
    heading = say("check.line.heading", name=check_.name, state=say(f"check.line.{check_.state}"))
    show(heading)
    # A server that is down gives every check the same cause, which is worth saying once.
    if not earlier or earlier[-1].evidence != check_.evidence:
        for line in _details(check_):
            show(line)


def _details(check_: Check) -> Iterator[str]:
    yield say("check.line.evidence", evidence=check_.evidence)
    if check_.fix:
        yield say("check.line.fix", fix=check_.fix)
    if check_.setting and check_.setting not in check_.fix:
        # The lines are not indented, since that would change a template.
        yield f"\n{check_.setting}\n"
    if check_.runs and check_.state != "passed":
        yield say("check.line.runs", ids=check_.runs)


def _conclude(result: ServerCheck, report: Path | None, *, as_json: bool) -> None:
    if as_json:
        print_json(result.model_dump_json())
    else:
        show("")
        show(result.verdict)
    tell(say("check.line.used", requests=result.used.requests, tokens=result.used.tokens, id=result.id))
    if report:
        from workbench.views.server_check import check_report

        write_text(report, check_report(result))
        tell(say("cli.wrote", path=str(report)))
    if result.state != "passed":
        raise typer.Exit(1)
