"""A `MeasuredFact` is something that a check proved of one model on one server, with the time when it did."""

from datetime import UTC, datetime
from typing import Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, model_validator

from workbench.messages import Message, say
from workbench.types.profile import Prefill

FactName = Literal["window", "prefill", "cap_name"]
CapName = Literal["max_tokens", "max_completion_tokens"]

PREFILL_FORMS = {
    "trailing": Prefill(),
    "flags": Prefill(request={"continue_final_message": True, "add_generation_prompt": False}),
    "prefix": Prefill(message={"prefix": True}),
    "partial": Prefill(message={"partial": True}),
}
"""These are the known ways to make a server go on with a last assistant message."""
NO_PREFILL = "none"

WINDOWS = range(16, 2**24 + 1)
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


class MeasuredFact(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: FactName
    value: int | str
    """A window is a number of tokens, a prefill is a key of PREFILL_FORMS or NO_PREFILL, and the last is a CapName."""
    at: AwareDatetime

    @model_validator(mode="after")
    def _value_fits_the_name(self) -> Self:
        if self.name == "window":
            fits = isinstance(self.value, int) and self.value in WINDOWS
        elif self.name == "prefill":
            fits = self.value in (*PREFILL_FORMS, NO_PREFILL)
        else:
            fits = self.value in get_args(CapName)
        if not fits:
            raise ValueError(say("measured.bad_value", name=self.name, value=self.value))
        return self

    @property
    def what(self) -> Message:
        """The fact in words."""
        if self.name == "prefill":
            return say(f"measured.prefill.{self.value}")
        return say(f"measured.{self.name}", value=self.value)

    def age(self, now: datetime | None = None) -> Message:
        """Says how long ago it was measured, such as "3 days ago"."""
        seconds = ((now or datetime.now(UTC)) - self.at).total_seconds()
        for unit, length in _UNITS:
            if seconds >= length:
                return say(f"measured.age.{unit}", count=int(seconds // length))
        return say("measured.age.just_now")

    def sentence(self, now: datetime | None = None) -> Message:
        """Says the fact and its age."""
        return say("measured.sentence", what=self.what, age=self.age(now))
