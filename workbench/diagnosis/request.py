"""Moved to workbench.backends.apis.request."""

from workbench.backends.apis.chat import CAP_FIELDS
from workbench.backends.apis.request import cap_sent, schema_sent, stops_sent, tools_sent, window_sent

__all__ = ["CAP_FIELDS", "cap_sent", "schema_sent", "stops_sent", "tools_sent", "window_sent"]
