"""The command `rerun`, which sends a stored run's request again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import typer

from workbench.backends.server.keys import key_for
from workbench.capture.rerun.causes import SAMPLES, Search
from workbench.capture.rerun.repeats import MOST_REPEATS, Repeats
from workbench.capture.rerun.sending import Sending, parameters_in
from workbench.capture.rerun.shrink import REQUESTS, Shrinking
from workbench.cli.model_options import JsonFlag, RunArgument, with_model_options
from workbench.cli.terminal import print_json, show, showing_progress, stop_on_interrupt, tell
from workbench.engine.events import Finished
from workbench.messages import say
from workbench.storage.store import Store, load_run
from workbench.types.errors import InputError
from workbench.types.options import Options

_REPLY_CHARS = 600


@with_model_options
def rerun(
    run: RunArgument,
    times: Annotated[
        int | None,
        typer.Option("-n", min=1, max=MOST_REPEATS, metavar="N", help="How often. Default: 1, or 3 with --find-cause."),
    ] = None,
    find_cause: Annotated[
        bool, typer.Option("--find-cause", help="Then change one thing at a time, to see what removes the fault.")
    ] = False,
    shrink: Annotated[bool, typer.Option("--shrink", help="Find the smallest request that still fails.")] = False,
    budget: Annotated[int, typer.Option(min=1, metavar="N", help="The most requests that --shrink sends.")] = REQUESTS,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=JSON", help="Change a field of the request; null removes it.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    options: Options,
) -> None:
    """Send a run's first request again, unchanged, and count how often its fault returns."""
    if find_cause and shrink:
        raise InputError(say("rerun.one_job"))
    stored = Store().find(run)
    original = stored or load_run(run)
    parameters = parameters_in(param or [], "--param")
    sending = Sending.of(original, options, parameters, trusted=bool(stored))
    sending = replace(sending, key=key_for(sending.settings))
    default_times = SAMPLES if find_cause else 1
    repeats = Repeats(sending, times or default_times)
    job: Shrinking | Search | Repeats = repeats
    if shrink:
        job = Shrinking(sending, budget, times or 1)
    elif find_cause:
        job = Search(repeats)
    with stop_on_interrupt() as stop:
        for event in showing_progress(job.events(stop)):
            if as_json and isinstance(event, Finished):
                print_json(event.run.model_dump_json())
    lines = _about_shrinking(job) if isinstance(job, Shrinking) else _about_reruns(repeats, job)
    write_line = tell if as_json else show
    for line in lines:
        write_line(line)
    runs = [job.smallest] if isinstance(job, Shrinking) else repeats.runs
    came_back = isinstance(job, Search) and job.inquiry().same_reply
    all_whole = bool(runs) and all(repeat and repeat.whole for repeat in runs)
    raise typer.Exit(0 if all_whole and not came_back and not stop.is_set() else 1)


def _about_reruns(repeats: Repeats, job: Repeats | Search) -> Iterator[str]:
    for group in repeats.folded():
        yield say("rerun.group", count=len(group), verdict=group[0].verdict, run=group[0].id)
        yield group[0].text[-_REPLY_CHARS:] + "\n"
    if not isinstance(job, Search) or not repeats.tests:
        yield repeats.summary()
        return
    yield repeats.summary(job.faults)
    inquiry = job.inquiry()
    for trial in inquiry.trials[1:]:
        suspect = say(f"rerun.suspect.{trial.suspect}")
        if trial.result == "skipped":
            yield say("rerun.trial_skipped", suspect=suspect, detail=trial.detail)
        else:
            yield say("rerun.trial", suspect=suspect, change=trial.change, detail=trial.detail)
    yield from inquiry.conclusions or [say("rerun.stopped")]
    if fixed := Store().find(inquiry.fixed_run or ""):
        yield say("rerun.fixed_answer", run=fixed.id)
        calls = [f"{call.name}({call.arguments})" for call in fixed.tool_calls]
        yield "\n".join([fixed.text[-_REPLY_CHARS:], *calls]).strip() + "\n"
    stored = Store().find(repeats.sending.original.id)
    stored_inquiry = stored.inquiry if stored else None
    if stored_inquiry and stored_inquiry.created != inquiry.created:
        yield say("rerun.earlier_stands")
        yield from stored_inquiry.conclusions
    if inquiry.fixed_run or (stored_inquiry and stored_inquiry.fixed_run):
        yield say("rerun.proof", run=repeats.sending.original.id)


def _about_shrinking(shrinking: Shrinking) -> Iterator[str]:
    from workbench.views.exports import curl_command

    yield shrinking.summary()
    if shrinking.smallest:
        yield say("rerun.shrink.stored", run=shrinking.smallest.id)
        yield curl_command(shrinking.smallest)
