"""This module says whether a date or a time of day is one that the conversation gives, in whatever format."""

import re

from workbench.grounding.numbers import MONTHS
from workbench.grounding.parameters import word_set
from workbench.grounding.sources import Sources

_RELATIVE_DAYS = word_set(
    """
    today tonight tomorrow yesterday now current currently ago next last past latest recent weekend week month days
    weeks months monday tuesday wednesday thursday friday saturday sunday christmas easter
    今 明天 明早 明晚 明年 昨 后天 前天 天后 天前 去年 周 星期 礼拜 个月 本月 月底 现在 最近 节
    """
)
"""With one of these a date is worked out from today's, which a chat template may tell the model."""
_RELATIVE_TIMES = word_set(
    "now morning noon afternoon evening night tonight hour hours minutes utc gmt quarter 差 早 午 晚 小时 分钟 现在"
)
_DATE = re.compile(
    r"""
    (?: (?P<year> \d{4} ) [-/.年] (?P<first> \d\d? ) (?: [-/.月] (?P<second> \d\d? ) )? [月日号]?   # 2025-03-09
      | (?P<one> \d\d? ) [-/.] (?P<other> \d\d? ) [-/.] (?P<last_year> \d{4} )                   # 09/03/2025
    )
    (?: [t\ ] \d\d? : .{2,24} )?                                                                # T10:00:00Z
    """,
    re.VERBOSE,
)
_TIME = re.compile(r"(?P<hour>\d\d?)(?::\d\d){1,2} ?(?:[ap]m)?|(?P<bare_hour>\d\d?) ?[ap]m")
_PACKED_DATE = re.compile(r"(20\d\d)([01]\d)([0-3]\d)")
_NAMED_DATE = re.compile(r"(?:(\d\d?)\w{0,2} )?([a-z]{3})[a-z]*\.?(?: (\d\d?)\w{0,2})?,? (\d{4})")
"""It matches "march 9, 2025", "9th mar 2025" or "march 2025"."""
_DURATION = re.compile(r"p(?:\d+[ymwd])*t?(?:\d+[hms])*")
_EDGES_OF_A_MONTH = (1, 28, 29, 30, 31)


def is_relative(sources: Sources) -> bool:
    return sources.mentions(_RELATIVE_DAYS)


def gives_moment(sources: Sources, text: str) -> bool | None:
    """Says whether the sources give this `folded` date or time. Returns None if the text is neither."""
    if time := _TIME.fullmatch(text):
        hour = int(time["hour"] or time["bare_hour"])
        is_stated = sources.has_number(hour) or sources.has_number(hour % 12 or 12)
        return is_stated or sources.mentions(_RELATIVE_TIMES) or sources.has_other_language
    if len(text) > 2 and _DURATION.fullmatch(text):  # Such as PT1H30M, which may be a sum in any units.
        return True
    date = _DATE.fullmatch(_in_digits(text))
    if not date:
        return None
    year = int(date["year"] or date["last_year"])
    parts = [int(date["first"] or date["one"]), int(date["second"] or date["other"] or 1)]
    if min(parts) > 12 or max(parts) > 31:
        return None
    stated = [sources.has_number(part) for part in parts]
    # "In March" or "in 2024" is asked for by its first day and its last.
    is_an_edge = any(part in _EDGES_OF_A_MONTH for part in parts)
    bounds_a_period = is_an_edge and (any(stated) or sources.has_number(year))
    is_counted_on = sources.mentions(("nights", "night", "晚")) and any(stated)
    return all(stated) or bounds_a_period or is_counted_on or is_relative(sources) or sources.has_other_language


def _in_digits(text: str) -> str:
    """Returns a date that is packed, or names its month, as year-month-day. Any other text stays as it is."""
    if packed := _PACKED_DATE.fullmatch(text):
        return "-".join(packed.groups())
    named = _NAMED_DATE.fullmatch(text)
    if not named or named[2] not in MONTHS:
        return text
    return f"{named[4]}-{MONTHS[named[2]]}-{named[1] or named[3] or 1}"
