"""These sections say how a reply is sampled, how long it may be, and how long the model may think."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from workbench.messages import say
from workbench.types.preset.section import Section


class Decode(Section):
    """A parameter that is None is not sent."""

    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)
    seed: int | None = Field(None, ge=-1, lt=2**63)
    stop: list[Annotated[str, Field(min_length=1)]] = []
    max_tokens: int | Literal["auto"] | None = None
    thinking: int | Literal["on", "off"] | None = Field(None, exclude_if=lambda given: given is None)
    """A number is the tokens after which the thought is closed, and 0 acts as `off`. Unset, the model decides."""

    @property
    def thinks(self) -> bool | None:
        """Whether thinking is switched on, as it is by a budget above 0. It is None where the model decides."""
        return None if self.thinking is None else self.thinking not in ("off", 0)

    @property
    def thought_limit(self) -> int | None:
        """The most tokens that the thought may have, which is 0 where thinking is off."""
        if self.thinking == "off":
            return 0
        return self.thinking if isinstance(self.thinking, int) else None

    @field_validator("thinking", mode="before")
    @classmethod
    def _thinking_is_a_switch_or_a_count(cls, thinking: object) -> object:
        if thinking is None:
            return None
        text = str(thinking).strip().lower()
        if text in ("on", "off"):
            return text
        if text in ("true", "false"):
            raise ValueError(say("presets.thinking_is_no_boolean", given=text, word="on" if text == "true" else "off"))
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise ValueError(say("presets.not_thinking"))
        return int(text)

    @field_validator("max_tokens", mode="before")
    @classmethod
    def _cap_is_a_count(cls, cap: object) -> object:
        if cap is None:
            return None
        text = str(cap).strip().lower()
        if text == "auto":
            return text
        if not text.isdecimal() or not 0 < int(text) < 2**31:
            raise ValueError(say("presets.not_a_cap"))
        return int(text)


class DecodeProfiles(Section):
    chat: Decode = Decode()
    tool: Decode | None = None
    """This profile is for turns where a call is expected. Without it, `chat` serves every turn."""
