"""This module works out which tools a run went through, from its address, its response and the facts of its report."""

from dataclasses import dataclass
from typing import Self

from workbench.backends.choose import capabilities_of_run
from workbench.backends.server.knowledge import server_behind
from workbench.fixes.stack.tools import TOOLS, Knob, Tool
from workbench.types.record import Run


@dataclass(frozen=True)
class Stack:
    """A stack is the tools between the caller's code and the model, as far as they are known."""

    clients: list[Tool]
    gateways: list[Tool]
    server: Tool | None
    setup: str
    """The table of `fixes/setup/settings.py` that says how its server is set up."""
    family: str = ""
    """What a report calls its model, where it gives the name under no label."""

    @classmethod
    def of(cls, run: Run) -> Self:
        known_setup = capabilities_of_run(run).advice
        if not run.capture or run.source != "import":
            return cls([], [], TOOLS.get(run.model.backend), known_setup)
        named = [TOOLS[fact.value] for fact in run.capture.facts if fact.kind == "tool" and fact.value in TOOLS]
        addressed = [tool for tool in TOOLS.values() if tool.signs.search(run.capture.url.lower())]
        traced = TOOLS.get(server_behind(run.capture.url, run.rounds[0].raw if run.rounds else ""))
        likeliest_first = [*addressed, traced, *named, TOOLS.get(run.model.backend), _service_of(run.model.name)]
        tools = list({tool.name: tool for tool in likeliest_first if tool}.values())
        server = next((tool for tool in tools if tool.hop == "server"), None)
        # The table has a framework's adapter before the framework, and that before the SDK which it calls.
        clients = [tool for tool in TOOLS.values() if tool.hop == "client" and tool in tools]
        gateways = [tool for tool in tools if tool.hop == "gateway"]
        family = next((fact.value for fact in run.capture.facts if fact.kind == "family"), "")
        setup = server.setup if server else known_setup
        return cls(clients, gateways, server, setup, "" if run.model.name else family)

    @property
    def tools(self) -> list[Tool]:
        """All of them, in the order in which a request passes through."""
        servers = [self.server] if self.server else []
        return [*self.clients, *self.gateways, *servers]

    @property
    def is_hosted(self) -> bool:
        """Somebody else runs the server, so the caller can neither restart it nor read its log."""
        return self.setup == "hosted"

    def having(self, knob: Knob) -> list[Tool]:
        return [tool for tool in self.tools if knob in tool.knobs]


def _service_of(model: str) -> Tool | None:
    return next((tool for tool in TOOLS.values() if tool.models and tool.models.search(model.lower())), None)
