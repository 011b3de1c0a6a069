"""This module says what vendors' stop reasons and error messages mean.

A "stop word" is a finish reason, such as `end_turn`, and not a stop string. Any of them may come from any server,
because gateways pass them on.
"""

import re

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import Meaning
from workbench.types.rounds import Failure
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
"""This stands in for the finish reason of a reply that came whole and named none.

It differs from None, which means that no ending was seen, as in text that was pasted without one.
"""

_BEDROCK_AND_COHERE: dict[Meaning, str] = {
    "complete": "COMPLETE TOOL_CALL",
    "context_full": "ERROR_LIMIT",
    "server_limit": "TIMEOUT",
    "user_cancel": "USER_CANCEL",
    "filtered": "content_filtered guardrail_intervened ERROR_TOXIC",
    "error": "malformed_model_output malformed_tool_use",
}


def _meanings_by_word() -> dict[str, Meaning]:
    tables = [_BEDROCK_AND_COHERE, *(api.stop_words for api in APIS.values())]
    meanings: dict[str, Meaning] = {}
    for table in tables:
        for meaning, words in table.items():
            for word in words.split():
                meanings[word] = meaning
    return meanings


_AS_WRITTEN = _meanings_by_word()
_ANY_CASE = {word.lower(): meaning for word, meaning in _AS_WRITTEN.items()}

# These three are searched for in an error's code and message, in lower case.
_THROTTLED = r"rate.?limit|throttl|too many requests|quota|per min"
_FILTERED = r"""(?x)
      content_filter | content.policy.violation | prohibited_content
    | content\ management\ policy | content\ filtering\ policy
    | data_?inspection_?failed | inappropriate\ content | content\ exists\ risk
"""
_WINDOW_FULL = r"""(?x)
      context_length_exceeded | exceed_context_size_error
    | maximum\ (context|model|prompt)\ length           # this model's maximum context length is 4096 tokens
    | (exceed(s|ed)? | (longer|greater|larger)\ than)   # the request exceeds the available context size
      (\ the)? (\ model's | \ available | \ maximum | \ max)*
      \ (context\ (window|size|length|limit) | allowed\ length)
    | context\ (window|size|length)\ (has\ been\ |was\ |is\ )? (exceeded|only)   # context size has been exceeded
    | range\ of\ input\ length\ should\ be
    | tokens\ to\ keep | trying\ to\ keep\ the\ first | n_keep
    | (prompt|input)\ is\ too\ long
    | input\ token\ count
"""
# The first match wins. Throttling comes first, because its messages also speak of too many tokens.
_FAILURES: tuple[tuple[Cause, str], ...] = (
    ("error", _THROTTLED),
    ("filtered", _FILTERED),
    ("server_limit", r"token repeat limit"),
    ("context_full", _WINDOW_FULL),
)
_WINDOW = re.compile(
    r"""(?x)
    (?: context\ length\ is (?:\ only)?        # maximum context length is 4096 tokens
      | "n_ctx": \ ?                           # "n_ctx": 4096
      | context\ (?:size|length)\ \(           # the available context size (4096 tokens)
      | maximum\ model\ length\ (?:of|is)      # the maximum model length of 4096
      | tokens\ >\                             # 5000 tokens > 4096 maximum
      | tokens\ allowed\ \(                    # the maximum number of tokens allowed (4096)
      | allowed\ length\ \(                    # the maximum allowed length (4096 tokens)
      | limit:\ \d{1,9}\ \+\ \d{1,9}\ >        # exceed context limit: 2000 + 3000 > 4096
      | input\ length\ should\ be\ \[1,        # range of input length should be [1, 4096]
    )
    \ ? (?P<window> \d{3,8} ) \b
    """,
    re.IGNORECASE,
)
_PROMPT = re.compile(
    r"""(?x) \( (\d{1,9}) \ in\ (?:the\ messages|your\ prompt)    # (2000 in the messages, 3000 in the completion)
      | (?:has|passed|contains) \ (\d{1,9}) \ input\ tokens    # your request has 2000 input tokens
      | (\d{1,9}) \ tokens\ from\ the\ input                   # 2000 tokens from the input messages
      | limit: \ (\d{1,9}) \ \+                                # exceed context limit: 2000 + 3000 > 4096
    """
)
_BROKEN_CALL = re.compile(
    r"""(?x)
      malformed_ (function_call | tool_use | model_output)   # Gemini's MALFORMED_FUNCTION_CALL, and Bedrock's two
    | unexpected_tool_call
    | ^ error\ parsing\ tool\ call                          # Ollama's error, which has no code
    """,
    re.IGNORECASE,
)
_CAP = re.compile(r"(max|completion|output)[_ ]?(new_)?tokens", re.IGNORECASE)
_OUTPUT_LIMIT = re.compile(
    r"""(?x)
      (?: at\ most                             # supports at most 4096 completion tokens
        | maximum (?:\ value)? (?:\ is|\ of)?  # the maximum value is 4096
        | less\ than\ or\ equal\ to | <=       # must be less than or equal to `4096`
        | \[1,                                 # the valid range of max_tokens is [1, 4096]
        | can\ only\ afford                    # but can only afford 4096
        | \d\ >                                # max_tokens: 9000 > 4096
        | between\ \d\ and                     # must be between 1 and 4,096
      )
      \s{0,3} [`']? (?P<inclusive> \d[\d,]{0,11} )
    | to\ (?P<exclusive> \d{1,9} )\ \(exclusive\)   # from 1 (inclusive) to 4097 (exclusive)
    """,
    re.IGNORECASE,
)
_NO_PREFILL = re.compile(
    r"""(?x)
      prefill | continue_final_message | prefix\ is\ only\ available
    | (?:must|should)\ end\ with\ a\ user           # the conversation must end with a user message
    | (?:last|final)\ (?:message|role|assistant)    # expected last role User or Tool
    | assistant\ messages\ at\ the\ end
    """,
    re.IGNORECASE,
)


