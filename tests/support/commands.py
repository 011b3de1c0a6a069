"""The `workbench` command, as a user types it."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

COMMAND = [sys.executable, "-m", "workbench"]


def workbench(*arguments, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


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
        while not (address := re.search(r"(?:is|application) at (http://[\w.:]+\d)", said)):
            line = process.stderr.readline()
            assert line, f"it did not start: {said}"
            said += line
        process.url = address[1]
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.said = process.communicate()[1]
