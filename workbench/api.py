"""The functions with which a Python program runs a preset: to its end or as a stream, blocking or with asyncio."""

import asyncio
import json
import os
import threading
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path
from typing import Any, Unpack

from workbench.backends.choose import open_backend
from workbench.backends.server.keys import key_for
from workbench.capture.as_question import question_of
from workbench.engine.events import Event, Finished
from workbench.runs.saving import result, start
from workbench.runs.turns import with_messages
from workbench.storage.preset_files import find_preset, load_preset
from workbench.storage.store import Store, load_run
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.why import explaining
from workbench.why.values import Explanation

PresetSource = Preset | str | os.PathLike[str]


class RunOptions(Options, total=False):
    """The keyword arguments of `stream`."""

    messages: Iterable[Any] | None
    tools: Iterable[Mapping[str, Any]] | None
    save: bool
    parent: Run | None
    api_key: str | None
    send_anyway: bool
    cancel: threading.Event | None


def stream(
    preset: PresetSource,
    input: str | None = None,
    *,
    messages: Iterable[Any] | None = None,
    tools: Iterable[Mapping[str, Any]] | None = None,
    save: bool = True,
    parent: Run | None = None,
    api_key: str | None = None,
    send_anyway: bool = False,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Generator[Event]:
    """Run a preset and yield its events. The last is `Finished`, which holds the `Run`.

    `preset` is a name, a path or a `Preset`. `input`, `messages` and `tools` replace its own; the last two are in
    OpenAI's form. `save=False` keeps the run out of History, and `parent` is the run that it follows or fixes.
    `send_anyway` sends a prompt that leaves no budget. Setting `cancel` stops the run and keeps its text. Bad input
    raises `InputError`; a cut or failed run does not raise, so check `Run.outcome`.
    """
    chosen = preset if isinstance(preset, Preset) else load_preset(preset)
    if messages is not None:
        conversation = list(messages)
        if input:
            conversation.append({"role": "user", "content": input})
        chosen = with_messages(chosen, conversation)
    elif input is not None:
        chosen = chosen.edited({"input": input})
    if tools is not None:
        chosen = _with_tools(chosen, tools)
    chosen = with_options(chosen, options)
    preset_file = _preset_file(preset, parent)
    return start(
        chosen,
        open_backend(chosen.backend, api_key or key_for(chosen.backend)),
        cancel or threading.Event(),
        send_anyway=send_anyway,
        parent=parent.id if parent else None,
        preset_file=preset_file,
        save=save,
    )


def run(preset: PresetSource, input: str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Run a preset to its end. Takes what `stream` takes."""
    return result(stream(preset, input, **options))


async def astream(
    preset: PresetSource, input: str | None = None, **options: Unpack[RunOptions]
) -> AsyncGenerator[Event]:
    """`stream` without blocking the event loop. Closing it, or cancelling its task, stops the run."""
    own_cancel = threading.Event()
    options["cancel"] = options.get("cancel") or own_cancel

    def lazy_stream() -> Generator[Event]:
        """Puts off the call of `stream`, which reads files, until the worker asks for the first event."""
        yield from stream(preset, input, **options)

    events = lazy_stream()
    loop = asyncio.get_running_loop()
    # A thread for each run, since the loop's shared pool would let only a few go on at once.
    worker = ThreadPoolExecutor(1)
    try:
        while event := await loop.run_in_executor(worker, next, events, None):
            yield event
    finally:
        own_cancel.set()
        closed = loop.run_in_executor(worker, events.close)
        worker.shutdown(wait=False)
        await asyncio.shield(closed)


async def arun(preset: PresetSource, input: str | None = None, **options: Unpack[RunOptions]) -> Run:
    """`run` without blocking the event loop."""
    async with aclosing(astream(preset, input, **options)) as events:
        return result([event async for event in events if isinstance(event, Finished)])


def explain(
    run: Run | str,
    expect: str,
    *,
    api_key: str | None = None,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Measure why a run chose as it did, and not the tool `expect`, or "none". `run` may be an id or a record's path.

    Setting `cancel` stops it and keeps what was measured, so check `Explanation.complete`. Raises `WorkbenchError` if
    the backend cannot give the odds, and `InputError` for bad input.
    """
    record = run if isinstance(run, Run) else load_run(run)
    is_trusted = isinstance(run, Run) or bool(Store().find(run))
    question = question_of(record, options, trusted=is_trusted)
    settings = question.preset.backend
    backend = open_backend(settings, api_key or key_for(settings))
    return explaining.final(explaining.explain(question, expect, backend, cancel or threading.Event()))


def _preset_file(preset: PresetSource, parent: Run | None) -> str:
    """Returns the path of the file that the preset came from, or "" for a shipped or saved name."""
    if isinstance(preset, Preset):
        return parent.preset_file if parent else ""
    if find_preset(str(preset)):
        return ""
    return str(Path(preset).expanduser().absolute())


def _with_tools(preset: Preset, tools: Iterable[Mapping[str, Any]]) -> Preset:
    """Returns the preset with these tools in place of its own."""
    listed = [tools] if isinstance(tools, Mapping) else list(tools)
    text = json.dumps(listed, indent=2, ensure_ascii=False, default=str) if listed else ""
    edits = {"prompt.tools": text}
    if not preset.prompt.tools:
        # A preset that has no tools of its own teaches no way to call one, so they go in the `tools` field.
        edits["prompt.tools_in"] = "field"
    return preset.edited(edits)
