"""A browser tab with no browser. It acts on the drawing that it last got, which may be stale, as page.js does."""

import itertools
import json
import secrets
from html.parser import HTMLParser
from typing import NamedTuple

from tests.support.drawings import apply_changes
from workbench.ui.desks import BrowserTab, Desks
from workbench.ui.frame.gestures import Gesture
from workbench.ui.frame.link import Seen
from workbench.ui.launch import Launch


class Workbench:
    """A server, which can be restarted."""

    def __init__(self, preset="", **options):
        self._launch = Launch.of(preset, options)
        self.restart()

    def restart(self):
        self.desks = Desks(self._launch)


class Control(NamedTuple):
    attributes: dict
    origin: dict


class Controls(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found, self._open_divs = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "div":
            self._open_divs.append(attributes)
        elif "name" in attributes or "data-action" in attributes:
            self.found.append(Control(attributes, self._origin(attributes)))

    def handle_endtag(self, tag):
        if tag == "div":
            self._open_divs.pop()

    def _origin(self, attributes):
        panel, targets, drawn_by = "", {}, {}
        for element in [*self._open_divs, attributes]:
            panel = element.get("data-panel", panel)
            drawn_by.setdefault(panel, element.get("data-drawn-by", ""))
            if element.get("data-target"):
                targets[panel] = element["data-target"]
        return {"panel": panel, "targets": targets, "drawn_by": drawn_by[panel]}


class Page:
    def __init__(self, workbench, desk_name="tab", last_desk=""):
        self._workbench, self._name, self._serials = workbench, secrets.token_hex(4), itertools.count(1)
        self._tab = BrowserTab(desk=desk_name, language="en", last_desk=last_desk)
        self.seen = Seen(page=self._name)
        self._parts = []
        self.draw()

    @property
    def link(self):
        return self._workbench.desks.of("", self._tab).link

    @property
    def desk(self):
        return self.link.desk

    def draw(self):
        """Asks for a drawing, whether or not the desk has changed."""
        self.seen.version = -1
        self.watch()

    def watch(self):
        sent = json.dumps(self.link.watch(self.seen))
        self.bytes_received = len(sent)
        answer = json.loads(sent)
        if "changes" in answer:
            self._take_drawing(answer)
        if "output" in answer:
            self.seen.output = answer["output"]["revision"]
        return answer

    def _take_drawing(self, answer):
        self.seen = self.seen.model_copy(
            update={key: answer[key] for key in ("drawing", "drawn_by", "version", "serial")}
        )
        self._parts = apply_changes(self._parts, answer["changes"])
        self.html = "".join(self._parts)
        assert "The workbench itself failed" not in self.html
        self.controls = Controls(self.html).found
        self._tab.open_tab = self.desk.tab

    def type(self, name, value):
        control = next(control for control in self.controls if control.attributes.get("name") == name)
        self._send([Gesture(**control.origin, name=name, value=value, is_secret=name == "key")])

    def press(self, action, clicks=1, **wanted):
        """`wanted` are the button's arguments, with None for one that it must lack."""
        for attributes, origin in self.controls:
            arguments = {name.removeprefix("data-"): value for name, value in attributes.items()}
            if all(arguments.get(name) == value for name, value in (wanted | {"action": action}).items()):
                self._send(
                    [Gesture(**origin, name=action, arguments=arguments, is_repeat=n > 0) for n in range(clicks)]
                )
                return
        raise LookupError(f"no button for {action} {wanted}")

    def _send(self, gestures):
        kept = self._workbench.desks.of("", self._tab)
        with kept.desk.lock:
            kept.act(gestures, next(self._serials), self._name)
            assert kept.desk.lock.wait_for(lambda: not kept.desk.busy, 60)
        self.draw()
