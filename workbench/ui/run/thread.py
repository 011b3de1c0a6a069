"""This module has what every panel with a conversation's thread shares: its pages, and the way to a message."""

from typing import Any

from workbench.messages import say
from workbench.types.conversation import Step
from workbench.types.errors import InputError
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.views.conversation.thread import DrawnStep, Thread

PAGE = 25


class ThreadPanel(Panel):
    """Only one page of steps is drawn, so a long conversation costs the browser no more than a short one."""

    def __init__(self, desk: Desk, name: str, /, **fields: FieldValue) -> None:
        super().__init__(desk, name, **fields)
        self.current: int | None = None
        """The number of the step that the user went to last. Its texts are shown whole."""
        self.place: int | None = None
        """The place of the message that they went to in it."""
        self._page = 0
        self._drawn: tuple[Thread, int, int | None, list[DrawnStep]] | None = None

    def thread(self) -> Thread | None:
        raise NotImplementedError

    def context(self) -> dict[str, Any]:
        thread = self.thread()
        return {"thread": thread, "drawn_steps": self._steps_on_show(thread) if thread else []}

    @action
    def go_to(self, number: int, place: int | None = None) -> None:
        """Scrolls to a step, or to one of its messages."""
        step = self._step(number)
        is_echo = any(message.is_echo and message.place == place for message in step.messages)
        if is_echo and step.previous:
            # The thread shows that message once, as the reply of the step before.
            self.pick(step.previous)
            self.desk.reveal(f"#step-{step.previous}-reply")
            return
        self.pick(number, place)
        is_drawn = any(message.place == place for message in step.messages)
        self.desk.reveal(f"#step-{number}-{place}" if is_drawn else f"#step-{number}")

    @action
    @repeatable
    def turn(self, pages: int) -> None:
        self._page = max(0, self._page + pages)
        self.desk.reveal("#thread > :first-child")

    def pick(self, number: int | None, place: int | None = None) -> None:
        """Makes this the step in hand, and turns to its page."""
        self.current = number
        self.place = place
        self._page = ((number or 1) - 1) // PAGE

    def _step(self, number: int) -> Step:
        thread = self.thread()
        if thread is None or not 1 <= number <= len(thread.conversation.steps):
            raise InputError(say("thread.step_gone"))
        return thread.conversation.steps[number - 1]

    def _steps_on_show(self, thread: Thread) -> list[DrawnStep]:
        self._page = min(self._page, (len(thread.conversation.steps) - 1) // PAGE)
        if self._drawn is None or self._drawn[:3] != (thread, self._page, self.current):
            start = self._page * PAGE
            self._drawn = (thread, self._page, self.current, thread.drawn(start, start + PAGE, whole=self.current))
        return self._drawn[3]
