"""The `workbench` command. Each command parses, calls down and shows."""

import io
import sys
from collections.abc import Callable
from functools import cache
from typing import NoReturn

import typer

from workbench.cli import captures, diagnose, export, history, inspect, presets, proxy, run, serve, suites, training
from workbench.cli.terminal import tell
from workbench.host.notices import notices_to
from workbench.messages import say, shown
from workbench.types.errors import InputError, WorkbenchError, about

app = typer.Typer(
    help="See where an LLM's output was cut or leaked, which layer broke it, and what fixes it.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    *(serve.serve, run.run, diagnose.diagnose, inspect.inspect, presets.presets, export.export),
    *(captures.import_, captures.rerun, proxy.proxy, history.runs, history.report, history.export_run),
    *(suites.eval_, suites.compare, suites.tune, training.pairs, training.train),
)
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A reply may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["serve", *arguments]
    try:
        # A file may be read more than once, and its notice is worth one line.
        with notices_to(cache(tell)):
            sys.exit(app(arguments, prog_name="workbench", standalone_mode=False))
    except typer.TyperException as error:
        _fail(_misuse(error), 2)
    except WorkbenchError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)


def _misuse(error: typer.TyperException) -> str:
    if not isinstance(error, typer.BadParameter) or error.param is None:
        return say("cli.misuse", problem=error.format_message())
    name = error.param.opts[0] if error.param.opts[0].startswith("-") else error.param.metavar
    problem = error.message.removeprefix("Value error, ")  # pydantic puts this before typer's own words.
    return about(name, say("cli.bad_value", problem=problem) if problem else say("fields.missing"))


def _fail(message: str, status: int) -> NoReturn:
    tell(f"workbench: {' '.join(shown(message).split())}")
    sys.exit(status)
