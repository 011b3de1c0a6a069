"""What vendors' stop reasons and error messages mean. Any word may come from any server: gateways pass them on."""

import re

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import Meaning
from workbench.types.record import Failure
from workbench.types.vocabulary import UNREACHABLE, Cause

__all__ = [
    "NO_REASON",
    "Meaning",
    "blames_the_cap",
    "cause_of",
    "limit_stated",
    "meaning_of",
    "means_a_broken_call",
    "prompt_stated",
    "refuses_prefill",
    "window_stated",
]

NO_REASON = "null"
"""The reason of a reply that came whole and named none. Text pasted without its ending has None."""

_BEDROCK_AND_COHERE: dict[Meaning, str] = {
    "complete": "COMPLETE TOOL_CALL",
    "context_full": "ERROR_LIMIT",
    "server_limit": "TIMEOUT",
    "user_cancel": "USER_CANCEL",
    "filtered": "content_filtered guardrail_intervened ERROR_TOXIC",
    "error": "malformed_model_output malformed_tool_use",
}
_AS_WRITTEN = {
    word: meaning
    for table in (_BEDROCK_AND_COHERE, *(api.stop_words for api in APIS.values()))
    for meaning, words in table.items()
    for word in words.split()
}
_ANY_CASE = {word.lower(): meaning for word, meaning in _AS_WRITTEN.items()}

# The first match wins. Throttling comes first, because its messages also speak of too many tokens.
_FAILURES: tuple[tuple[Cause, str], ...] = (
    ("error", r"rate.?limit|throttl|too many requests|quota|per min"),
    (
        "filtered",
        r"content_filter|content.policy.violation|content management policy|content filtering policy"
        r"|data_?inspection_?failed|inappropriate content|content exists risk|prohibited_content",
    ),
    ("server_limit", r"token repeat limit"),
    (
        "context_full",
        r"context_length_exceeded|exceed_context_size_error|maximum (context|model|prompt) length"
        r"|(exceed(s|ed)?|(longer|greater|larger) than)( the)?( model's| available| maximum| max)* "
        r"(context (window|size|length|limit)|allowed length)"
        r"|context (window|size|length) (has been |was |is )?(exceeded|only)|range of input length should be"
        r"|tokens to keep|trying to keep the first|n_keep|(prompt|input) is too long|input token count",
    ),
)
_WINDOW = re.compile(
    r"""(?:context length is(?: only)?|"n_ctx": ?|context (?:size|length) \(|maximum model length (?:of|is)"""
    r"|tokens > |tokens allowed \(|allowed length \(|limit: \d{1,9} \+ \d{1,9} >|input length should be \[1,)"
    r" ?(\d{3,8})\b",
    re.IGNORECASE,
)
_PROMPT = re.compile(
    r"""(?x) \( (\d{1,9}) \ in\ (?:the\ messages|your\ prompt)    # (2000 in the messages, 3000 in the completion)
      | (?:has|passed|contains) \ (\d{1,9}) \ input\ tokens    # your request has 2000 input tokens
      | (\d{1,9}) \ tokens\ from\ the\ input                   # 2000 tokens from the input messages
      | limit: \ (\d{1,9}) \ \+                                # exceed context limit: 2000 + 3000 > 4096
    """
)
_BROKEN_CALL = re.compile(r"malformed_(function_call|tool_use|model_output)|unexpected_tool_call", re.IGNORECASE)
_CAP = re.compile(r"(max|completion|output)[_ ]?(new_)?tokens", re.IGNORECASE)
_OUTPUT_LIMIT = re.compile(
    r"(?:at most|maximum(?: value)?(?: is| of)?|less than or equal to|<=|\[1,|can only afford|\d >|between \d and)"
    r"\s{0,3}[`']?(?P<inclusive>\d[\d,]{0,11})|to (?P<exclusive>\d{1,9}) \(exclusive\)",
    re.IGNORECASE,
)
_NO_PREFILL = re.compile(
    r"prefill|continue_final_message|prefix is only available|(?:must|should) end with a user"
    r"|(?:last|final) (?:message|role|assistant)|assistant messages at the end",
    re.IGNORECASE,
)


def meaning_of(word: str) -> Meaning:
    """Also of `FinishReason.STOP` and `content_filter: SPII`.

    Case decides only between Anthropic's `max_tokens`, which is the cap, and Gemini's, which is any limit.
    """
    parts = (part.strip() for part in re.split(r"[.:]", word))
    return next(filter(None, (_AS_WRITTEN.get(part) or _ANY_CASE.get(part.lower()) for part in parts)), "unknown")


def cause_of(failure: Failure) -> Cause:
    if failure.status == 429 or failure.code == UNREACHABLE:
        return "error"
    said = f"{failure.code} {failure.message}".lower()
    return next((cause for cause, phrases in _FAILURES if re.search(phrases, said)), "error")


def window_stated(error: str) -> int | None:
    """The window that an error about an overlong prompt names."""
    return int(stated[1]) if (stated := _WINDOW.search(error)) else None


def prompt_stated(error: str) -> int | None:
    """The prompt's size, where an error about the window names it."""
    stated = _PROMPT.search(error)
    return int(next(filter(None, stated.groups()))) if stated else None


def blames_the_cap(error: str) -> bool:
    """Whether an error about the window counts the output in, and not the prompt alone."""
    return bool(_CAP.search(error))


def means_a_broken_call(word: str) -> bool:
    """Whether the reason says that the server could not read the model's call. That is no fault of the server."""
    return bool(_BROKEN_CALL.search(word))


def limit_stated(error: str) -> int | None:
    """The largest cap that an error about the cap allows. None for any other error, and for one about the window."""
    is_about_cap = _CAP.search(error) and cause_of(Failure(message=error)) != "context_full"
    if not is_about_cap or not (stated := _OUTPUT_LIMIT.search(error)):
        return None
    return int(stated["exclusive"]) - 1 if stated["exclusive"] else int(stated["inclusive"].replace(",", ""))


def refuses_prefill(failure: Failure) -> bool:
    """Whether the server objects to a request that ends with an assistant message."""
    return failure.status in (None, 400, 422, 500) and bool(_NO_PREFILL.search(f"{failure.param} {failure.message}"))
