"""This module holds the monitor's figures on the History tab, so that they are not worked out for each drawing."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property

import plotly.graph_objects as go

from workbench.capture import monitor
from workbench.messages import Language
from workbench.storage.store import Filter, Summary
from workbench.views.trends import trend_chart


@dataclass(frozen=True)
class Watch:
    """This is one state of the monitor: all that its figures depend on, besides the stored runs.

    History keeps the last watch for as long as a new one would equal it, so its runs and its chart are worked out once.
    """

    wanted: Filter
    measure: str
    by: monitor.GroupBy
    zone: tzinfo | None
    language: Language

    @cached_property
    def runs(self) -> list[Summary]:
        return monitor.watched(self.wanted)

    @cached_property
    def lost_prompts(self) -> set[str]:
        return monitor.lost_prompts(self.wanted)

    @cached_property
    def groups(self) -> list[monitor.Group]:
        return monitor.grouped(self.runs, self.by, self.lost_prompts)

    @cached_property
    def chart(self) -> go.Figure:
        return trend_chart(self.runs, self.measure, self.by, self.zone, self.lost_prompts)
