"""This module records the tour's third story: an application fails on a real server, and works through the proxy."""

import os
import subprocess
import sys
import time
from threading import Event

from workbench.capture.paste import read_paste
from workbench.capture.rerun.causes import SAMPLES, Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.host import paths
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.store import Filter, Store
from workbench.tour.scenes import Beat, Scene

_SERVER = "http://localhost:8080/v1"
_PROXY = "http://localhost:7870/v1"
_STORING_SECONDS = 5
"""This is how long to wait for the run to be stored, which the proxy does only after it has answered."""
_APPLICATION = """\
reply = client.chat.completions.create(
    model="granite-4.0-350m", max_tokens=40, temperature=0,
    messages=[{"role": "user", "content": "Describe a steel kettle for a shop. Reply with JSON: name, description."}],
)
print(reply.choices[0], reply.usage, file=log)
product = json.loads(reply.choices[0].message.content)
print("Saved:", product["name"])
"""
_SET_UP = "import json, openai; from sys import stderr as log; client = openai.OpenAI(api_key='none')\n"


def ticket_scene() -> Scene:
    """Records the scene. It needs llama-server and `workbench proxy --repair` on their usual ports."""
    # The application logs the reply, and then fails on its cut JSON. The last line of the traceback is the error.
    log = _run_application(_SERVER).stderr.strip().split("\n")
    printed_reply = log[0]
    exception = log[-1]
    paste = read_paste(f"Some products are never saved.\n\n{_APPLICATION}\n{printed_reply}\n\n{exception}")
    write_text(paths.ASSETS / "examples" / "ticket.txt", f"{paste.text}\n")
    (ticket,) = paste.stored()
    sending = Sending.of(ticket, {"base_url": _SERVER})
    search = Search(Repeats(sending, SAMPLES))
    for _ in search.events(Event()):
        pass  # Only the search's result is recorded.

    repaired = _run_application(_PROXY)
    repaired.check_returncode()
    terminal = f"$ workbench proxy --upstream {_SERVER} --repair\n$ OPENAI_BASE_URL={_PROXY} python shop.py\n"
    time.sleep(_STORING_SECONDS)
    (proxied,) = Store().summaries(Filter(source="proxy"), limit=1)
    beats = [
        Beat(caption=say("tour.ticket.fault"), run=ticket, paste=paste.text, staged=say("tour.ticket.staged")),
        Beat(caption=say("tour.ticket.cause"), run=ticket.model_copy(update={"inquiry": search.inquiry()})),
        Beat(caption=say("tour.ticket.fix"), run=Store().get(proxied.id), terminal=terminal + repaired.stdout.strip()),
    ]
    return Scene(title=say("tour.ticket.title"), optional=False, beats=beats)


def _run_application(base_url: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-c", _SET_UP + _APPLICATION]
    return subprocess.run(command, env=os.environ | {"OPENAI_BASE_URL": base_url}, capture_output=True, text=True)
