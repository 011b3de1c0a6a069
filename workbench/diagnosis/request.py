"""The limits that a request really carried, whoever built it."""

from workbench.schemas import Json, checked_schema, checked_tools

CAP_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens")


def cap_sent(request: Json) -> int | None:
    return next((cap for name in CAP_FIELDS if isinstance(cap := request.get(name), int) and cap > 0), None)


def stops_sent(request: Json) -> list[str]:
    stop = request.get("stop")
    return [text for text in (stop if isinstance(stop, list) else [stop]) if isinstance(text, str) and text]


def tools_sent(request: Json) -> list[Json] | None:
    """Checked tools. None where the request does not show what was offered."""
    try:
        return checked_tools(request["tools"])
    except (KeyError, ValueError):
        return None


def schema_sent(request: Json) -> Json | None:
    try:
        return checked_schema(request["response_format"]["json_schema"]["schema"])
    except (KeyError, TypeError, ValueError):
        return None