def meaning_of(word: str) -> Meaning:
    """Returns what a stop reason means. It may be part of a longer name: `FinishReason.STOP`, `content_filter: SPII`.

    Case decides only between Anthropic's `max_tokens`, which is the cap, and Gemini's, which is any limit.
    """
    for part in re.split(r"[.:]", word):
        name = part.strip()
        meaning = _AS_WRITTEN.get(name) or _ANY_CASE.get(name.lower())
        if meaning:
            return meaning
    return "unknown"


def cause_of(failure: Failure) -> Cause:
    """Returns the cause that the error's words point to, or the general "error"."""
    if failure.status == 429 or failure.code == UNREACHABLE:
        return "error"
    error_text = f"{failure.code} {failure.message}".lower()
    for cause, phrases in _FAILURES:
        if re.search(phrases, error_text):
            return cause
    return "error"


def window_stated(error: str) -> int | None:
    """Returns the window that an error about an overlong prompt names."""
    stated = _WINDOW.search(error)
    return int(stated["window"]) if stated else None


def prompt_stated(error: str) -> int | None:
    """Returns the prompt's size, where an error about the window names it."""
    stated = _PROMPT.search(error)
    if not stated:
        return None
    size = next(group for group in stated.groups() if group)  # Each wording has a group of its own.
    return int(size)


def blames_the_cap(error: str) -> bool:
    """Whether an error about the window says that the prompt and the cap together are too large for it."""
    return bool(_CAP.search(error))


def means_a_broken_call(word: str) -> bool:
    """Whether a reason or an error says that the server could not read the model's call, which is not its fault."""
    return bool(_BROKEN_CALL.search(word))


def limit_stated(error: str) -> int | None:
    """Returns the largest cap that an error about the cap allows. Any other error, as about the window, gives None."""
    is_about_cap = _CAP.search(error) and cause_of(Failure(message=error)) != "context_full"
    if not is_about_cap:
        return None
    stated = _OUTPUT_LIMIT.search(error)
    if not stated:
        return None
    if stated["exclusive"]:
        return int(stated["exclusive"]) - 1
    return int(stated["inclusive"].replace(",", ""))


def refuses_prefill(failure: Failure) -> bool:
    """Whether the server objects to a request that ends with an assistant message."""
    return failure.status in (None, 400, 422, 500) and bool(_NO_PREFILL.search(f"{failure.param} {failure.message}"))
