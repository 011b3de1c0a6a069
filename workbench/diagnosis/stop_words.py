"""What vendors' stop reasons and error messages mean. Any word may come from any server: gateways pass them on."""

import re
from typing import Literal

from workbench.types.record import Failure
from workbench.types.vocabulary import UNREACHABLE, Cause

Meaning = Cause | Literal["end_token", "stop", "length", "user_cancel"]
"""Besides the causes: `end_token` is a natural end that counts cannot overrule, `stop` is a natural end or a stop
string, and `length` is the cap, the window or a server's limit."""

NO_REASON = "null"
"""The reason of a reply that came whole and named none. Text pasted without its ending has None."""


_WORDS: dict[Meaning, str] = {
    "end_token": "eos eos_token eosFound",
    "complete": "tool_calls function_call completed end_turn tool_use COMPLETE TOOL_CALL toolCalls",
    "stop": "stop",
    "stop_sequence": "stop_sequence word stopStringFound",
    "length": "length limit MAX_TOKENS max_output_tokens",
    "max_tokens": "max_tokens maxPredictedTokensReached",
    "context_full": "context_full model_context_window_exceeded model_length ERROR_LIMIT contextLengthReached",
    "server_limit": "pause_turn TOO_MANY_TOOL_CALLS insufficient_system_resource TIMEOUT repetition",
    "dropped": "queued in_progress none",
    "cancelled": "cancelled canceled abort aborted",
    "user_cancel": "USER_CANCEL userStopped",
    "filtered": (
        "content_filter content_filtered refusal guardrail_intervened ERROR_TOXIC SAFETY RECITATION LANGUAGE "
        "BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
    ),
    "error": (
        "error failed modelUnloaded MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL NO_IMAGE "
        "malformed_model_output malformed_tool_use"
    ),
}
_AS_WRITTEN = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_ANY_CASE = {word.lower(): meaning for word, meaning in _AS_WRITTEN.items()}

# The first match wins. Throttling comes first, because its messages also speak of too many tokens.
_FAILURES: tuple[tuple[Cause, str], ...] = (
    ("error", r"rate.?limit|throttl|too many requests|quota|per min"),
    ("filtered", r"content_filter|content_policy_violation|content management policy"),
    ("server_limit", r"token repeat limit"),
    (
        "context_full",
        r"context_length_exceeded|exceed_context_size_error|maximum context length|exceeds the context window"
        r"|exceeds the available context size|context size has been exceeded|maximum model length"
        r"|longer than the (model's )?context length|exceeds the context length"
        r"|tokens to keep|trying to keep the first|n_keep|prompt is too long|input token count|input is too long",
    ),
)


def meaning_of(word: str) -> Meaning:
    """Case decides only between Anthropic's `max_tokens`, which is the cap, and Gemini's, which is any limit."""
    return _AS_WRITTEN.get(word) or _ANY_CASE.get(word.strip().lower(), "unknown")


def cause_of(failure: Failure) -> Cause:
    if failure.status == 429 or failure.code == UNREACHABLE:
        return "error"
    said = f"{failure.code} {failure.message}".lower()
    return next((cause for cause, phrases in _FAILURES if re.search(phrases, said)), "error")
