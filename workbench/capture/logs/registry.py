"""This module lists the formats of logs. A record goes to the first that recognises it."""

from workbench.capture.logs.formats.claude_code import CLAUDE_CODE
from workbench.capture.logs.formats.codex import CODEX
from workbench.capture.logs.formats.langfuse import LANGFUSE
from workbench.capture.logs.formats.langsmith import LANGSMITH
from workbench.capture.logs.formats.litellm import LITELLM
from workbench.capture.logs.formats.otlp import OTLP
from workbench.capture.logs.log_format import LogFormat

LOG_FORMATS: tuple[LogFormat, ...] = (OTLP, LANGSMITH, LITELLM, LANGFUSE, CODEX, CLAUDE_CODE)
