"""This module reads the host names and origins that a user lets reach the proxy, besides this machine's own."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.messages import say
from workbench.types.errors import InputError

DESKTOP = "desktop"
"""This word stands for the origins of desktop applications. No web page can have one of them."""
_DESKTOP_ORIGINS = (
    "app://*",
    "file://*",
    "tauri://*",
    "vscode-file://*",
    "vscode-webview://*",
    # Tauri has these two on Windows.
    "http://tauri.localhost",
    "https://tauri.localhost",
)
_NAME = r"(?: \*\. )? [a-z0-9_-]+ (?: \. [a-z0-9_-]+ )* | \[ [0-9a-f:.]+ \]"
_HOST = re.compile(
    rf"""
    (?P<name> {_NAME} )  # host.docker.internal, *.internal or [fd00::1]
    (?: : [0-9]+ )?      # A port is taken, and means nothing.
    """,
    re.VERBOSE,
)
_ORIGIN = re.compile(
    rf"""
      https? :// (?: {_NAME} ) (?: : (?: [0-9]+ | \* ) )?            # http://localhost:3000 or http://localhost:*
    | (?! https?: ) [a-z][a-z0-9+.-]* :// (?: \* | [a-z0-9_.:-]* )   # app://obsidian.md or app://*
    """,
    re.VERBOSE,
)
_USUAL_PORTS = {"http": ":80", "https": ":443"}


@dataclass(frozen=True)
class Allowed:
    """Each field holds regular expressions, as `host_patterns` and `origin_patterns` make them."""

    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()

    def has_host(self, name: str) -> bool:
        return any(re.fullmatch(pattern, name.lower().removesuffix(".")) for pattern in self.hosts)

    def has_origin(self, origin: str) -> bool:
        return any(re.fullmatch(pattern, origin.lower()) for pattern in self.origins)


def host_patterns(values: Iterable[str]) -> tuple[str, ...]:
    """Reads host names as the user gave them. Raises InputError."""
    patterns = []
    for entry in _entries(values):
        match = _HOST.fullmatch(entry)
        if not match:
            raise InputError(say("host.not_a_host", value=entry))
        patterns.append(_pattern(match["name"]))
    return tuple(patterns)


def origin_patterns(values: Iterable[str]) -> tuple[str, ...]:
    """Reads origins as the user gave them. Raises InputError, also for `*` and `null`, which any site can be."""
    origins: list[str] = []
    for entry in _entries(values):
        origin = entry if entry.endswith("://") else entry.removesuffix("/")
        if entry == DESKTOP:
            origins += _DESKTOP_ORIGINS
        elif _ORIGIN.fullmatch(origin):
            # A browser leaves the scheme's usual port out.
            scheme, _, _ = origin.partition(":")
            origins.append(origin.removesuffix(_USUAL_PORTS.get(scheme, "")))
        else:
            raise InputError(say("host.not_an_origin", value=entry))
    return tuple(map(_pattern, origins))


def _entries(values: Iterable[str]) -> list[str]:
    """One value may hold several entries, with commas or spaces between them."""
    return " ".join(values).lower().replace(",", " ").split()


def _pattern(entry: str) -> str:
    """Returns a regular expression in which `:*` is any port or none, and another `*` is any name."""
    any_port = "(:[0-9]+)?" if entry.endswith(":*") else ""
    literals = entry.removesuffix(":*").split("*")
    return "[a-z0-9_.+-]*".join(map(re.escape, literals)) + any_port
