"""This module shows that a server's chat template is missing or is another model's, from the prompt that it renders."""

import re
from collections.abc import Callable

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.values import count, string, table
from workbench.backends.window.preview import NoPreview, Preview
from workbench.checking.replies.asking import quoted
from workbench.checking.session import Session
from workbench.messages import say

_QUESTION = "What is the capital of France?"
_TURNS = [
    {"role": "user", "content": "Hello there."},
    {"role": "assistant", "content": "Good morning."},
    {"role": "user", "content": _QUESTION},
]
_MARKER = re.compile(
    r"""(?x)
      <[|｜] [^<>\s]{1,30} [|｜]>     # <|im_start|>
    | </?[a-z_]{1,20}>                # <start_of_turn> and </s>
    | \[/?[A-Z_]{3,20}\]              # [INST]
    """
)
_TOKENS_OF_A_KNOWN_MARKER = 2
"""A tokenizer may put a space before it. A marker that is not in the vocabulary takes at least three."""


def template_fault(session: Session) -> str:
    """Returns the evidence that the template is wrong. It is empty if the server shows nothing of the kind."""
    prompt = _rendered(session)
    if not prompt:
        return ""
    if _QUESTION not in prompt:
        return say("check.answers.template_drops_messages", prompt=quoted(prompt))
    frame = prompt
    for turn in _TURNS:
        frame = frame.replace(turn["content"], "")
    if not frame.strip():
        return say("check.answers.no_template", prompt=quoted(prompt))
    markers: list[str] = list(dict.fromkeys(_MARKER.findall(frame)))
    if markers and _are_foreign(session, markers, frame):
        return say("check.answers.foreign_template", markers=markers)
    return ""


def _rendered(session: Session) -> str:
    if rendered := session.render({"messages": _TURNS}):
        return rendered.text or ""
    if not session.profile.previews_prompt:
        return ""
    try:
        return Preview(session.endpoint, session.request(_TURNS, cap=1), CHAT, session.stop).whole_prompt()
    except NoPreview:
        return ""


def _are_foreign(session: Session, markers: list[str], frame: str) -> bool:
    """Says whether the model has no token for any of the markers, and its own end token ends no turn.

    Both are needed: Zephyr's own markers are plain text, and Llama 3 ends a turn with a token other than its last.
    """
    end_token, is_foreign = _vocabulary(session)
    is_llama_2 = end_token == "</s>" and "[INST]" in markers  # Ollama's own template for it writes no end token.
    if is_llama_2:
        return False
    return bool(end_token) and end_token not in frame and all(map(is_foreign, markers))


def _vocabulary(session: Session) -> tuple[str, Callable[[str], bool]]:
    """Returns the model's end token, or an empty text, and a test for a marker that is not one of its tokens."""
    if session.profile.tokenizer:
        return session.backend.known.end_token, lambda marker: (session.count(marker) or 0) > _TOKENS_OF_A_KNOWN_MARKER
    # A server that renders prompts and has no tokenizer is asked for the vocabulary in the model's file.
    answer = session.look_up("/api/show", {"model": session.settings.model, "verbose": True})
    facts = table(table(answer.json()).get("model_info"))
    listed = facts.get("tokenizer.ggml.tokens")
    tokens = listed if isinstance(listed, list) else []
    end_id = count(facts.get("tokenizer.ggml.eos_token_id"))
    end_token = string(tokens[end_id]) if end_id is not None and end_id < len(tokens) else ""
    return end_token, lambda marker: marker not in tokens
