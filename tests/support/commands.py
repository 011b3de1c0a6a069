"""The `workbench` command, as a user types it."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

COMMAND = [sys.executable, "-m", "workbench"]


# Starting Python and importing take most of a short command's time, so commands fork from a process that has done both.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["workbench.cli", "openai", "pytest"])


def workbench(*arguments, input="", **options):
    """Runs it in a process of its own. With options for `subprocess.run`, that process starts from nothing."""
    arguments = [*map(str, arguments)]
    if options:
        done = subprocess.run(
            [*COMMAND, *arguments], input=input, capture_output=True, text=True, timeout=900, **options
        )
    else:
        done = _forked(arguments, input)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _forked(arguments, input):
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        for stream, text in zip(streams, (input, "", ""), strict=True):
            stream.write_text(text, encoding="utf-8")
        process = _FORKS.Process(target=_main, args=(arguments, dict(os.environ), streams))
        process.start()
        process.join(900)
        process.kill()
        out, err = (stream.read_text(encoding="utf-8") for stream in streams[1:])
    return subprocess.CompletedProcess(arguments, process.exitcode, out, err)


def _main(arguments, environment, streams):
    from workbench.cli import main

    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_RDWR), number)
    sys.stdin, sys.argv = open(0, encoding="utf-8"), ["workbench", *arguments]  # noqa: SIM115
    main()


def records(done):
    return [json.loads(line) for line in done.stdout.split("\n") if line]


@contextmanager
def serving(*arguments, command=COMMAND, **options):
    """Starts `serve` or `proxy`. The process gets the `url` that it announces."""
    process = subprocess.Popen(
        [*command, *map(str, arguments)], stderr=subprocess.PIPE, text=True, start_new_session=True, **options
    )
    try:
        said = ""
        while not (address := re.search(r"(?:is at |application at |地址：)(http://[\w.:]+\d)", said)):
            line = process.stderr.readline()
            assert line, f"it did not start: {said}"
            said += line
        process.url = address[1]
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.said = process.communicate()[1]
