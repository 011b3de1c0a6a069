"""The page's state with no browser: a desk, and a user who works at it through the link that the browser uses."""

import itertools

import pytest

from workbench.runs.jobs import Jobs
from workbench.ui.frame.gestures import Gesture
from workbench.ui.frame.link import Link, Seen
from workbench.ui.launch import Launch
from workbench.ui.tabs import DeskWithTabs


class User:
    def __init__(self, desk):
        self.desk, self.link, self._serials = desk, Link(desk), itertools.count(1)
        self.downloads, self._effects = {}, []

    def type(self, panel, fields=None, **named):
        edits = (fields or {}) | named
        self._do([Gesture(panel=panel.name, name=name, value=value) for name, value in edits.items()])

    def press(self, panel, action, /, wait=True, files=(), **arguments):
        self._do([Gesture(panel=panel.name, name=action, arguments=arguments, uploads=list(files))])
        if wait:
            self.wait()

    def wait(self):
        self.until(lambda: not self.desk.busy)

    def until(self, holds):
        with self.desk.lock:
            assert self.desk.lock.wait_for(holds, 60)
        self.html()

    def html(self):
        """The open tab, as after a reload."""
        drawn = self.link.watch(Seen(effects=self._effects))
        self._effects = [effect["id"] for effect in drawn["effects"]]
        self.downloads |= {effect["download"]: effect["text"] for effect in drawn["effects"] if "download" in effect}
        html = "".join(drawn["changes"])
        assert "The workbench itself failed" not in html and "工作台自身出错" not in html
        return html

    def use(self, url, model="m"):
        self.type(self.desk.bench.editor, {"where.kind": "server", "backend.base_url": url, "where.server": model})

    def preset(self, name):
        self.type(self.desk.bench.files, preset=name)

    def _do(self, gestures):
        self.link.act(gestures, next(self._serials))
        self.html()


def new_desk(preset="", jobs=None, **options):
    return DeskWithTabs(Launch.of(preset, options), jobs or Jobs())


@pytest.fixture
def desk():
    desk = new_desk()
    yield desk
    for job in desk.jobs.running:
        job.stop()
        job.wait(30)


@pytest.fixture
def user(desk):
    return User(desk)
