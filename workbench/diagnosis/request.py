"""The limits that a request really carried, whoever built it."""

from workbench.schemas import Json

CAP_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens")


def cap_sent(request: Json) -> int | None:
    return next((cap for name in CAP_FIELDS if isinstance(cap := request.get(name), int) and cap > 0), None)


def stops_sent(request: Json) -> list[str]:
    stop = request.get("stop")
    return [text for text in (stop if isinstance(stop, list) else [stop]) if isinstance(text, str) and text]
