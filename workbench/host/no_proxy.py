"""This module keeps requests to this machine away from the HTTP proxy that the environment names, as a company's."""

from collections.abc import Mapping

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_EXEMPTING_VARIABLES = ("no_proxy", "NO_PROXY")
"""Clients disagree on which of the two wins."""
_LOOPBACK = ("127.0.0.1", "localhost")


def loopback_exemption(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that add loopback to the exempted hosts. There are none if no HTTP proxy is named."""
    if not any(value for name, value in environment.items() if name.lower() in _PROXY_VARIABLES):
        return {}
    listed = [host.strip() for name in _EXEMPTING_VARIABLES for host in environment.get(name, "").split(",")]
    hosts = dict.fromkeys(filter(None, [*listed, *_LOOPBACK]))
    # Some clients take a star for every host only where it stands alone.
    exempted = "*" if "*" in hosts else ",".join(hosts)
    return dict.fromkeys(_EXEMPTING_VARIABLES, exempted)
