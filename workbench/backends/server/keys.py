"""This module decides which key goes to which server, so that a vendor's key never reaches another host."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from workbench.host.scrubber import remember
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import BackendSettings

OPENAI_ORIGIN = "https://api.openai.com"

_VENDOR_VARIABLES = {
    OPENAI_ORIGIN: "OPENAI_API_KEY",
    "https://api.deepseek.com": "DEEPSEEK_API_KEY",
    "https://openrouter.ai": "OPENROUTER_API_KEY",
    "https://api.anthropic.com": "ANTHROPIC_API_KEY",
    "https://api.mistral.ai": "MISTRAL_API_KEY",
    "https://api.groq.com": "GROQ_API_KEY",
    "https://generativelanguage.googleapis.com": "GEMINI_API_KEY",
    **{f"https://dashscope{region}.aliyuncs.com": "DASHSCOPE_API_KEY" for region in ("", "-intl", "-us")},
}
_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> str:
    """Returns the scheme, host and port, spelt one way. A key belongs to an origin."""
    parts = urlsplit(url.strip())
    host = parts.hostname or ""
    if ":" in host:
        host = f"[{host}]"  # An IPv6 address stands in brackets.
    has_default_port = parts.port in (None, _DEFAULT_PORTS.get(parts.scheme))
    port = "" if has_default_port else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"


def key_for(settings: BackendSettings) -> str | None:
    """Returns the key in the variable that the settings name, or else in the vendor's usual one on its own host."""
    if not settings.base_url:
        return None
    server = origin(settings.base_url)
    name = settings.api_key_env
    if not name:
        return checked_key(os.environ.get(_VENDOR_VARIABLES.get(server, "")))
    # Any variable that starts with OPENAI_ counts as OpenAI's, and so may go only to OpenAI's host.
    usual_name = "OPENAI_API_KEY" if name.startswith("OPENAI_") else name
    owners = [host for host, variable in _VENDOR_VARIABLES.items() if variable == usual_name]
    if owners and server not in owners:
        problem = say("backends.key.for_another_server", name=name, owners=owners, server=server)
        raise InputError(about("backend.api_key_env", problem))
    key = checked_key(os.environ.get(name))
    if not key:
        raise InputError(about("backend.api_key_env", say("backends.key.not_set", name=name)))
    return key


def key_in(headers: Mapping[str, str]) -> str | None:
    """Returns the key that a client's request carries. Header names are in lower case."""
    _, _, bearer_key = headers.get("authorization", "").partition(" ")
    return bearer_key or headers.get("x-api-key") or headers.get("api-key")


def checked_key(key: str | None) -> str | None:
    """Returns the trimmed key, and has the scrubber remember it. Raises InputError unless it is printable ASCII."""
    key = (key or "").strip()
    if re.search(r"[^!-~]", key):
        raise InputError(about("api_key", say("backends.key.malformed")))
    remember(key)
    return key or None
