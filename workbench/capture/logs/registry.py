"""This module lists the formats of logs. A record goes to the first that recognises it."""

from workbench.capture.logs.log_format import LogFormat

LOG_FORMATS: tuple[LogFormat, ...] = ()
