"""This module names the reasons why the repairing proxy passes a request through, in place of repairing it."""

from typing import Literal, Self

from workbench.messages import say
from workbench.messages.stored import ModelWithMessages

PassReason = Literal[
    "header_off",
    "other_api",
    "too_large",
    "compressed",
    "invalid_request",
    "no_messages",
    "own_prefill",
    "several_choices",
    "unsafe_field",
    "custom_tools",
    "server_tools",
    "other_tool_called",
    "kept_by_server",
    "reply_too_large",
]


class PassedThrough(ModelWithMessages):
    reason: PassReason
    why: str
    """The reason as a sentence."""

    @classmethod
    def because(cls, reason: PassReason, **params: object) -> Self:
        """`params` fill the sentence. `unsafe_field` takes the `field`, and the two sizes take `mib`."""
        return cls(reason=reason, why=say(f"proxy.passed.{reason}", **params))
