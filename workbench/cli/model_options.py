"""Declares the arguments that several commands share, and the flags that every command which runs a model takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.options import typed

PresetArgument = Annotated[str, typer.Argument(metavar="PRESET", help="A shipped or saved name, or a path.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The id of a stored run, or a record file.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]


class _Flag(NamedTuple):
    value_type: Any
    metavar: str
    help: str


_FLAGS = {
    "model": _Flag(str, "NAME", "A GGUF path, a name on the hub, or the server's name for the model."),
    "base_url": _Flag(str, "URL", "An OpenAI-compatible server, such as http://localhost:8080/v1."),
    "profile": _Flag(str, "NAME", "The kind of server, if it is not to be detected."),
    "api_key_env": _Flag(str, "VARIABLE", "The environment variable that holds the server's key."),
    "context": _Flag(int, "N", "The window. For a server, this only says what it is."),
    "threads": _Flag(int, "N", "Threads of the local model."),
    "gpu_layers": _Flag(int, "N", "Layers of the local model on the GPU; -1 for all."),
    "lora": _Flag(str, "ADAPTER.gguf", "A LoRA adapter for the local model."),
    "max_tokens": _Flag(str, "N", 'The cap for each round, or "auto".'),
    "thinking": _Flag(str, "on|off|N", "Whether the model thinks, or the tokens after which its thought is closed."),
    "max_rounds": _Flag(int, "N", "Continuations after the first round; 0 for none."),
    "retries": _Flag(int, "N", "New attempts after a bad output."),
    "temperature": _Flag(float, "X", "0 is greedy."),
    "seed": _Flag(int, "N", "Makes sampling repeatable."),
    "stop": _Flag(list[str], "TEXT", "A stop string. Repeatable."),
    "var": _Flag(list[str], "NAME=VALUE", "The value of a variable that the preset declares. Repeatable."),
    "set": _Flag(list[str], "FIELD=VALUE", "Any preset field, such as remedies.constrain=true. Repeatable."),
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command, which receives them together as `options`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _FLAGS}
        settings = assignments("set", options.pop("set"))
        options["settings"] = {path: typed(text) for path, text in settings.items()}
        options["variables"] = assignments("var", options.pop("var")) or None
        options["stop"] = options["stop"] or None
        command(**arguments, options=options)

    # Typer finds a command's flags in its signature, so there the flags take the place of `options`.
    declared = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in declared if parameter.name != "options"]
    parameters += [_as_parameter(name, flag) for name, flag in _FLAGS.items()]
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def _as_parameter(name: str, flag: _Flag) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=flag.metavar, help=flag.help)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[flag.value_type | None, option]
    )


def assignments(flag_name: str, given: list[str] | None) -> dict[str, str]:
    """Reads the values of a repeatable NAME=VALUE flag. Raises InputError for one with no equals sign."""
    values = {}
    for assignment in given or []:
        name, equals, text = assignment.partition("=")
        if not equals:
            problem = say("cli.no_assignment", form=_FLAGS[flag_name].metavar, given=assignment)
            raise InputError(about(f"--{flag_name}", problem))
        values[name.strip()] = text
    return values
