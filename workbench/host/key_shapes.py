"""This module knows what keys look like, and the names under which they travel. The scrubber blanks what it finds.

Every pattern here is in verbose form, so a space that counts is written `[ ]`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_SECRET_NAMES = r"""
      api [-_ ]? key
    | (?: secret | access | private | subscription | auth | master ) [-_]? key
    | (?: access | refresh | auth | authorization | bearer | api | session | security | csrf | xsrf | id | hf | user )
      [-_]? token
    | authorization | cookies? | passw(?:or)?d | passphrase | secret | credentials?
"""
_MAYBE_SECRET_NAMES = r"""
      ^ (?: key | token )
    | ^ x- .* (?: key | token )          # x-functions-key
    | (?<!cache) [-_] (?: key | token )  # license_key, but not prompt_cache_key
    | (?: \b | _ ) (?: auth | jwt )      # x-auth
"""
_SIGNATURE_NAMES = r"""
      ^ (?: sig | code )                                        # as in Azure's addresses
    | (?: \b | _ ) (?: signature | session (?: [-_]? id )? )    # X-Amz-Signature, session_id
"""

SECRET_NAME = re.compile(rf"(?:{_SECRET_NAMES})$", re.IGNORECASE | re.VERBOSE)
"""Whatever a field of this name holds is secret."""
MAYBE_SECRET_NAME = re.compile(rf"(?:{_MAYBE_SECRET_NAMES})$", re.IGNORECASE | re.VERBOSE)
"""A setting of this name is secret if its value could be a key, which that of `eos_token` cannot."""
SECRET_HEADER = re.compile(
    rf"(?:{_SECRET_NAMES}|{_MAYBE_SECRET_NAMES}|{_SIGNATURE_NAMES})$", re.IGNORECASE | re.VERBOSE
)
"""A header of this name is secret, and so is such a field of a URL's query."""

