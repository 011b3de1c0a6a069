"""This module defines a panel, a part of the page with its own state, actions and template. Tabs are made of them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from markupsafe import Markup
from pydantic import ValidationError, create_model

from workbench.backends.protocol import Progress
from workbench.engine.events import Updated, Written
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
_FRAME = Markup(
    '<div data-panel="{name}" data-key="{name}" data-target="{target}" data-drawn-by="{drawn_by}">{body}</div>'
    "<!--/{name}-->"
)
"""This stands around each panel. `changes.py` cuts a drawing at its start and at its closing comment."""


def action(method: _Method) -> _Method:
    """Lets a button call the method. Its arguments are the button's `data-` attributes, converted by annotation."""
    _ACTIONS.add(method)
    return method


def repeatable(method: _Method) -> _Method:
    """Marks an action that users press quickly on purpose, such as Undo. Other actions run once for a double click."""
    _REPEATABLE.add(method)
    return method


class Panel:
    template: ClassVar[str]

    def __init__(self, desk: Desk, name: str, /, **fields: FieldValue) -> None:
        self.desk = desk
        self.name = name
        self.fields = fields
        """The values of the panel's controls, by the control's name."""
        self.problem: WorkbenchError | None = None
        self.notice = ""
        self.remarks: list[str] = []
        """What the last action noticed on its way, such as a file's encoding."""
        self.job: Job | None = None
        self.busy = False
        self._problem_drawn = False
        desk.panels[name] = self

    def target(self) -> str:
        """Returns the name of the thing that the panel shows and acts on, such as a draft or a run.

        The name is drawn into the page. Each gesture inside the panel brings it back, for `return_to`.
        """
        return ""

    def return_to(self, target: str) -> bool:
        """Makes the panel act on `target`, a name that `target()` gave earlier, and says whether it could."""
        return target == self.target()

    def outlasts_restart(self) -> bool:
        """Says whether the panel's buttons would still do the same after a restart of the server.

        If not, a press on a drawing from before the restart is refused.
        """
        return False

    def take_news(self) -> bool:
        """Catches up with what other processes have changed, and says whether the panel must be rendered again.

        The open tab is asked at each call of the browser: once a second if its template has `data-live`.
        """
        return False

    def may_repeat(self, name: str) -> bool:
        return getattr(type(self), name, None) in _REPEATABLE

    def value(self, name: str) -> Any:
        return self.fields.get(name, "")

    def set(self, name: str, value: FieldValue) -> None:
        self.fields[name] = value
        self.changed(name)

    def changed(self, name: str) -> None:
        """A subclass overrides this to act after a field was typed in."""

    def text(self, name: str) -> str:
        return str(self.value(name))

    def flag(self, name: str) -> bool:
        return self.value(name) is True

    def chosen(self, name: str) -> list[str]:
        """Returns the ticked values of a group of checkboxes."""
        value = self.value(name)
        return value if isinstance(value, list) else []

    def number(self, name: str, least: int, most: int) -> int:
        """Returns the whole number in a field. Raises InputError unless it lies within the bounds."""
        typed = self.text(name).strip().replace(",", "")
        # The length is checked first, since `int` refuses thousands of digits.
        is_short_number = typed.isdecimal() and len(typed) <= len(str(most))
        if not (is_short_number and least <= int(typed) <= most):
            raise InputError(about(name, say("page.number_wanted", least=least, most=most)))
        return int(typed)

    def perform(self, name: str, given: Mapping[str, Any]) -> None:
        """Calls an action."""
        self.problem = None
        self.notice = ""
        self.remarks = []
        with self.reporting(), notices_to(self.remarks.append):
            method = getattr(type(self), name, None)
            if method is None or not _is_action(type(self), name):
                raise InputError(say("page.stale_button"))
            method(self, **_arguments(method, given))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Makes whatever goes wrong inside the block the panel's problem."""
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
        """Starts the panel's job in place of any earlier one, whose later events are then ignored.

        `work` runs in a thread without the desk's lock. Both callbacks hold the lock, so they may change the panel.
        """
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
        """Tells the browser that a job's event has changed the page. Mere progress changes only this panel."""
        if isinstance(event, Progress | Written | Updated):
            self.desk.redraw_panel(self.name)
        else:
            self.desk.redraw()

    @action
    def stop(self) -> None:
        if self.job:
            self.job.stop()

    def context(self) -> dict[str, Any]:
        """Returns what the template gets besides `panel`, `desk`, `ui` and `parts`."""
        return {}

    def html(self, **given: Any) -> Markup:
        """Returns the panel as HTML. The template also gets the `given` values."""
        return self.desk.canvas.draw(self.name, given, lambda: self._render(given))

    def _render(self, given: dict[str, Any]) -> Markup:
        self._problem_drawn = False
        ui = macros("ui", panel=self)
        try:
            values = self.context() | given
            body = Markup(render(self.template, panel=self, desk=self.desk, ui=ui, **values))
        except Exception as error:  # The state outlasts a reload, so one bad panel must not take the page with it.
            body = ui.alert(labelled(as_problem(error)))
        if self.problem and not self._problem_drawn:
            body = ui.alert(labelled(self.problem)) + body
        drawn_by = "" if self.outlasts_restart() else self.desk.id
        return _FRAME.format(name=self.name, target=self.target(), drawn_by=drawn_by, body=body.strip())

    def problem_at(self, name: str) -> str:
        """Returns the sentence to show under this control if the problem is about it, and notes that it is drawn."""
        if not isinstance(self.problem, InputError) or self.problem.field != name:
            return ""
        self._problem_drawn = True
        _, sentence = innermost(str(self.problem))
        return sentence

    def other_problem(self) -> str:
        """Returns the problem, unless it is drawn already or belongs under a control. It then counts as drawn."""
        at_a_field = isinstance(self.problem, InputError) and self.problem.field in self.fields
        if self.problem is None or self._problem_drawn or at_a_field:
            return ""
        self._problem_drawn = True
        return labelled(self.problem)


def _is_action(kind: type[Panel], name: str) -> bool:
    """Says whether the method is marked as an action, in this class or in one whose method it overrides."""
    methods = [vars(base).get(name) for base in kind.__mro__]
    return any(method in _ACTIONS for method in methods if inspect.isfunction(method))


def _arguments(method: Callable[..., None], given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of the given values that the method takes, converted to the types of its parameters."""
    _self, *parameters = inspect.signature(method, eval_str=True).parameters.values()
    wanted: dict[str, Any] = {}
    for parameter in parameters:
        # To pydantic, a default of `...` means that the value is required.
        default = ... if parameter.default is parameter.empty else parameter.default
        wanted[parameter.name] = (parameter.annotation, default)
    try:
        return dict(create_model("Arguments", **wanted).model_validate(given))
    except ValidationError:
        raise InputError(say("page.stale_button")) from None
