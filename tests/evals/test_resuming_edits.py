"""An unfinished suite resumes by question, wherever an edit has moved it."""

import json
from threading import Event

import pytest

from workbench import load_preset
from workbench.evals.runner import Pace, evaluate
from workbench.evals.suites.suite import load_suite


@pytest.mark.parametrize(
    ("edited", "sent"), [("abcde", "de"), ("eabcd", "ed"), ("aXcd", "Xd"), ("dc", "d"), ("aabcd", "ad"), ("xy", "xy")]
)
def test_only_new_and_unanswered_questions_are_sent(server, tmp_path, edited, sent):
    preset = load_preset("plain").edited({"backend.base_url": server.url, "backend.model": "m"})
    file = tmp_path / "letters.jsonl"

    def run(letters):
        file.write_text("".join(json.dumps({"input": letter}) + "\n" for letter in letters))
        before = len(server.requests)
        *_, report = evaluate(preset, load_suite(str(file)), Event(), Pace(concurrency=1))
        asked = "".join(request["messages"][-1]["content"] for request in server.requests[before:])
        return asked, "".join(result.input for result in report.evaluation.results())

    server.reply("One.").reply("Two.").reply("Three.").error(400, "Not now").reply("More.", repeat=True)
    run("abcd")
    assert run(edited) == (sent, edited)
    assert run(edited) == (edited, edited)
