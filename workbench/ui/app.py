"""The Gradio app: one component, whose script draws the desk that the server keeps for its browser tab."""

import json
import threading
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder
from pydantic import BaseModel, Field

from workbench.host import paths
from workbench.messages import Language, language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.draft_file import DraftFile
from workbench.ui.frame.link import Gesture, Link, Seen
from workbench.ui.launch import Launch
from workbench.ui.tabs import open_desk

TITLE = "LLM Output Workbench"

_IDLE_DESKS = 50
_FIRST_STYLES = ("design.css", "run.css")
"""The other stylesheets build on these."""
_START = "import(new URL('workbench/js/page.js', location.href)).then(({ start }) => start(element, server, upload))"


class _Visitor(BaseModel):
    desk: str = Field(pattern=r"^[0-9a-z-]{1,64}$")
    language: Language
    """The one that the browser prefers."""


def build_page(launch: Launch) -> gr.Blocks:
    links = _Links(launch)

    def act(sent: dict[str, Any]) -> bool:
        gestures = [Gesture.model_validate(gesture) for gesture in sent["gestures"]]
        for gesture in gestures:
            gesture.uploads = list(filter(_was_uploaded, gesture.uploads))
        link, draft_file = links.of(_Visitor.model_validate(sent))
        with link.desk.lock:
            link.act(gestures, int(sent["serial"]))
            draft_file.write()
        return True

    def watch(sent: dict[str, Any]) -> str:
        """As ASCII JSON, since a model's text may hold half a surrogate pair, which UTF-8 cannot."""
        link, _ = links.of(_Visitor.model_validate(sent))
        return json.dumps(link.watch(Seen.model_validate(sent)))

    page = gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True)
    with page:
        gr.HTML(
            html_template='<div class="wb" id="workbench"></div>',
            head=f"<style>{_styles()}</style>",
            js_on_load=_START,
            server_functions=[act, watch],
            apply_default_css=False,
        )
    return page


def _styles() -> str:
    """Gradio's own `css` option would rewrite the rules, and drop some."""
    files = sorted(paths.ASSETS.glob("*.css"), key=lambda path: (path.name not in _FIRST_STYLES, path))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def _was_uploaded(path: Path) -> bool:
    """Any other path would let a visitor read and delete the server's files."""
    return path.is_file() and path.resolve().is_relative_to(Path(get_upload_folder()).resolve())


class _Links:
    """The desks of the browser tabs that were seen last, and of all that have a job under way."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._jobs, self._lock = launch, Jobs(), threading.Lock()
        self._by_tab: dict[str, tuple[Link, DraftFile]] = {}

    def of(self, visitor: _Visitor) -> tuple[Link, DraftFile]:
        with self._lock:
            found = self._by_tab.pop(visitor.desk, None) or self._new(visitor)
            for idle in [tab for tab, (link, _) in self._by_tab.items() if not link.desk.busy][:-_IDLE_DESKS]:
                del self._by_tab[idle]
            self._by_tab[visitor.desk] = found
            return found

    def _new(self, visitor: _Visitor) -> tuple[Link, DraftFile]:
        desk = open_desk(self._launch, self._jobs, visitor.language if language() == "en" else language())
        draft_file = DraftFile(visitor.desk, desk.bench.drafts)
        draft_file.read()
        return Link(desk), draft_file
