"""Random actions and faults on the Bench: nothing typed is lost, and no half answer is shown as whole."""

import os
import random
from contextlib import contextmanager

import pytest

from tests.support.desk import User, new_desk
from tests.support.servers import DONE, Response, chunk

CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
WHOLE = {"call": CALL, "leak": f"Sure! {CALL}", "words": "It is in Porto."}
FAULTS = {
    "cut": Response([chunk(CALL[:40], "length"), DONE]),
    "drop": Response([chunk(CALL[:40])], then="sever"),
    "error": Response([{"error": {"message": "Boom"}}], 500),
    "stall": Response([chunk(CALL[:40])], then="stall"),
}
PATHS = ("input", "prompt.contract", "description", "prompt.wording.feedback")
SEEDS = [
    0,
    *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, int(os.environ.get("EXAMPLES", 100)) // 25)),
]


class HurriedUser:
    def __init__(self, server, seed):
        self.user = User(new_desk("tool-contract", base_url=server.url, model="m", max_rounds=1, retries=0))
        self.bench, self.random = self.user.desk.bench, random.Random(seed)
        self.behaviour, self.typed = "call", []
        server.respond(self.reply, repeat=True)

    def reply(self, _request):
        return FAULTS.get(self.behaviour) or Response([chunk(WHOLE[self.behaviour], "stop"), DONE])

    def step(self):
        edits = [self.type, self.type, self.type, self.type_a_number, self.use_the_toolbar, self.fix, self.undo_the_fix]
        others = [self.pick, self.run, self.run, self.go_on, self.open_a_case, self.open_a_run, self.speak]
        action = self.random.choice(edits + others)
        self.behaviour = self.random.choice([*WHOLE, *WHOLE, *FAULTS])
        before = self.forms()
        with self.checking_any_run():
            action()
        if action in others:
            assert before.items() <= self.forms().items()

    def forms(self):
        """Without the backend, which goes along from one preset to the next."""
        return {name: draft.form | {"backend": 0, "where": 0} for name, draft in self.bench.drafts.by_name.items()}

    @contextmanager
    def checking_any_run(self):
        view, earlier = self.bench.view, self.bench.view.job
        yield
        if view.job is not earlier:
            if self.behaviour == "stall":
                self.press(self.bench, "stop")
            self.user.wait()
            assert view.streaming is None
            assert self.behaviour in WHOLE or not view.run.usable

    def press(self, panel, action, **arguments):
        self.user.press(panel, action, wait=False, **arguments)

    def type(self):
        """It adds to what the control holds, so that no text is removed on purpose."""
        draft, path, text = self.bench.drafts.current, self.random.choice(PATHS), f"typed {len(self.typed)}."
        self.user.type(self.bench.editor, {path: draft.value(path) + text})
        self.typed.append((draft, path, text))

    def type_a_number(self):
        self.user.type(self.bench.editor, {"decode.chat.temperature": self.random.choice(["", "0", "0.5", "warm"])})

    def use_the_toolbar(self):
        self.press(self.bench.files, self.random.choice(["undo", "undo", "redo", "revert", "start_blank"]))

    def fix(self):
        self.press(self.bench.view, "fix", run=self.bench.view.run.id, index=0)

    def undo_the_fix(self):
        self.press(self.bench, "undo_fix")

    def pick(self):
        self.user.preset(self.random.choice(["tool-contract", "tool-contract", "plain", "nothing"]))

    def run(self):
        self.press(self.bench, "run")

    def go_on(self):
        run = self.bench.view.run.id
        self.user.type(self.bench.going_on, {f"result 0 {run}": "Porto", f"input {run}": "And then?"})
        self.press(self.bench.going_on, "send", run=run)

    def open_a_case(self):
        self.bench.open_case(self.bench.view.previous or self.bench.view.run, "Case", "a call")

    def open_a_run(self):
        self.bench.open_run(self.bench.view.previous or self.bench.view.run)

    def speak(self):
        self.press(self.user.desk.panels["shell"], "speak", language=self.random.choice(["en", "zh"]))

    def lost(self):
        """What was typed, and is neither in its draft nor any number of steps back."""
        for draft, path, text in self.typed:
            while draft.can_redo:
                draft.redo()
            while text not in draft.value(path) and draft.can_undo:
                draft.undo()
            if text not in draft.value(path) or not self.bench.drafts.holds(draft):
                yield text


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_typed_is_lost_and_no_fault_passes_as_an_answer(server, seed):
    user = HurriedUser(server, seed)
    for _ in range(40):
        user.step()
    assert user.typed
    assert list(user.lost()) == []
