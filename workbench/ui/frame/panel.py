"""A part of the page: its state, the actions that change it, and the template that draws it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from markupsafe import Markup
from pydantic import ValidationError, create_model

from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.runs.jobs import Job, Work, as_problem
from workbench.types.errors import InputError, WorkbenchError, about, innermost
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.views.html import macros, render
from workbench.views.labels import labelled

_Method = TypeVar("_Method", bound=Callable[..., None])
_ACTIONS: set[Callable[..., None]] = set()
_REPEATABLE: set[Callable[..., None]] = set()


def action(method: _Method) -> _Method:
    """Lets a button call the method. Its arguments are the button's `data-` attributes, converted by annotation."""
    _ACTIONS.add(method)
    return method


def repeatable(method: _Method) -> _Method:
    """Marks an action that users press quickly on purpose, such as Undo. Any other takes a double click as one."""
    _REPEATABLE.add(method)
    return method


class Panel:
    template: ClassVar[str]

    def __init__(self, desk: Desk, name: str, /, **fields: FieldValue) -> None:
        self.desk = desk
        self.name = name
        self.fields = fields
        self.problem: WorkbenchError | None = None
        self.notice = ""
        self.remarks: list[str] = []
        """What the last action noticed on its way, such as a file's encoding."""
        self.job: Job | None = None
        self.busy = False
        self._problem_drawn = False
        desk.panels[name] = self

    def target(self) -> str:
        """Names what the panel is drawn for, such as a draft or a run. Each gesture inside it brings the name back."""
        return ""

    def return_to(self, target: str) -> bool:
        """Makes that what the panel acts on, and says whether it could."""
        return target == self.target()

    def outlasts_restart(self) -> bool:
        """Whether a restarted server would hold all that the panel's actions now rest on."""
        return False

    def may_repeat(self, name: str) -> bool:
        return getattr(type(self), name, None) in _REPEATABLE

    def value(self, name: str) -> Any:
        return self.fields.get(name, "")

    def set(self, name: str, value: FieldValue) -> None:
        self.fields[name] = value
        self.changed(name)

    def changed(self, name: str) -> None:
        """Called after a field was typed in."""

    def text(self, name: str) -> str:
        return str(self.value(name))

    def flag(self, name: str) -> bool:
        return self.value(name) is True

    def chosen(self, name: str) -> list[str]:
        return value if isinstance(value := self.value(name), list) else []

    def number(self, name: str, least: int, most: int) -> int:
        typed = self.text(name).strip().replace(",", "")
        if not (typed.isdecimal() and len(typed) <= len(str(most)) and least <= int(typed) <= most):
            raise InputError(about(name, say("page.number_wanted", least=least, most=most)))
        return int(typed)

    def perform(self, name: str, given: Mapping[str, Any]) -> None:
        """Calls an action."""
        self.problem = None
        self.notice = ""
        self.remarks = []
        with self.reporting(), notices_to(self.remarks.append):
            if (method := getattr(type(self), name, None)) is None or not _is_action(type(self), name):
                raise InputError(say("page.stale_button"))
            method(self, **_arguments(method, given))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """What goes wrong inside becomes the panel's problem."""
        try:
            yield
        except Exception as error:
            self.problem = as_problem(error)

    def start(
        self,
        title: str,
        work: Work,
        on_event: Callable[[Any], None] | None = None,
        on_end: Callable[[], None] | None = None,
    ) -> None:
        """Starts the panel's job in place of any earlier one, whose later events are then ignored."""
        job = Job(title)
        desk = self.desk

        def take(event: object) -> None:
            with desk.lock:
                if self.job is job:
                    if on_event:
                        on_event(event)
                    self.announce(event)

        def end() -> None:
            with desk.lock, self.reporting():
                desk.redraw()
                if self.job is job:
                    self.busy = False
                    self.problem = job.error
                    if on_end:
                        on_end()

        if self.job:
            self.job.stop()
        self.job = job
        self.busy = True
        self.problem = None
        desk.jobs.start(job, work, take, end)

    def announce(self, event: object) -> None:
        """Tells the browser that a job's event has changed the page."""
        self.desk.redraw()

    @action
    def stop(self) -> None:
        if self.job:
            self.job.stop()

    def context(self) -> dict[str, Any]:
        """What the template gets besides `panel`, `desk`, `ui` and `parts`."""
        return {}

    def html(self, **given: Any) -> Markup:
        self._problem_drawn, ui = False, macros("ui", panel=self)
        try:
            body = Markup(render(self.template, panel=self, desk=self.desk, ui=ui, **self.context() | given))
        except Exception as error:  # The state outlasts a reload, so one bad panel must not take the page with it.
            body = ui.alert(labelled(as_problem(error)))
        if self.problem and not self._problem_drawn:
            body = ui.alert(labelled(self.problem)) + body
        drawn_by = "" if self.outlasts_restart() else self.desk.id
        frame = Markup('<div data-panel="{0}" data-key="{0}" data-target="{1}" data-drawn-by="{2}">{3}</div>')
        return frame.format(self.name, self.target(), drawn_by, body.strip())

    def problem_at(self, name: str) -> str:
        """What to say under a control."""
        if not isinstance(self.problem, InputError) or self.problem.field != name:
            return ""
        self._problem_drawn = True
        return innermost(str(self.problem))[1]

    def other_problem(self) -> str:
        """The problem, unless a control shows it."""
        at_a_field = isinstance(self.problem, InputError) and self.problem.field in self.fields
        if self.problem is None or self._problem_drawn or at_a_field:
            return ""
        self._problem_drawn = True
        return labelled(self.problem)


def _is_action(kind: type[Panel], name: str) -> bool:
    """A method that overrides an action is one too."""
    return any(vars(base).get(name) is known for base in kind.__mro__ for known in _ACTIONS)


def _arguments(method: Callable[..., None], given: Mapping[str, Any]) -> dict[str, Any]:
    wanted: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in list(inspect.signature(method, eval_str=True).parameters.items())[1:]
    }
    try:
        return dict(create_model("Arguments", **wanted).model_validate(given))
    except ValidationError:
        raise InputError(say("page.stale_button")) from None
