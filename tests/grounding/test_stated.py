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
