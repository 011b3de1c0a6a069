import pytest

from workbench.grounding.stated import Statement


@pytest.mark.parametrize(
    ("text", "name", "value", "is_given"),
    [
        ("A Thai place in Leeds", "cuisine", "thai", True),
        ("A place in Thailand", "cuisine", "Thai", False),
        ("A place in Leeds", "area", "Leeds", False),
        ("A place in Leeds", "cuisine", "", False),
        ("找一家川菜馆", "cuisine", "川菜", True),
        ("Goal and assist figures", "metrics", ["Goals", "Assists"], True),
        ("Goal figures", "metrics", ["Goals", "Assists"], False),
        ("Goal figures", "metrics", [], False),
        ("The next three days", "days", 3, True),
        ("We are 2 people", "days", 2, False),
        ("For 4 guests, some days", "days", 4, False),
        ("A fee on 12,000 euros", "fee", 0, False),
        ("A fee of 0", "fee", 0, True),
        ("Some days", "days", 10**400, False),
        ("The price with tax", "include_tax", True, True),
        ("The price with tax", "includeTax", False, False),
        ("The price with fees", "include_tax", True, False),
        ("Show it", "show", True, False),
        ("null", "extra", None, False),
    ],
)
def test_only_what_the_user_said_and_the_call_lacks_is_given(text, name, value, is_given):
    assert Statement(text).gives(name, value, used='"city": "Leeds", "guests": 4') is is_given


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("Ship it, no insurance", "insurance", True),
        ("Insurance isn’t needed.", "insurance", True),
        ("Insurance? No thanks.", "insurance", True),
        ("Without tracking, gift wrap or insurance", "insurance", True),
        ("A non-smoking room", "smoking", True),
        ("Turn notifications off", "notifications", True),
        ("Don't avoid tolls", "avoid_tolls", True),
        ("Anything but DHL", "carrier", "DHL"),
        ("DHL lost the last one. Do not use DHL.", "carrier", "DHL"),
        ("UPS instead of DHL", "carriers", ["UPS", "DHL"]),
        ("Today, not for 5 days", "days", 5),
        ("寄到上海，不要用顺丰", "carrier", "顺丰"),
        ("顺丰？不用了。", "carrier", "顺丰"),
        ("除了川菜都行", "cuisine", "川菜"),
        ("Nach Rom, ohne DHL", "carrier", "DHL"),
        ("Отправь без DHL", "carrier", "DHL"),
    ],
)
def test_what_the_user_turned_down_is_not_given(text, name, value):
    assert not Statement(text).gives(name, value, used="")


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("By DHL, with no insurance", "carrier", "DHL"),
        ("I am not home. Add insurance.", "insurance", True),
        ("Please avoid tolls", "avoid_tolls", True),
        ("A route avoiding tolls", "avoid", ["tolls"]),
        ("Case No 28473 and its history", "include_history", True),
        ("A gluten-free cake", "gluten_free", True),
        ("Near Reno, NV, with a notebook", "area", "Reno, NV"),
        ("A fee of 1,200.5, not more", "fee", 1200.5),
        ("特别想吃川菜，不要太贵", "cuisine", "川菜"),
    ],
)
def test_a_refusal_of_something_else_takes_nothing_away(text, name, value):
    assert Statement(text).gives(name, value, used="")
