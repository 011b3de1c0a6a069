"""Random actions and faults on the Bench: nothing typed is lost, and no half answer is shown as whole."""

import itertools
from copy import deepcopy

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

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


class BenchUser(RuleBasedStateMachine):
    def __init__(self, server):
        super().__init__()
        self.user, self.numbers = User(new_desk("tool-contract", base_url=server.url, model="m")), itertools.count()
        self.bench = self.user.desk.bench
        self.behaviour, self.typed = "call", []
        server.current = self

    def reply(self):
        return FAULTS.get(self.behaviour) or Response([chunk(WHOLE[self.behaviour], "stop"), DONE])

    def forms(self):
        return {name: deepcopy(draft.form) for name, draft in self.bench.drafts.by_name.items()}

    def press_and_keep_the_drafts(self, panel, action, **arguments):
        before = self.forms()
        self.press(panel, action, **arguments)
        assert before.items() <= self.forms().items()

    def press(self, panel, action, **arguments):
        earlier = self.bench.view.job
        self.user.press(panel, action, wait=False, **arguments)
        if self.bench.view.job is not earlier:
            if self.behaviour == "stall":
                self.user.press(self.bench, "stop", wait=False)
            self.user.wait()
            if self.behaviour in FAULTS and not self.bench.view.problem:
                assert not self.bench.view.run.usable

    @rule(path=st.sampled_from(PATHS))
    def type(self, path):
        draft, text = self.bench.drafts.current, f"typed {next(self.numbers)}."
        # Typing on in a control adds to it, so that no text is removed on purpose.
        self.user.type(self.bench.editor, {path: draft.value(path) + text})
        self.typed.append((draft, path, text))

    @rule(text=st.sampled_from(["", "0.5", "warm"]))
    def type_what_may_be_invalid(self, text):
        self.user.type(self.bench.editor, {"decode.chat.temperature": text})

    @rule(name=st.sampled_from(["tool-contract", "plain", "tool-contract", "nothing"]))
    def pick(self, name):
        before = self.forms()
        self.user.preset(name)
        assert before.items() <= self.forms().items()

    @rule(action=st.sampled_from(["undo", "redo", "start_blank"]))
    def use_the_toolbar(self, action):
        self.press(self.bench.files, action)

    @rule(behaviour=st.sampled_from([*WHOLE, *FAULTS]))
    def run(self, behaviour):
        self.behaviour = behaviour
        self.press_and_keep_the_drafts(self.bench, "run")

    @precondition(lambda self: self.bench.view.shown.fixes)
    @rule(undo=st.booleans())
    def fix(self, undo):
        self.press(self.bench.view, "fix", run=self.bench.view.run.id, index=0)
        if undo:
            self.press(self.bench, "undo_fix")

    @rule()
    def go_on(self):
        run = self.bench.view.run.id
        self.user.type(self.bench.going_on, {f"result 0 {run}": "Porto", f"input {run}": "And then?"})
        self.press_and_keep_the_drafts(self.bench.going_on, "send", run=run)

    @rule(close=st.booleans())
    def open_a_case(self, close):
        before = self.forms()
        self.bench.open_case(self.bench.view.previous or self.bench.view.run, "Case", "a call")
        if close:
            self.press(self.bench, "close_case")
        assert before == self.forms()

    @rule(language=st.sampled_from(["en", "zh"]))
    def speak(self, language):
        self.press_and_keep_the_drafts(self.user.desk.panels["shell"], "speak", language=language)

    @invariant()
    def nothing_works_for_good(self):
        assert (self.bench.view.streaming, self.user.desk.jobs.running) == (None, [])

    def teardown(self):
        for draft, path, text in self.typed:
            assert draft in self.bench.drafts.by_name.values()
            while draft.can_redo:
                draft.redo()
            while text not in draft.value(path):
                assert draft.can_undo, f"{text} is lost"
                draft.undo()


def test_nothing_typed_is_lost_and_no_fault_passes_as_an_answer(server):
    server.respond(lambda _: server.current.reply(), repeat=True)
    examples = max(1, settings().max_examples // 12)
    run_state_machine_as_test(
        lambda: BenchUser(server),
        settings=settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate]),
    )
