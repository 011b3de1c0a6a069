"""The flags that every command which runs a model takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.options import typed

PresetArgument = Annotated[str, typer.Argument(metavar="PRESET", help="A shipped or saved name, or a path.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The id of a stored run, or a record file.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]

_FLAGS: dict[str, tuple[Any, str, str]] = {
    "model": (str, "NAME", "A GGUF path, a name on the hub, or the server's name for the model."),
    "base_url": (str, "URL", "An OpenAI-compatible server, such as http://localhost:8080/v1."),
    "profile": (str, "NAME", "The kind of server, if it is not to be detected."),
    "api_key_env": (str, "VARIABLE", "The environment variable that holds the server's key."),
    "context": (int, "N", "The window. For a server this only declares it."),
    "threads": (int, "N", "Threads of the local model."),
    "gpu_layers": (int, "N", "Layers of the local model on the GPU; -1 for all."),
    "lora": (str, "ADAPTER.gguf", "A LoRA adapter for the local model."),
    "max_tokens": (str, "N", 'The cap for each round, or "auto".'),
    "max_rounds": (int, "N", "Continuations after the first round; 0 for none."),
    "retries": (int, "N", "New attempts after a bad output."),
    "temperature": (float, "X", "0 is greedy."),
    "seed": (int, "N", "Makes sampling repeatable."),
    "stop": (list[str], "TEXT", "A stop string. Repeatable."),
    "var": (list[str], "NAME=VALUE", "The value of a variable that the preset declares. Repeatable."),
    "set": (list[str], "FIELD=VALUE", "Any preset field, such as remedies.constrain=true. Repeatable."),
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command, which receives them together as `options`."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in _FLAGS}
        options["settings"] = {path: typed(text) for path, text in _assigned("--set", options.pop("set")).items()}
        options["variables"] = _assigned("--var", options.pop("var")) or None
        options["stop"] = options["stop"] or None
        command(**arguments, options=options)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)],
        )
        for name, (kind, metavar, text) in _FLAGS.items()
    ]
    gathering.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return gathering


def _assigned(flag: str, assignments: list[str] | None) -> dict[str, str]:
    values = {}
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(about(flag, say("cli.no_assignment", form=_FLAGS[flag[2:]][1], given=assignment)))
        values[name.strip()] = text
    return values
