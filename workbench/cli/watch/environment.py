"""This module makes the environment in which a watched command's SDKs find the proxy."""

from collections.abc import Mapping

from workbench.host.no_proxy import loopback_exemption

_PATHS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",  # LangChain and LlamaIndex read this older name.
    "ANTHROPIC_BASE_URL": "",
    "OLLAMA_HOST": "",
    "OLLAMA_API_BASE": "",  # LiteLLM's name.
}
"""Each variable holds the proxy's address and this path. The SDK adds the rest."""

_STAND_IN_KEY = "no-key-set-for-workbench-watch"


def watched_environment(given: Mapping[str, str], proxy_address: str, *, lends_keys: bool) -> dict[str, str]:
    """Returns the given variables, with the base URLs pointing at the proxy.

    With `lends_keys`, an SDK that has no key gets a stand-in, since it would refuse to call without one.
    """
    environment = {**given, **loopback_exemption(given)}
    environment |= {name: proxy_address + path for name, path in _PATHS.items()}
    if lends_keys:
        environment |= _stand_ins(given)
    return environment


def _stand_ins(given: Mapping[str, str]) -> dict[str, str]:
    variables = {}
    if not given.get("OPENAI_API_KEY"):
        variables["OPENAI_API_KEY"] = _STAND_IN_KEY
        # With any key at all, openai-agents uploads its traces to OpenAI, whatever the base URL. With none it does not.
        variables["OPENAI_AGENTS_DISABLE_TRACING"] = given.get("OPENAI_AGENTS_DISABLE_TRACING", "1")
    if not given.get("ANTHROPIC_API_KEY") and not given.get("ANTHROPIC_AUTH_TOKEN"):
        variables["ANTHROPIC_API_KEY"] = _STAND_IN_KEY
    return variables
