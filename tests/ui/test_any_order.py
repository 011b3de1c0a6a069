"""Random actions and faults on the Bench: nothing typed is lost, and no half answer is shown as whole.

With restarts, stale tabs and double clicks among them, each gesture is done to what its page showed, and once.
"""

import os
import random
from contextlib import contextmanager

import pytest

from tests.support.desk import User, new_desk
from tests.support.pages import Page, Workbench
from tests.support.servers import DONE, Response, chunk
from workbench.storage.store import Store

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


class UserOfStaleTabs:
    """Works in a tab and its duplicate, and keeps a model of what each draft should hold."""

    def __init__(self, server, seed):
        server.reply("Fine.", repeat=True)
        self.server, self.random = server, random.Random(seed)
        self.workbench = Workbench("plain", base_url=server.url, model="m", max_rounds=1, retries=0)
        self.pages = [Page(self.workbench), Page(self.workbench)]
        self.expected, self.shown, self.texts = {}, {}, (f"text {number}" for number in range(1000))
        self.earlier = {}
        for page in self.pages:
            self.look_at(page)

    def held(self, page):
        """Each draft's input, and the inputs of its examples."""
        return {
            name: (draft.value("input"), [str(example["input"]) for example in draft.form["prompt"]["examples"]])
            for name, draft in page.desk.bench.drafts.by_name.items()
        }

    def look_at(self, page):
        page.draw()
        name = page.desk.bench.drafts.name
        self.expected.setdefault(name, self.held(page)[name])
        self.shown[page] = name, list(self.expected[name][1])

    def step(self):
        page = self.random.choice(self.pages)
        gestures = [self.type, self.pick, self.run, self.add, self.remove, self.type_in_a_row]
        if self.random.random() < 0.25:
            self.workbench.restart()
        self.random.choice(gestures)(page, *self.shown[page])
        self.look_at(page)
        held = self.held(page)
        assert all(held[name] == self.expected[name] for name in held)
        self.check_a_new_tab()

    def check_a_new_tab(self):
        drafts = Page(self.workbench, next(self.texts).replace(" ", "-"), last_desk="tab").desk.bench.drafts
        for name, (text, _) in self.expected.items():
            drafts.pick(name)
            assert drafts.current.value("input") == text

    def type(self, page, name, _rows):
        text = next(self.texts)
        page.type("input", text)
        self.expected[name] = text, self.expected[name][1]

    def pick(self, page, _name, _rows):
        page.type("preset", self.random.choice(["plain", "tool-contract", "tool-native"]))

    def run(self, page, name, _rows):
        runs = len(Store().summaries(limit=1000))
        page.press("run", clicks=self.random.choice([1, 2]))
        assert self.expected[name][0] in self.server.requests[-1]["messages"][-1]["content"]
        assert (page.desk.bench.view.run.preset.name, len(Store().summaries(limit=1000))) == (name, runs + 1)

    def add(self, page, name, _rows):
        clicks = self.random.choice([1, 2])
        page.press("add_block", clicks=clicks, blocks="examples")
        rows = self.expected[name][1]
        for _ in range(clicks):
            rows.append(next(self.texts))
            page.type(f"prompt.examples.{len(rows) - 1}.input", rows[-1])

    def remove(self, page, name, rows):
        if rows:
            index = self.random.randrange(len(rows))
            page.press("move_block", clicks=self.random.choice([1, 2]), blocks="examples", index=str(index), to=None)
            if not self.was_refused(page, name, rows, index):
                self.check_same_row(name, rows[index], index)
                del self.expected[name][1][index]

    def type_in_a_row(self, page, name, rows):
        if rows:
            index, text = self.random.randrange(len(rows)), next(self.texts)
            page.type(f"prompt.examples.{index}.input", text)
            if text in page.desk.unplaced_texts.values():
                assert text in page.html
                assert self.expected[name][1][index : index + 1] != [rows[index]]
            else:
                self.check_same_row(name, rows[index], index)
                self.earlier[text] = self.expected[name][1][index]
                self.expected[name][1][index] = text

    def check_same_row(self, name, shown, index):
        """The row in that place is the one that was shown, though another tab may have typed in it since."""
        text = self.expected[name][1][index]
        while text != shown:
            text = self.earlier[text]

    def was_refused(self, page, name, rows, index):
        """A row that is still in its place must not be refused."""
        is_in_place = self.expected[name][1][index : index + 1] == [rows[index]]
        assert not (is_in_place and page.desk.refusal)
        return bool(page.desk.refusal)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_each_gesture_is_done_once_and_to_what_its_page_showed(server, seed):
    user = UserOfStaleTabs(server, seed)
    for _ in range(30):
        user.step()
    assert len(user.expected) > 1
