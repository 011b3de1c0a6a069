"""This module defines the evidence of how a prompt fitted the server's window, and of what the model never saw."""

from typing import Literal

from pydantic import BaseModel

NEARLY_FULL = 0.85
"""A prompt that takes this share of the window is near it."""

Basis = Literal["rendered", "tokenizer", "conversation", "estimate"]
"""This says what the server's count of the prompt was held against.

`rendered` is the prompt as the server shows it. `tokenizer` is the whole prompt, counted by the server's tokenizer.
`conversation` is the count of the step before, and `estimate` is a guess from the request's length.
"""


class PromptFit(BaseModel):
    """A message is named by its index in `ApiShape.messages(request)`. No text is held, so the size stays small."""

    window: int | None = None
    sent: int | None = None
    """The tokens that the whole prompt needs."""
    sent_is_exact: bool = False
    seen: int | None = None
    """The tokens that the model read, by the server's count, with those from its cache."""
    lost: list[tuple[int, int]] = []
    """The messages that the model never saw, as ranges whose end is left out."""
    cut_inside: int | None = None
    """The message that the model saw only a part of. It is in no range of `lost`."""
    lost_tools: bool = False
    """The tool definitions went too, or a part of them."""
    exact: bool = False
    """The server showed which messages it kept. Otherwise that is inferred from counts."""
    basis: Basis = "estimate"

    @property
    def dropped(self) -> bool:
        """The prompt lost something."""
        return bool(self.lost) or self.cut_inside is not None or self.lost_tools

    @property
    def is_shown(self) -> bool:
        """The server itself showed whether anything was lost, which no estimate overrules."""
        return self.basis in ("rendered", "tokenizer")

    @property
    def lost_indexes(self) -> list[int]:
        return [index for start, end in self.lost for index in range(start, end)]

    @property
    def is_near_window(self) -> bool:
        """Nothing was lost yet, and little room is left."""
        tokens = self.seen or self.sent
        if self.dropped or not tokens or not self.window:
            return False
        return NEARLY_FULL * self.window <= tokens <= self.window
