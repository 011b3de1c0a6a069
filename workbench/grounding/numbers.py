"""This module reads the numbers that a text states: in digits, in English or Chinese words, and in other units.

It reads generously. A number too many only spares a value its mark, and a number too few marks a right one.
"""

import re
from collections.abc import Iterator

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_ORDINALS = (
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name: number for number, month in enumerate(_MONTH_NAMES.split(), 1) for name in (month, month[:3])}
_SMALL = {
    **{word: value for value, word in enumerate(_ONES.split())},
    **{word: value for value, word in enumerate(_ORDINALS.split())},
    **{word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)},
    "thirtieth": 30,
}
_LARGE = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_CHINESE_DIGITS = {
    character: value
    for value, characters in enumerate(
        ("零〇", "一壹幺", "二两兩贰俩", "三叁仨", "四肆", "五伍", "六陆", "七柒", "八捌", "九玖")
    )
    for character in characters
}
_CHINESE_POWERS = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}
_CHINESE_MYRIADS = {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}


def _by_word(rows: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
    return {word: values for words, values in rows.items() for word in words.split()}


_UNITS = _by_word(
    {
        "k thousand grand 千": (1e3,),
        "m": (1e6, 100, 60, 1e-3),
        "mn mil million 百万": (1e6,),
        "b bn billion": (1e9,),
        "trillion": (1e12,),
        "hundred 百": (100,),
        "dozen": (12,),
        "w 万": (1e4,),
        "千万": (1e7,),
        "亿": (1e8,),
        "折 成": (0.1, 10),
        "s sec second 秒": (1e3, 1 / 60),
        "min minute 分": (60, 6e4, 1 / 60),
        "h hr hour 小时 钟头": (60, 3600, 3.6e6, 1 / 24),
        "d day night 天": (24, 1440, 86400, 1 / 7),
        "week 周 星期 礼拜": (7, 168),
        "month 月": (30, 1 / 12),
        "y yr year 年": (12, 365),
        "decade": (10,),
        "kg km kw kilo kilogram kilometer kilometre l liter litre ton tonne 公里 公斤 升 吨": (1e3,),
        "kwh kj kv khz kpa kcal kilowatt": (1e3,),
        "mw mwh mhz": (1e6, 1e3),
        "g gram mg ml mm ms ma mv milliliter millimeter 克 毫": (1e-3,),
        "meter metre 米": (100, 1e-3),
        "斤": (0.5, 500),
        "ft foot feet": (12,),
        "kb mb gb tb": (1e3, 1024, 1024**2, 1024**3),
    }
)
"""For each word that may follow a number, the factors by which a tool may want it instead."""
_IMPLIED = _by_word(
    {
        "both couple pair twice double square squared binary tomorrow 双 翻倍 明天": (2,),
        "thrice triple cube cubed 后天": (2, 3),
        "few several 几": (3, 4, 5),
        "half halve 半": (0.5, 2, 6, 12, 30, 50, 1800),
        "quarter quarterly 刻 季": (0.25, 3, 4, 15, 25, 45, 90),
        "minute 分钟": (60,),
        "hour hourly 小时": (60, 3600),
        "day daily 每天": (24, 365),
        "week weekly weekend 周 星期": (2, 5, 7, 52),
        "fortnight": (14,),
        "month monthly 月": (12, 30, 31),
        "year yearly annual annually 年": (12, 365),
        "decade": (10,),
        "century full maximum 最大": (100,),
        "noon midday midnight 中午 午夜": (12, 24),
        "hex hexadecimal": (16,),
        "decimal": (10,),
        **{month: (number,) for month, number in MONTHS.items()},
        "sept": (9,),
    }
)
"""These words state a number by themselves, as "a week" does 7."""

_CHINESE_UNIT = "|".join(sorted((unit for unit in _UNITS if not unit.isascii()), key=len, reverse=True))
_UNIT = rf"(?P<half> \ and\ a\ half | 个?半 )? [\ °-]? 个? (?P<unit> {_CHINESE_UNIT} | [a-z]{{1,12}} )?"
_IN_DIGITS = re.compile(
    rf"""
    (?P<number> \d{{1,40}} (?: [.,'_] \d{{1,20}} | \ \d{{3}}\b ){{0,8}} | \.\d{{1,20}} )   # 12, 1,000.5, 1 000 or .5
    (?: (?: e | \ ?[x×*]\ ?10\ ?(?:\^|\*\*)? ) \(? (?P<power> [-−+]?\d{{1,2}} ) )?        # e-9 or x 10^-9
    (?: / (?= (?P<divisor> \d{{1,6}} ) ) )?                                               # 3/4
    (?= {_UNIT} )
    """,
    re.VERBOSE,
)
_WORD = "|".join(sorted([*_SMALL, *_LARGE], key=len, reverse=True))
_IN_ENGLISH = re.compile(
    rf"""
    \b (?P<number> (?:{_WORD}) (?: [\ -] (?:and\ |point\ )? (?:{_WORD}) \b ){{0,20}} ) \b   # two hundred and five
    (?= {_UNIT} )
    """,
    re.VERBOSE,
)
_NUMERAL = "[{}]".format("".join([*_CHINESE_DIGITS, *_CHINESE_POWERS, *_CHINESE_MYRIADS]))
_IN_CHINESE = re.compile(
    rf"""
    (?P<number> {_NUMERAL}{{1,30}} ) (?: [点块] (?= (?P<fraction> {_NUMERAL}{{1,8}} ) ) )?   # 三百二十, or 三点五
    (?= {_UNIT} )
    """,
    re.VERBOSE,
)
_CLOCK = re.compile(r"\b(\d{1,2}) ?(?:hours?|hrs?|h|feet|foot|ft|'|小时) ?(?:and )?(\d{1,2})")
"""It matches a length in two units, such as 1 hour 30 or 5 feet 10."""


def rounded(number: float) -> float:
    """Returns the form in which numbers are compared: without a sign, and without the noise of arithmetic."""
    return float(f"{abs(number):.12g}")


def numbers_in(text: str, words: set[str]) -> set[float]:
    """Returns the numbers of a text in lower case, each `rounded`. `words` are its words in Latin letters."""
    numbers = set(_in_digits(text))
    for written, half, unit in set(_IN_ENGLISH.findall(text)):
        for number in _from_english(written):
            numbers.update(_in_units(number, half, unit))
    if not text.isascii():
        for written, fraction, half, unit in set(_IN_CHINESE.findall(text)):
            for number in _from_chinese(written, fraction):
                numbers.update(_in_units(number, half, unit))
    for larger, smaller in set(_CLOCK.findall(text)):
        for base in (12, 60):
            numbers.update((int(larger) * base + int(smaller), int(larger) + int(smaller) / base))
    for word, implied in _IMPLIED.items():
        if word in words or (not word.isascii() and word in text):
            numbers.update(implied)
    return set(map(rounded, numbers))


def _in_digits(text: str) -> Iterator[float]:
    for written, power, divisor, half, unit in set(_IN_DIGITS.findall(text)):
        for number in _from_digits(written):
            yield from _in_units(number, half, unit)
            if power:
                exponent = int(power.replace("−", "-"))
                yield from (number * 10.0**exponent, exponent)
            if divisor and int(divisor):
                yield number / int(divisor)


def _in_units(number: float, half: str, unit: str) -> Iterator[float]:
    """Yields the number, and what it comes to in the units that are usual beside its own."""
    factors = _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s"), ())
    for amount in (number, number + 0.5) if half else (number,):
        yield amount
        yield from (amount * factor for factor in factors)
    if unit in ("f", "fahrenheit"):
        celsius = (number - 32) / 1.8
        yield from (round(celsius, digits) for digits in range(3))


def _from_digits(written: str) -> Iterator[float]:
    """Yields each reading of digits with separators: 1,000 is a thousand, a 1 and a 0, or the German for 1.0."""
    plain = re.sub(r"['_ ]", "", written)
    english = plain.replace(",", "")
    continental = plain.replace(".", "").replace(",", ".")
    is_grouped = "," in plain or re.search(r"\.\d{3}$", plain)
    readings = [english, *re.split(r"[, ]", written)]
    if is_grouped:
        readings.append(continental)
    if plain.count(".") > 1 or re.fullmatch(r"\d\d?\.\d\d", plain):  # A date or a time, such as 24.12.2025 or 7.30.
        readings += plain.split(".")
    for reading in readings:
        if re.fullmatch(r"\d*\.?\d+", reading):
            yield float(reading)


def _from_english(written: str) -> Iterator[float]:
    """Yields a run of number words as one number, as its single words, and as digits that are read out in turn."""
    whole, _, fraction = written.partition(" point ")
    words = [word for word in re.split("[ -]", whole) if word != "and"]
    total = 0.0
    group = 0.0
    read_out: list[int] = []
    for word in words:
        if word in _SMALL:
            group += _SMALL[word]
            ends_a_ten = bool(read_out) and read_out[-1] in range(20, 100, 10) and 0 < _SMALL[word] < 10
            read_out.append(read_out.pop() + _SMALL[word] if ends_a_ten else _SMALL[word])
        elif _LARGE.get(word, 0) >= 1000:
            total += (group or 1) * _LARGE[word]
            group = 0
        else:
            group = (group or 1) * _LARGE.get(word, 1)
    decimals = "".join(str(_SMALL[word]) for word in fraction.split() if word in _SMALL)
    scale = _LARGE.get(fraction.rpartition(" ")[2], 1)
    yield (total + group + float(f"0.{decimals}")) * scale
    yield from read_out
    if read_out:
        yield float("".join(map(str, read_out)))


def _from_chinese(written: str, fraction: str) -> Iterator[float]:
    """Yields 三百二十 as 320, 二〇二五 as 2025, 两万五 as 25000, and 三点五 as 3.5."""
    if all(character in _CHINESE_DIGITS for character in written):
        digits = [_CHINESE_DIGITS[character] for character in written]
        yield from digits
        whole = int("".join(map(str, digits)))
    else:
        whole = _chinese_sum(written)
    yield whole
    decimals = "".join(str(_CHINESE_DIGITS[character]) for character in fraction if character in _CHINESE_DIGITS)
    yield float(f"{whole}.{decimals}") * _CHINESE_MYRIADS.get(fraction[-1:], 1)


def _chinese_sum(written: str) -> int:
    total = 0
    group = 0
    digit = 0
    for character in written:
        if character in _CHINESE_DIGITS:
            digit = _CHINESE_DIGITS[character]
            continue
        if character in _CHINESE_POWERS:
            group += (digit or 1) * _CHINESE_POWERS[character]
        else:
            total += (group + digit or 1) * _CHINESE_MYRIADS[character]
            group = 0
        digit = 0
    # A last digit straight after a power counts the next lower power.
    last_power = (_CHINESE_POWERS | _CHINESE_MYRIADS).get(written[-2:-1], 10)
    return total + group + digit * last_power // 10
