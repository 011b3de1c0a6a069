"""The command `presets`, which lists presets and saves, compares and restores their versions."""

from typing import Annotated

import typer

from workbench.cli.model_options import PresetArgument, with_model_options
from workbench.cli.terminal import show, tell
from workbench.messages import say
from workbench.storage.preset_files import load_preset, preset_names, preset_path, read_toml, save_preset
from workbench.storage.preset_versions import difference, restore, versions
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options


@with_model_options
def presets(
    preset: PresetArgument = "",
    save_as: Annotated[
        str | None, typer.Option(metavar="NAME", help="Save PRESET, with any options, as NAME's next version.")
    ] = None,
    diff: Annotated[
        str | None, typer.Option(metavar="PRESET", help="Show what changed since this preset or version (NAME@2).")
    ] = None,
    number: Annotated[int | None, typer.Option("--restore", metavar="N", help="Go back to version N.")] = None,
    *,
    options: Options,
) -> None:
    """List the presets, or one preset's saved versions. Save, compare or restore a version."""
    if not preset:
        if save_as or diff or number is not None:
            raise InputError(about("preset", say("cli.which_preset")))
        show("\n".join(preset_names()))
    elif number is not None:
        restored = restore(preset, number)
        tell(say("cli.restored", name=restored.name, number=number))
    elif save_as:
        original = read_toml(preset_path(preset))
        edited = with_options(load_preset(preset), options)
        path = save_preset(edited, save_as, original, replace=True)
        latest = versions(save_as)[0]
        tell(say("cli.saved", source=latest.source, path=str(path)))
    elif diff:
        lines = difference(load_preset(diff), with_options(load_preset(preset), options))
        show("\n".join(lines) or say("cli.no_difference"))
    else:
        name = load_preset(preset).name
        lines = [f"{version.source}  {version.saved:%Y-%m-%d %H:%M}" for version in versions(name)]
        show("\n".join(lines) or say("cli.no_versions", name=preset))
