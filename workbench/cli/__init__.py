"""This package is the `workbench` command. Each subcommand reads its arguments, calls a lower layer, and prints."""

import io
import sys
from collections.abc import Callable
from functools import cache
from typing import NoReturn

import typer

from workbench.cli import (
    captures,
    check,
    conversations,
    diagnose,
    export,
    history,
    imports,
    inspect,
    presets,
    proxy,
    run,
    serve,
    suites,
    training,
    watch,
    why,
)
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
    serve.serve,
    run.run,
    diagnose.diagnose,
    inspect.inspect,
    check.check,
    presets.presets,
    export.export,
    imports.import_,
    captures.rerun,
    proxy.proxy,
    watch.watch,
    history.runs,
    conversations.conversations,
    history.report,
    history.export_run,
    why.why,
    suites.eval_,
    suites.compare,
    suites.tune,
    training.pairs,
    training.train,
)
for command in _COMMANDS:
    # The function `import_` is the command `import`, and `export_run` is `export-run`.
    command_name = command.__name__.rstrip("_").replace("_", "-")
    app.command(command_name)(command)


def main() -> NoReturn:
    """Runs the command line. An error becomes one line, with exit status 2 for bad input and otherwise 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A reply may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if _names_no_command(arguments):
        arguments = ["serve", *arguments]
    try:
        # A file may be read more than once, and its notice is worth one line.
        with notices_to(cache(tell)):
            sys.exit(app(arguments, prog_name="workbench", standalone_mode=False))
    except typer.TyperException as error:
        _fail(_misuse(error), 2)
    except WorkbenchError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)


def _names_no_command(arguments: list[str]) -> bool:
    if not arguments:
        return True
    return arguments[0].startswith("-") and arguments[0] != "--help"


def _misuse(error: typer.TyperException) -> str:
    """Says what is wrong with the command line, naming the option or argument where typer knows it."""
    if not isinstance(error, typer.BadParameter) or error.param is None:
        return say("cli.misuse", problem=error.format_message())
    spelling = error.param.opts[0]
    name = spelling if spelling.startswith("-") else error.param.metavar
    problem = error.message.removeprefix("Value error, ")  # pydantic puts this before typer's own words.
    return about(name, say("cli.bad_value", problem=problem) if problem else say("fields.missing"))


def _fail(message: str, status: int) -> NoReturn:
    one_line = " ".join(shown(message).split())
    tell(f"workbench: {one_line}")
    sys.exit(status)
