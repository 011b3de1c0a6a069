"""Takes keys, cookies and tokens out of a capture."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from workbench.backends.apis.values import string

BLANK = "[key]"
MAX_DEPTH = 100

_NAMES = (
    r"api[-_ ]?key|authorization|cookies?|passw(?:or)?d|passphrase|secret|credentials?"
    r"|(?:secret|access|private|subscription|auth|master)[-_]?key"
    r"|(?:access|refresh|auth|bearer|api|session|security|csrf|xsrf|id|hf|user)[-_]?token"
)
_SECRET_NAME = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
# In a conversation or a schema, a field called `key` or `token` is data. In settings, headers and URLs it is not.
_SECRET_SETTING = re.compile(
    rf"(?:{_NAMES}|^(?:key|token|sig|code)|^x-.*(?:key|token)|(?<!cache)(?<!os)(?<!stop)(?<!pad)[-_](?:key|token)"
    r"|(?:\b|_)(?:auth|jwt|signature|session(?:[-_]?id)?))$",
    re.IGNORECASE,
)
_CONVERSATION = frozenset(
    ("messages", "input", "contents", "tools", "functions", "response_format", "format", "schema", "logit_bias")
)
_WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_VENDOR_KEY = (
    r"sk-[\w*-]{12,}|(?:gsk_|hf_|xai-|pplx-|nvapi-|csk-|r8_|fw_|gh[pousr]_|github_pat_|glpat-|[sr]k_live_|xox[abp]-)"
    r"(?=[a-z_-]{0,64}[A-Z0-9])[\w-]{16,}|AIza[\w-]{20,}|ya29\.[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
# A value without a digit is a word, a variable or a placeholder.
_OPAQUE = r"(?=[\w.~+/=-]{0,256}\d)[\w~+/=-][\w.~+/=-]{6,}[\w~+/=-](?![\w(])"
_SHAPES = (
    re.compile(rf"(?=[sgxhpncrfAye]){_WORD_START}()(?:{_VENDOR_KEY})", re.ASCII),
    re.compile(rf"((?:Bearer|bearer|: Basic) ){_OPAQUE}", re.ASCII),
    re.compile(r"(://[^\s/:@\"]{0,64}:)[^\s/@\"]{1,256}(?=@)"),
)
_LABELS = ("key", "token", "secret", "passw", "passphrase", "cookie", "authorization", "credential", "sig")
_LABELLED = (
    re.compile(
        rf"((?:{_NAMES}|(?-i:_KEY|_TOKEN))\\{{0,3}}[\"']? {{0,16}}[:=] {{0,16}}\\{{0,3}}[\"']?){_OPAQUE}",
        re.I | re.ASCII,
    ),
    re.compile(r"([?&](?:key|token|sig|[\w-]{0,16}signature)=)[\w%+/=.~-]{8,}", re.I | re.ASCII),
    re.compile(r"(cookie: )[\w.-]{1,64}=[^\r\n\"'\\]+", re.IGNORECASE),
)
_QUERY_FIELD = re.compile(r"(?<=[?&#])([^=&#?]+)=([^&#]*)")
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")


class Redactor:
    """Learns secrets from the places that name them, and blanks them wherever else they turn up."""

    def __init__(self) -> None:
        self.too_deep = False
        """Something was nested past MAX_DEPTH, and was left out."""
        self._secrets: set[str] = set()

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if _SECRET_SETTING.search(name):
                self._learn(value)

    def learn_url(self, url: str) -> None:
        for user in _USER_INFO.findall(url):
            self._learn(unquote(user.rpartition(":")[2]))
        self.learn_headers({name: unquote(value) for name, value in _QUERY_FIELD.findall(url)})

    def url(self, url: str) -> str:
        def blanked(field: re.Match[str]) -> str:
            return f"{field[1]}={BLANK}" if _SECRET_SETTING.search(field[1]) else field[0]

        return self.text(_QUERY_FIELD.sub(blanked, _USER_INFO.sub("", url)))

    def json(self, value: Any) -> Any:
        """A copy that is safe to store."""
        return self.strings(self._without_fields(value, _SECRET_SETTING, MAX_DEPTH))

    def strings(self, value: Any) -> Any:
        """A copy in which every string has been through `text`."""
        if isinstance(value, dict):
            return {self.text(name): self.strings(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.strings(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def text(self, text: str) -> str:
        text = text if text.isascii() else string(text)
        if len(text) < 8:
            return text
        for secret in sorted((secret for secret in self._secrets if secret in text), key=len, reverse=True):
            text = text.replace(secret, BLANK)
        lower = text.lower()
        for shape in _SHAPES + _LABELLED * any(label in lower for label in _LABELS):
            text = shape.sub(rf"\1{BLANK}", text)
        return text

    def _without_fields(self, value: Any, names: re.Pattern[str], depth: int) -> Any:
        if not isinstance(value, dict | list):
            return value
        if not depth:
            self.too_deep = True
            return None
        if isinstance(value, list):
            if len(value) == 2 and all(isinstance(item, str) for item in value) and _SECRET_NAME.search(value[0]):
                return [value[0], BLANK] if names is _SECRET_SETTING else value
            return [self._without_fields(item, names, depth - 1) for item in value]
        kept = {}
        for name, item in value.items():
            if isinstance(item, str) and item and names.search(name):
                self._learn(item)
                kept[name] = BLANK
            elif name.lower() == "cookies" and names is _SECRET_SETTING:
                kept[name] = BLANK
            else:
                kept[name] = self._without_fields(item, _SECRET_NAME if name in _CONVERSATION else names, depth - 1)
        return kept

    def _learn(self, value: str) -> None:
        """`Bearer X` and `a=X; b=Y` hold their secrets in their last words."""
        pieces = [piece.strip().rpartition(" ")[2] for piece in value.split(";")]
        pieces += [piece.partition("=")[2] for piece in pieces]
        self._secrets.update(_spellings(piece for piece in pieces if _is_distinctive(piece)))


def _is_distinctive(secret: str) -> bool:
    """Stand-ins such as "ollama", "EMPTY" and "lm-studio" are also words that a reply may use."""
    return len(secret) >= 12 or (len(secret) >= 7 and not secret.isdecimal() and bool(re.search(r"\d|^sk-", secret)))


def _spellings(secrets: Iterable[str]) -> Iterator[str]:
    for secret in map(string, secrets):
        escaped = json.dumps(secret)[1:-1]
        yield from (secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""))