_WORD_START = r"""(?:
      (?<! [A-Za-z0-9] )
    | (?<= \\ [nrt] )       # after a line end or a tab that JSON escaped
    | (?<= % [0-9A-F]{2} )  # after a character that a URL escaped
)"""
_PREFIXES = (
    *("gsk_", "hf_", "xai-", "pplx-", "nvapi-", "csk-", "r8_", "fw_", "github_pat_", "glpat-", "sk_live_", "rk_live_"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xoxa-", "xoxb-", "xoxp-"),
)
_ANY_PREFIX = "|".join(_PREFIXES)
_SK_KEY = r"sk-[\w*-]{12,}"
_PREFIXED_KEY = rf"""
      {_SK_KEY}
    | (?: {_ANY_PREFIX} )
      (?= [a-z_-]{{0,64}} [A-Z0-9] )  # a capital or a digit, which hf_hub_download_file lacks
      [\w-]{{16,}}
"""
_PLAIN_WORD = r"""
    (?! (?i:
        # Such a word is a part of a key, as in sk-proj- or sk-my-test-key.
        (?: (?: my | api | admin | master | test )? key
          | master | proj | ant | live | test | admin | dev | local | prod | proxy | litellm | vllm
        ) (?! [a-z] )
        # So is one that says so anywhere, as in sk-supersecret.
      | [a-z]{0,13} (?: secret | token | passw | apikey | changeme )
    ))
    (?: [A-Za-z] [a-z]{0,13} | [A-Z]{2,14} )  # shoes, Shoes or SHOES
"""
_SIZE_OR_NUMBER = r"""
      \d{1,6}                # 42
    | [A-Za-z] \d{1,2}       # v2
    | \d{1,3} [A-Za-z]{1,2}  # 70B
"""
_NAME_IN_WORDS = rf"""
    # A name such as sk-running-shoes-42 or xai-grok-2-vision has no random part and does not call itself a key.
    [a-z\d]{{2,6}} [-_] {_PLAIN_WORD}
    (?: [-_] (?: {_PLAIN_WORD} | {_SIZE_OR_NUMBER} ) ){{1,10}}
    (?! [\w*-] )
"""
_VENDOR_KEY = rf"""
      (?! {_NAME_IN_WORDS} ) (?: {_PREFIXED_KEY} )
    | AIza [\w-]{{20,}}                                            # a key of Google's
    | ya29 \. [\w.-]{{20,}}                                        # a token of Google's
    | A[KS]IA [A-Z0-9]{{16}}                                       # a key of Amazon's
    | (?<![_-]) eyJ [\w-]{{8,2000}} \. [\w-]{{8,}} \. [\w-]*       # a JSON Web Token
"""
# An opaque value is a run of 8 or more characters with a digit in it, such as a1B2c3D4, which reads as no word.
_OPAQUE = r"""
    (?= [\w.~+/=-]{0,256} \d )               # without a digit, it is a word, a variable or a placeholder
    [\w~+/=-] [\w.~+/=-]{6,2000} [\w~+/=-]   # a dot at either end is not a part of it
    (?! [\w(] )                              # before a bracket, it is a function
"""
# This is what stands between a name and its value, such as the = in KEY=abc or the quotes and colon in JSON.
_GETS_THE_VALUE = r"""
    \\{0,3} ["']?             # the quote after a name, which JSON may have escaped more than once
    [ ]{0,16} [:=] [ ]{0,16}
    \\{0,3} ["']?             # the quote before the value
"""


class _Shape(NamedTuple):
    """A kind of key that gives itself away in any text."""

    pattern: str
    """Its first group is what leads up to the key, and its second is the key."""
    signs: tuple[str, ...]
    """A text that holds none of these is not worth searching."""


_SHAPES = (
    _Shape(
        rf"""
        (?= [sgxhpncrfAye] )  # the first letters of the vendors' keys, which makes the search quick
        {_WORD_START} () ( {_VENDOR_KEY} )
        """,
        signs=("sk-", *_PREFIXES, "AIza", "ya29.", "AKIA", "ASIA", "eyJ"),
    ),
    _Shape(
        rf"""
        ( (?: Bearer | bearer | :[ ]Basic ) [ ] )  # Authorization: Bearer KEY
        ( {_SK_KEY} | {_OPAQUE} )
        """,
        signs=("earer ", ": Basic "),
    ),
    _Shape(
        r"""
        ( :// [^\s/:@"]{0,64} : )     # https://user:KEY@host
        (?! [\[*] )                   # unless it is blanked already
        ( [^\s/@"\\]{1,256} ) (?= @ )
        """,
        signs=("@",),
    ),
    _Shape(
        rf"""
        ( (?: KEY | TOKEN | [Aa]pi [-_ ]? [Kk]ey ) {_GETS_THE_VALUE} )  # MY_TOKEN=KEY, or "api_key": "KEY"
        ( {_SK_KEY} | (?= [\w-]{{20}} ) {_OPAQUE} )
        """,
        signs=("KEY", "TOKEN", "Key", "key"),
    ),
)
_SIGNS = re.compile("|".join(re.escape(sign) for shape in _SHAPES for sign in shape.signs))

_LABELS = ("key", "token", "secret", "passw", "passphrase", "cookie", "authorization", "credential", "sig")
"""A text that holds none of these is not worth searching for the next three patterns."""
_LABELLED_VALUE = re.compile(
    rf"""
    (?: {_SECRET_NAMES} | (?-i: _KEY | _TOKEN ) ) {_GETS_THE_VALUE}  # password: KEY
    ( {_SK_KEY} | {_OPAQUE} )
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_LABELLED_IN_QUERY = re.compile(
    r"""
    [?&] (?: key | token | sig | [\w-]{0,16} signature ) =  # ?key=KEY
    ( [\w%+/=.~-]{8,} )
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_COOKIES = re.compile(
    r"""
    cookie: [ ]
    ( [\w.-]{1,64} = [^\r\n"'\\]+ )  # a=KEY; b=KEY
    """,
    re.IGNORECASE | re.VERBOSE,
)
_COOKIE_RULES = ("domain=", "path=", "expires=", "max-age=", "samesite=")
"""These parts of a Set-Cookie header are attributes of the cookie, and hold no secret."""


def shapes_for(text: str) -> list[re.Pattern[str]]:
    """Returns the patterns that may find a key in the text. Each matches what leads up to the key, and then the key."""
    signs = set(_SIGNS.findall(text))
    return [re.compile(shape.pattern, re.ASCII | re.VERBOSE) for shape in _SHAPES if not signs.isdisjoint(shape.signs)]


def labelled_in(text: str) -> Iterator[str]:
    """Yields the values that a text itself calls secret, as `password: ...` does."""
    lower = text.lower()
    if not any(label in lower for label in _LABELS):
        return
    yield from _LABELLED_VALUE.findall(text)
    yield from _LABELLED_IN_QUERY.findall(text)
    for cookies in _COOKIES.findall(text):
        yield from secrets_in(cookies)


def secrets_in(value: str) -> list[str]:
    """Returns the secrets in the value of a header or a setting, such as X and Y in `Bearer X` or `a=X; b=Y`."""
    pieces = [piece.strip() for piece in value.split(";")]
    last_words = [_last_word(piece) for piece in pieces if not piece.lower().startswith(_COOKIE_RULES)]
    assigned_values = [word.partition("=")[2] for word in last_words]
    return [secret for secret in last_words + assigned_values if is_distinctive(secret)]


def is_distinctive(secret: str) -> bool:
    """Says whether a secret differs from words that a reply may use, as "ollama", "EMPTY" and "lm-studio" do not."""
    if len(secret) >= 12:
        return True
    if len(secret) < 7 or secret.isdecimal():
        return False
    return secret.startswith("sk-") or any(char.isdecimal() for char in secret)


def could_be_a_key(value: str) -> bool:
    """Says whether the value holds a distinctive secret made only of a key's characters, which `<|im_end|>` is not."""
    return any(re.fullmatch(r"[\w.~+/=%-]+", secret, re.ASCII) for secret in secrets_in(value))


def is_opaque(value: str) -> bool:
    """Says whether a header's value ends in a run of characters that is no word."""
    return bool(re.fullmatch(_OPAQUE, _last_word(value), re.ASCII | re.VERBOSE))


@lru_cache(maxsize=256)
def spellings(key: str) -> re.Pattern[str]:
    """Returns a pattern for a known key, with the two groups of a shape. It also matches where the key is escaped."""
    spelt = "".join(map(_spellings_of_character, key))
    if is_distinctive(key):
        return re.compile(f"()({spelt})", re.VERBOSE)
    # A key that could be a word matches only as a word of its own.
    return re.compile(rf"(?<![\w-]) ()({spelt}) (?![\w-])", re.VERBOSE)


def _spellings_of_character(char: str) -> str:
    if char.isalnum():
        return char
    return rf"""(?:
          \\{{0,3}} {re.escape(char)}                      # a slash as it is, or after JSON's backslashes
        | (?i: % | \\{{1,2}} u00 ) (?i:{ord(char):02x})    # a slash as %2F, or as its number in JSON
    )"""


def _last_word(text: str) -> str:
    return text.rpartition(" ")[2]
