"""This module keeps a message's code and parameters in JSON, so that a stored text can be shown in any language."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, computed_field, model_validator

from workbench.messages.message import Message


class ModelWithMessages(BaseModel):
    """This model's `str` and `list[str]` fields may hold messages. Its JSON gives their codes under `said`."""

    @computed_field(repr=False, exclude_if=lambda said: not said)  # type: ignore[prop-decorator]
    @property
    def said(self) -> dict[str, Any]:
        """The code and parameters of each message in the model, by the name of its field."""
        return {name: _encoded(value, with_text=False) for name, value in vars(self).items() if _holds_messages(value)}

    @model_validator(mode="wrap")
    @classmethod
    def _keep_messages(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Puts the messages back after validation, which turns each into a plain string."""
        if not isinstance(given, dict):
            return validate(given)
        model = validate({name: value for name, value in given.items() if name != "said"})
        fields = vars(model)
        codes = given.get("said")
        for name in fields.keys() & given.keys():
            if _holds_messages(given[name]):
                fields[name] = list(given[name]) if isinstance(fields[name], list) else given[name]
            elif isinstance(codes, dict) and name in codes:
                fields[name] = _restored(fields[name], codes[name])
        return model


def _holds_messages(value: Any) -> bool:
    if isinstance(value, list) and value and isinstance(value[0], str):
        return any(isinstance(item, Message) for item in value)
    return isinstance(value, Message)


def _encoded(value: Any, *, with_text: bool) -> Any:
    """Returns messages as JSON values. A field holds its own text, so only parameters are encoded `with_text`."""
    if isinstance(value, list | tuple):
        return [_encoded(item, with_text=with_text) for item in value]
    if isinstance(value, Message):
        params = {name: _encoded(inner, with_text=True) for name, inner in value.params.items()}
        encoded: dict[str, Any] = {"code": value.code, "params": params}
        if with_text:
            encoded["text"] = value
        return encoded
    if not with_text:
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _restored(text: Any, encoded: Any) -> Any:
    """Returns a text, or a list of texts, as the messages that `_encoded` described. What does not fit stays text."""
    if isinstance(text, list) and isinstance(encoded, list) and len(text) == len(encoded):
        return list(map(_restored, text, encoded))
    match text, encoded:
        case str(), {"code": str(code), "params": dict(params)}:
            return Message(text, code, {name: _decoded(value) for name, value in params.items()})
    return text


def _decoded(value: Any) -> Any:
    """Returns a stored parameter as it was given. A message among parameters carries its own text."""
    if isinstance(value, list):
        return list(map(_decoded, value))
    return _restored(value.get("text", ""), value) if isinstance(value, dict) else value
