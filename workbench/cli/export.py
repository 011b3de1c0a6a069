"""The command `export`, which writes a preset as JSON that an application can deploy."""

import json
from pathlib import Path
from typing import Annotated

import typer

from workbench.backends.choose import open_backend
from workbench.backends.server.keys import key_for
from workbench.cli.model_options import PresetArgument, with_model_options
from workbench.cli.terminal import print_json, showing_progress, stop_on_interrupt
from workbench.export.deploy import deployment
from workbench.host.files import write_text
from workbench.storage.preset_files import load_preset
from workbench.types.options import Options, with_options
from workbench.types.profiles import ProfileName


@with_model_options
def export(
    preset: PresetArgument,
    server: Annotated[
        ProfileName | None, typer.Option(help="The server to deploy on. Default: the preset's backend.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.json", help="Default: standard output.")
    ] = None,
    *,
    options: Options,
) -> None:
    """Export a preset for an application in any language."""
    chosen = with_options(load_preset(preset), options)
    backend = open_backend(chosen.backend, key_for(chosen.backend))
    with stop_on_interrupt() as stop:
        list(showing_progress(backend.prepare(stop)))
    if stop.is_set():
        raise typer.Exit(1)
    exported = deployment(chosen, backend, server, source=preset)
    text = json.dumps(exported, indent=2, ensure_ascii=False)
    if output:
        write_text(output, text + "\n")
    else:
        print_json(text)
