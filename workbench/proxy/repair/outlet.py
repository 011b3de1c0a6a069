"""One channel of a streamed reply. What has gone out cannot be taken back, and never goes out twice."""

import re

from workbench.types.prefix import shared_length

_UP_TO_A_SENTENCE_END = re.compile(r".*[.!?。！？\n]", re.DOTALL)


class Outlet:
    def __init__(self) -> None:
        self._sent: list[str] = []
        self._earlier = ""
        """What was sent before the answer started over, for as long as the new answer has not passed it."""
        self._matched = 0
        self._withheld: list[str] = []
        self._mid_answer = False

    @property
    def sent(self) -> bool:
        return bool(self._sent)

    @property
    def text(self) -> str:
        return "".join(self._sent)

    @property
    def lost_the_thread(self) -> bool:
        """A continuation started over and went another way, so nothing can finish the text that was sent."""
        return self._mid_answer and bool(self._withheld)

    def start_over(self, *, in_a_continuation: bool) -> None:
        self._mid_answer = in_a_continuation and (self._mid_answer or not self._earlier)
        self._earlier, self._matched, self._withheld = self.text, 0, []

    def add(self, text: str) -> str:
        """The part of the answer's next piece that can go out now."""
        if self._earlier and not self._withheld:
            shared = shared_length(self._earlier[self._matched : self._matched + len(text)], text)
            self._matched, text = self._matched + shared, text[shared:]
            if self._matched == len(self._earlier):
                self._earlier = ""
        if text:
            (self._withheld if self._earlier else self._sent).append(text)
        return "" if self._earlier else text

    def afterword(self) -> str:
        """A retry's answer that went another way, as a new paragraph, less the sentences that were sent already."""
        if not self._withheld or self.lost_the_thread:
            return ""
        repeated = _UP_TO_A_SENTENCE_END.match(self._earlier, 0, self._matched)
        rest = (self._earlier[repeated.end() if repeated else 0 : self._matched] + "".join(self._withheld)).lstrip()
        self._sent.append(f"\n\n{rest}")
        return self._sent[-1]
