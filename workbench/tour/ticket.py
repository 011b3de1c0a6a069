"""This module records the scene of a ticket: an application fails on a real server, and works through the proxy."""

import os
import subprocess
import sys
from threading import Event

from workbench.capture.paste import read_paste
from workbench.capture.rerun.causes import SAMPLES, Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene
from workbench.tour.stage import MODEL, proxy_to, running_ollama, runs_through

_COMPLAINTS = {"en": "Some products are never saved.", "zh": "有些商品总是保存不上。"}
_QUESTIONS = {
    "en": "Describe a steel kettle in one short sentence. Reply with JSON: name, description.",
    "zh": "用中文填写一款不锈钢水壶的名称、材质和颜色。用 JSON 回复：name、material、color。",
}
_SAVED = {"en": "Saved:", "zh": "已保存："}
_APPLICATION = """\
reply = client.chat.completions.create(
    model="{model}", max_tokens=20, temperature=0, response_format={{"type": "json_object"}},
    messages=[{{"role": "user", "content": "{question}"}}],
)
print(reply.choices[0], reply.usage, file=log)
product = json.loads(reply.choices[0].message.content)
print("{saved}", product["name"])
"""
_SET_UP = "import json, openai; from sys import stderr as log; client = openai.OpenAI(api_key='none')\n"


def ticket_scene(language: Language) -> Scene:
    application = _APPLICATION.format(model=MODEL, question=_QUESTIONS[language], saved=_SAVED[language])
    with running_ollama() as server:
        # The application logs the reply, and then fails on its cut JSON. The last line of the traceback is the error.
        printed_reply, *_, exception = _run(application, server).stderr.strip().split("\n")
        paste = read_paste(f"{_COMPLAINTS[language]}\n\n{application}\n{printed_reply}\n\n{exception}")
        (ticket,) = paste.stored()
        search = Search(Repeats(Sending.of(ticket, {"base_url": server}), SAMPLES))
        for _event in search.events(Event()):
            pass  # Only the search's result is recorded.
        with proxy_to(server, repair=True) as proxy:
            repaired = _run(application, f"{proxy.address}/v1")
    if repaired.returncode:
        raise SystemExit(f"The application also failed through the proxy:\n{repaired.stderr}")
    (proxied,) = runs_through(proxy)
    printed = repaired.stdout.strip()
    commands = f"$ workbench proxy --upstream {server} --repair\n$ OPENAI_BASE_URL={proxy.address}/v1 python shop.py"
    beats = [
        Beat(
            caption=say("tour.ticket.fault"),
            points_at={"paste": exception},
            run=ticket,
            paste=paste.text,
            staged=say("tour.ticket.staged"),
        ),
        Beat(caption=say("tour.ticket.cause"), run=ticket.model_copy(update={"inquiry": search.inquiry()})),
        Beat(
            caption=say("tour.ticket.fix"),
            points_at={"reply": "}", "terminal": printed},
            run=proxied,
            terminal=f"{commands}\n{printed}",
        ),
    ]
    return Scene(title=say("tour.ticket.title"), beats=beats)


def _run(application: str, base_url: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-c", _SET_UP + application]
    environment = os.environ | {"OPENAI_BASE_URL": base_url, "PYTHONUTF8": "1"}
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
