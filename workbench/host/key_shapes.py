"""What keys look like, and the names under which they travel."""

import re
from collections.abc import Iterator
from functools import lru_cache

_KEY_NAMES = (
    r"api[-_ ]?key|(?:secret|access|private|subscription|auth|master)[-_]?key"
    r"|(?:access|refresh|auth|authorization|bearer|api|session|security|csrf|xsrf|id|hf|user)[-_]?token"
)
_NAMES = rf"{_KEY_NAMES}|authorization|cookies?|passw(?:or)?d|passphrase|secret|credentials?"
_MAYBE_NAMES = r"^(?:key|token)|^x-.*(?:key|token)|(?<!cache)[-_](?:key|token)|(?:\b|_)(?:auth|jwt)"

SECRET_NAME = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
"""Whatever a field of this name holds is secret."""
MAYBE_SECRET_NAME = re.compile(rf"(?:{_MAYBE_NAMES})$", re.IGNORECASE)
"""A setting of this name is secret if its value could be a key, which that of `eos_token` cannot."""
SECRET_HEADER = re.compile(
    rf"(?:{_NAMES}|{_MAYBE_NAMES}|^(?:sig|code)|(?:\b|_)(?:signature|session(?:[-_]?id)?))$", re.IGNORECASE
)
"""Also a field of a URL's query."""

_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_PREFIXES = (
    *("gsk_", "hf_", "xai-", "pplx-", "nvapi-", "csk-", "r8_", "fw_", "github_pat_", "glpat-", "sk_live_", "rk_live_"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xoxa-", "xoxb-", "xoxp-"),
)
_SK_KEY = r"sk-[\w*-]{12,}"
_PREFIXED_KEY = rf"{_SK_KEY}|(?:{'|'.join(_PREFIXES)})(?=[a-z_-]{{0,64}}[A-Z0-9])[\w-]{{16,}}"
# A name in words, such as sk-running-shoes-42 or xai-grok-2-vision, has no random part and does not call itself a key.
_OF_A_KEY = r"(?:my|api|admin|master|test)?key|master|proj|ant|live|test|admin|dev|local|prod|proxy|litellm|vllm"
_IN_A_KEY = r"secret|token|passw|apikey|changeme"
_WORD = rf"(?!(?i:(?:{_OF_A_KEY})(?![a-z])|[a-z]{{0,13}}(?:{_IN_A_KEY})))(?:[A-Za-z][a-z]{{0,13}}|[A-Z]{{2,14}})"
_SIZE_OR_NUMBER = r"\d{1,6}|[A-Za-z]\d{1,2}|\d{1,3}[A-Za-z]{1,2}"
_NAME_IN_WORDS = rf"[a-z\d]{{2,6}}[-_]{_WORD}(?:[-_](?:{_WORD}|{_SIZE_OR_NUMBER})){{1,10}}(?![\w*-])"
_VENDOR_KEY = (
    rf"(?!{_NAME_IN_WORDS})(?:{_PREFIXED_KEY})"
    r"|AIza[\w-]{20,}|ya29\.[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}|(?<![_-])eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*"
)
# A value without a digit is a word, a variable or a placeholder.
_OPAQUE = r"(?=[\w.~+/=-]{0,256}\d)[\w~+/=-][\w.~+/=-]{6,2000}[\w~+/=-](?![\w(])"
_IS = r"\\{0,3}[\"']? {0,16}[:=] {0,16}\\{0,3}[\"']?"
_KEY_SIGNS = ("KEY", "TOKEN", "Key", "key")

_SHAPES = {
    rf"(?=[sgxhpncrfAye]){_WORD_START}()({_VENDOR_KEY})": ("sk-", *_PREFIXES, "AIza", "ya29.", "AKIA", "ASIA", "eyJ"),
    rf"((?:Bearer|bearer|: Basic) )({_SK_KEY}|{_OPAQUE})": ("earer ", ": Basic "),
    r"(://[^\s/:@\"]{0,64}:)(?![\[*])([^\s/@\"\\]{1,256})(?=@)": ("@",),
    rf"((?:KEY|TOKEN|[Aa]pi[-_ ]?[Kk]ey){_IS})({_SK_KEY}|(?=[\w-]{{20}}){_OPAQUE})": _KEY_SIGNS,
}
"""Keys that give themselves away in any text, each with the signs that a text must hold to be worth searching."""
_SIGNS = re.compile("|".join(re.escape(sign) for signs in _SHAPES.values() for sign in signs))

_LABELS = ("key", "token", "secret", "passw", "passphrase", "cookie", "authorization", "credential", "sig")
_LABELLED = (
    re.compile(rf"(?:{_NAMES}|(?-i:_KEY|_TOKEN)){_IS}({_SK_KEY}|{_OPAQUE})", re.IGNORECASE | re.ASCII),
    re.compile(r"[?&](?:key|token|sig|[\w-]{0,16}signature)=([\w%+/=.~-]{8,})", re.IGNORECASE | re.ASCII),
)
_COOKIES = re.compile(r"cookie: ([\w.-]{1,64}=[^\r\n\"'\\]+)", re.IGNORECASE)


def shapes_for(text: str) -> list[re.Pattern[str]]:
    """The patterns that may find a key in the text. Each matches what leads up to the key, and then the key."""
    found = set(_SIGNS.findall(text))
    return [re.compile(shape, re.ASCII) for shape, signs in _SHAPES.items() if not found.isdisjoint(signs)]


def labelled_in(text: str) -> Iterator[str]:
    """The values that a text itself calls secret, as `password: ...` does."""
    lower = text.lower()
    if any(label in lower for label in _LABELS):
        yield from (secret for pattern in _LABELLED for secret in pattern.findall(text))
        yield from (secret for cookies in _COOKIES.findall(text) for secret in secrets_in(cookies))


def secrets_in(value: str) -> list[str]:
    """Of a header or a setting: `Bearer X` and `a=X; b=Y` hold their secrets in their last words."""
    pieces = [piece.strip().rpartition(" ")[2] for piece in value.split(";") if not _is_a_cookie_rule(piece)]
    return list(filter(is_distinctive, pieces + [piece.partition("=")[2] for piece in pieces]))


def _is_a_cookie_rule(piece: str) -> bool:
    return piece.strip().lower().startswith(("domain=", "path=", "expires=", "max-age=", "samesite="))


def is_distinctive(secret: str) -> bool:
    """Stand-ins such as "ollama", "EMPTY" and "lm-studio" are also words that a reply may use."""
    return len(secret) >= 12 or (len(secret) >= 7 and not secret.isdecimal() and bool(re.search(r"\d|^sk-", secret)))


def could_be_a_key(value: str) -> bool:
    return any(re.fullmatch(r"[\w.~+/=%-]+", secret, re.ASCII) for secret in secrets_in(value))


def is_opaque(value: str) -> bool:
    return bool(re.fullmatch(_OPAQUE, value.rpartition(" ")[2], re.ASCII))


@lru_cache(maxsize=256)
def spellings(key: str) -> re.Pattern[str]:
    """Also where JSON or a URL escaped it. A key that could be a word matches only as a word of its own."""
    pattern = "".join(
        char if char.isalnum() else rf"(?:\\{{0,3}}{re.escape(char)}|(?i:%|\\{{1,2}}u00)(?i:{ord(char):02x}))"
        for char in key
    )
    return re.compile(f"()({pattern})" if is_distinctive(key) else rf"(?<![\w-])()({pattern})(?![\w-])")
