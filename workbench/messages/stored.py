"""Keeps a message's code and parameters through JSON, beside its English text."""

from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, computed_field, model_validator

from workbench.messages.message import Message


class ModelWithMessages(BaseModel):
    """A model whose `str` and `list[str]` fields may hold messages. Its JSON gives their codes under `said`."""

    @computed_field(repr=False, exclude_if=lambda said: not said)  # type: ignore[prop-decorator]
    @property
    def said(self) -> dict[str, Any]:
        return {name: _encoded(value, with_text=False) for name, value in vars(self).items() if _is_worded(value)}

    @model_validator(mode="wrap")
    @classmethod
    def _keep_messages(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Pydantic would turn each message into a plain string."""
        if not isinstance(given, dict):
            return validate(given)
        model = validate({name: value for name, value in given.items() if name != "said"})
        fields = vars(model)
        said = given.get("said")
        for name in fields.keys() & given.keys():
            if _is_worded(given[name]):
                fields[name] = list(given[name]) if isinstance(fields[name], list) else given[name]
            elif isinstance(said, dict) and name in said:
                fields[name] = _restored(fields[name], said[name])
        return model


def _is_worded(value: Any) -> bool:
    if isinstance(value, list) and value and isinstance(value[0], str):
        return any(isinstance(item, Message) for item in value)
    return isinstance(value, Message)


def _encoded(value: Any, *, with_text: bool) -> Any:
    """A field holds its own text, so only parameters need theirs."""
    if isinstance(value, list | tuple):
        return [_encoded(item, with_text=with_text) for item in value]
    if isinstance(value, Message):
        params = {name: _encoded(inner, with_text=True) for name, inner in value.params.items()}
        return {"code": value.code, "params": params} | ({"text": value} if with_text else {})
    if not with_text:
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _restored(text: Any, said: Any) -> Any:
    if isinstance(text, list) and isinstance(said, list) and len(text) == len(said):
        return list(map(_restored, text, said))
    match text, said:
        case str(), {"code": str(code), "params": dict(params)}:
            return Message(text, code, {name: _decoded(value) for name, value in params.items()})
    return text


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return _restored(value.get("text", ""), value) if isinstance(value, dict) else value
