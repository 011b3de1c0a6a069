"""Trains a LoRA adapter on the right answers of a pairs file. Its libraries are the `train` extra."""

import importlib.util
import math
import random
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from threading import Event
from time import monotonic
from typing import Any, NamedTuple

from workbench.backends.local.files.checkpoint import ModelConfig, read_config
from workbench.backends.local.files.source import OnHub, locate, refusal
from workbench.backends.protocol import Progress
from workbench.evals.stats import time_left
from workbench.formats.templates.chat import render_chat
from workbench.messages import say
from workbench.training.adapter import adapted_modules, write_adapter
from workbench.training.pair_files import Pair
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import DEFAULT_MODEL

_LIBRARIES = ("torch", "transformers", "peft")
_WARM_UP = 0.05
"""The share of the steps over which the learning rate rises."""


@dataclass(frozen=True)
class Recipe:
    """A recipe holds the settings of one training."""

    steps: int = 100
    batch: int = 2
    """The number of examples in a step."""
    rank: int = 16
    learning_rate: float = 5e-4
    seed: int = 0


class TrainingExample(NamedTuple):
    prompt: list[int]
    answer: list[int]
    """The answer's tokens, with the end token."""


@dataclass(frozen=True)
class Trained:
    losses: list[float]
    """The loss of each step."""
    examples: int
    seconds: float
    device: str
    model: Any
    """The network with its adapter, as peft holds it."""


def train(
    pairs: Sequence[Pair], model: str, target: Path, recipe: Recipe, cancel: Event
) -> Generator[Progress | Trained]:
    """Yields progress, and last the result. If it is stopped, the steps so far are saved."""
    missing = [name for name in _LIBRARIES if not importlib.util.find_spec(name)]
    if missing:
        raise InputError(say("training.not_installed", libraries=missing))
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(about(target, say("training.no_folder")))
    for number, pair in enumerate(pairs, 1):
        # Only the text is learnt, so such an answer would teach the model to leave its calls out.
        if pair.chosen[0].get("tool_calls"):
            raise InputError(about("pairs", say("training.calls_in_field", number=number)))
    folder = yield from _checkpoint(model)
    yield Progress(say("training.loading", model=model))
    config = read_config(folder)
    tokenizer, network = _load(folder, config, recipe)
    examples = _distinct([tokenised(pair, tokenizer) for pair in pairs])
    longest = max(len(example.prompt) + len(example.answer) for example in examples)
    if longest > config.max_position_embeddings:
        raise InputError(about("pairs", say("training.too_long", tokens=longest, model=model)))
    began = monotonic()
    losses = []
    for loss in _steps(network, examples, recipe):
        losses.append(loss)
        left = time_left(monotonic() - began, len(losses), recipe.steps - len(losses))
        step = say("training.step", step=len(losses), steps=recipe.steps, loss=loss, left=left)
        yield Progress(step, len(losses) / recipe.steps)
        if cancel.is_set():
            break
    write_adapter(network, config, model, target)
    yield Trained(losses, len(examples), monotonic() - began, str(network.device), network)


def _distinct(examples: list[TrainingExample]) -> list[TrainingExample]:
    """Drops repeats, which come from pairs that differ only in their wrong reply."""
    by_tokens = {repr(example): example for example in examples}
    return list(by_tokens.values())


def tokenised(pair: Pair, tokenizer: Any) -> TrainingExample:
    """Returns the tokens of the prompt as it is at run time, and of the answer that the model is to write next."""
    variables = {"bos_token": tokenizer.bos_token or "", "eos_token": tokenizer.eos_token} | pair.chat_template_kwargs
    try:
        template = tokenizer.get_chat_template(pair.chat_template or None, pair.tools or None)
        prompt = render_chat(template, pair.prompt, pair.tools, variables)
    except (InputError, ValueError) as error:
        raise InputError(about("pairs", say("training.template_failed", cause=str(error)))) from None
    answer = tokenizer.encode(pair.chosen[0]["content"], add_special_tokens=False)
    # A tokenizer that adds a start token by itself does so even for an empty text.
    adds_start_token = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]
    if adds_start_token and not prompt.startswith(tokenizer.bos_token):
        prompt = tokenizer.bos_token + prompt
    return TrainingExample(tokenizer.encode(prompt, add_special_tokens=False), [*answer, tokenizer.eos_token_id])


def _checkpoint(model: str) -> Generator[Progress, None, Path]:
    """Returns the model's folder, which it downloads if need be. Raises if the model is no checkpoint."""
    from workbench.backends.local.files.hub import Repository

    source = locate(model)
    if isinstance(source, OnHub):
        repository = Repository(source)
        if repository.is_checkpoint:
            if size := repository.bytes_to_fetch():
                yield Progress(say("models.downloading_unsized", file=model, done=size / 1e6))
            return repository.fetch_checkpoint(lambda *_: None)
    if isinstance(source, Path) and (source / "config.json").is_file():
        return source
    raise refusal(say("training.needs_checkpoint", example=DEFAULT_MODEL, model=model))


def _load(folder: Path, config: ModelConfig, recipe: Recipe) -> tuple[Any, Any]:
    """Returns the tokenizer, and the network with a new adapter."""
    import peft
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(recipe.seed)
    on_gpu = torch.cuda.is_available()
    base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=_precision(on_gpu))
    settings = peft.LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=adapted_modules(config))
    network = peft.get_peft_model(base, settings).to("cuda" if on_gpu else "cpu")
    return transformers.AutoTokenizer.from_pretrained(folder), network


def _precision(on_gpu: bool) -> Any:
    """Returns the number type for the frozen weights.

    bfloat16 is much faster where the processor has it, and much slower where it has not.
    """
    import torch

    if on_gpu:
        has_bfloat16 = torch.cuda.is_bf16_supported()
    else:
        # Older releases of torch cannot say what the processor has.
        capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
        has_bfloat16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return torch.bfloat16 if has_bfloat16 else torch.float32


def _steps(network: Any, examples: list[TrainingExample], recipe: Recipe) -> Iterator[float]:
    """Trains the adapter, and yields each step's loss."""
    import torch

    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, recipe.learning_rate, weight_decay=0)
    chance = random.Random(recipe.seed)
    waiting = list[TrainingExample]()
    # Every token weighs the same. A mean within each answer would favour short ones, and so teach the model to decline.
    usual_tokens = recipe.batch * fmean(len(example.answer) for example in examples)
    for step in range(recipe.steps):
        rise = (step + 1) / max(1, _WARM_UP * recipe.steps)
        fall = 1 - step / recipe.steps
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(rise, fall)
        total = 0.0
        # One at a time, so that nothing is padded.
        for _ in range(recipe.batch):
            if not waiting:
                waiting = chance.sample(examples, len(examples))
            prompt, answer = waiting.pop()
            tokens = torch.tensor([prompt + answer], device=network.device)
            # Each position predicts the next token. So the last token is not fed in, and the logits kept are the
            # answer's.
            logits = network(tokens[:, :-1], logits_to_keep=len(answer), use_cache=False).logits[0]
            loss = torch.nn.functional.cross_entropy(logits.float(), tokens[0, len(prompt) :], reduction="sum")
            loss = loss / usual_tokens
            loss.backward()
            total += loss.item()
        if not math.isfinite(total):
            raise WorkbenchError(say("training.diverged"))
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        optimiser.zero_grad()
        yield total
