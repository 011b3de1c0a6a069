"""The Tour tab. The browser plays the recorded scenes; only a live run comes back here."""

import threading
from collections.abc import Iterator
from contextlib import suppress

import gradio as gr

from workbench.backends.choose import open_backend
from workbench.runs import saving
from workbench.tour.scenes import scenes, why_not_live
from workbench.types.errors import WorkbenchError
from workbench.ui.results import Results
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, complaint, custom, on
from workbench.views.html import render


class Tour:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._stage = sessions, custom("tour", "${value}", "")

    def wire(self, opened: list[object], results: Results) -> None:
        self._results = results
        on([on(opened, self._load, [], [self._stage])], _warm)
        on([self._stage.click], self._live, [], results.outputs)

    def _load(self) -> str:
        try:
            return render("tour", scenes=scenes(), why_not_live=why_not_live)
        except WorkbenchError as error:
            return complaint(error)

    def _live(self, request: gr.Request, click: gr.EventData) -> Iterator[Values]:
        session, beat = self._sessions.of(request), scenes()[int(click._data["scene"])].beats[int(click._data["beat"])]
        if beat.run and (preset := beat.run.preset) and not why_not_live(beat):
            yield from self._results.following(
                session,
                lambda cancel: saving.start(preset, open_backend(preset.backend), cancel),
                session.begin(),
                "live",
            )


def _warm() -> None:
    """Loads the first scene's model, if it is on this machine, so that a live run starts at once."""
    with suppress(WorkbenchError):
        beat = scenes()[0].beats[0]
        if beat.run and beat.run.preset and not why_not_live(beat):
            list(open_backend(beat.run.preset.backend).prepare(threading.Event()))
