"""The commands `pairs` and `train`, which gather corrections and train an adapter on them."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from workbench.cli.model_options import PresetArgument, with_model_options
from workbench.cli.suites import Concurrency, read_suite
from workbench.cli.terminal import last_of, stop_on_interrupt, tell
from workbench.evals.runner import CONCURRENCY, Pace
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.preset_files import load_preset
from workbench.storage.store import Filter
from workbench.training import train as training
from workbench.training.pair_files import pair_lines, read_pairs
from workbench.training.pairs import SAMPLES, Harvest, from_history, from_suite
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import DEFAULT_MODEL

_DEFAULT_RECIPE = training.Recipe()


@with_model_options
def pairs(
    preset: PresetArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.jsonl", help="The file to write.")],
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="Without it, the preset's runs in History.")] = "",
    samples: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Outputs for each case.")] = SAMPLES,
    held_out: Annotated[str, typer.Option(metavar="SUITE", help="Keep out these cases, not half of SUITE.")] = "",
    keep_right: Annotated[bool, typer.Option("--keep-right", help="Keep SUITE's right replies too.")] = False,
    as_chat: Annotated[bool, typer.Option("--messages", help="Write plain chat, for supervised trainers.")] = False,
    concurrency: Concurrency = CONCURRENCY,
    *,
    options: Options,
) -> None:
    """Pair the model's wrong outputs with their corrections."""
    chosen = with_options(load_preset(preset), options)
    kept_out = read_suite([held_out], [chosen]) if held_out else None
    if not output.parent.is_dir():
        raise InputError(about(output, say("training.no_folder")))
    if suite:
        cases = read_suite([suite], [chosen])
        with stop_on_interrupt() as stop:
            events = from_suite(chosen, cases, stop, Pace(concurrency), samples, kept_out, keep_right=keep_right)
            harvest = last_of(events, Harvest)
    elif keep_right:
        raise InputError(about("--keep-right", say("training.right_needs_suite")))
    else:
        harvest = from_history(Filter(preset=chosen.name), kept_out or ())
    write_text(output, pair_lines(harvest.pairs, as_chat=as_chat))
    for note in harvest.notes():
        tell(note)


def train(
    file: Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="Pairs, or plain chat `messages`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="ADAPTER.gguf", help="The file to write.")],
    model: Annotated[str, typer.Option(metavar="HUB/NAME", help="A checkpoint, or its folder.")] = DEFAULT_MODEL,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Training steps.")] = _DEFAULT_RECIPE.steps,
    batch: Annotated[int, typer.Option(min=1, metavar="N", help="Examples in a step.")] = _DEFAULT_RECIPE.batch,
    rank: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="The adapter's rank.")] = _DEFAULT_RECIPE.rank,
    learning_rate: Annotated[
        float, typer.Option(min=0, max=1, metavar="X", help="The size of each update.")
    ] = _DEFAULT_RECIPE.learning_rate,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32, metavar="N", help="Makes training repeatable.")
    ] = _DEFAULT_RECIPE.seed,
) -> None:
    """Train a LoRA adapter on the right answers, for --lora."""
    recipe = training.Recipe(steps, batch, rank, learning_rate, seed)
    with stop_on_interrupt() as stop:
        trained = last_of(training.train(read_pairs(file), model, output, recipe, stop), training.Trained)
    losses = trained.losses
    counts = {"done": len(losses), "steps": steps, "examples": trained.examples}
    tell(say("training.done", **counts, seconds=trained.seconds, device=trained.device))
    fifth = max(1, len(losses) // 5)  # One step's loss says more about its examples than about the training.
    tell(say("training.loss", first=fmean(losses[:fifth]), last=fmean(losses[-fifth:]), path=str(output)))
    command = f"workbench compare PRESET SUITE --model {model} --vary lora=none,{output} --split held-out"
    tell(say("training.check", command=command))
    raise typer.Exit(0 if len(losses) == steps else 1)
