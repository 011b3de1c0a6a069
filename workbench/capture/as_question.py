"""This module turns any stored run into the question of why it chose as it did."""

from workbench.capture.as_preset import as_preset, request_of
from workbench.capture.rerun.sending import backend_for, is_own
from workbench.types.options import Options, with_options
from workbench.types.record import Run
from workbench.why.odds import choices_of
from workbench.why.values import Question


def question_of(run: Run, options: Options | None = None, *, trusted: bool = True) -> Question:
    """Returns the run's question, on its own backend or the one that `options` pick.

    An address that came with an import, or with a run that is not `trusted`, is never used. Raises InputError then,
    and for a run with no request or no tools.
    """
    options = options or {}
    request, api = request_of(run)
    preset = run.preset or as_preset(request, api)
    choices_of(preset)
    preset = with_options(preset, options)
    settings = backend_for(run, request, options, trusted=trusted and is_own(run))
    # A request's other fields, such as a named `tool_choice`, are a part of what was asked.
    backend = settings.model_copy(update={"extra": preset.backend.extra})
    return Question.of(run, preset.model_copy(update={"backend": backend}))
