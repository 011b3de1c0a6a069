"""A value counts as given in every usual rewording, and a made-up one is found with its origin."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.grounding.sources import Sources
from workbench.grounding.values import invented_values, is_given


def origins(said, name, value, schema=None, examples=()):
    parameters = {"properties": {name: schema or {}}, "required": [name]}
    return [found.origin for found in invented_values({name: value}, parameters, Sources([said]), Sources(examples))]


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("a rate of 5%", 0.05),
        ("a rate of 0.07", 7),
        ("send 1,000.50", 1000.5),
        ("1.000,5 Euro", 1000.5),
        ("about 12 000 steps", 12000),
        ("the list 4,5,6", [4, 5, 6]),
        ("under 2k", 2000),
        ("$2.4 million", 2_400_000),
        ("two hundred and five", 205),
        ("twenty-three people", 23),
        ("a million and twelve", 1_000_012),
        ("three point five", 3.5),
        ("in nineteen eighty-four", 1984),
        ("minus 40 degrees", -40),
        ("half an hour", 30),
        ("two and a half hours", 150),
        ("1 hour 30", 90),
        ("for a week", 7),
        ("3/4 of a cup", 0.75),
        ("3 x 10^-9 coulombs", 3e-9),
        ("1.75m tall", 175),
        ("pay $12.50", 1250),
        ("at 6 pm", 18),
        ("sales last year", 2024),
        ("三百二十个", 320),
        ("两万五", 25000),
        ("一千零五", 1005),
        ("3万块", 30000),
        ("百分之五", 0.05),
        ("二〇二五年", 2025),
        ("三点五公斤", 3.5),
        ("一个半小时", 90),
        ("２５分钟", 25),
        ("Bitte drei Karten für das Konzert", 3),
        ("where is px 4471?", "PX-4471"),
        ("call (555) 010-0199", "+15550100199"),
        ("mail ann at corp dot org", "ann@corp.org"),
        ("on March 9th", "2025-03-09"),
        ("on 09.03.2025", "2025-03-09T00:00:00Z"),
        ("on Oct 3", "October 3, 2025"),
        ("on 21 May", "20250521"),
        ("wait 90 minutes", "PT1H30M"),
        ("at 72°F", 22),
        ("install v1.2.3", "1.2.3"),
        ("open GitHub", "https://api.github.com/v3"),
        ("plan it", [{"id": 1}, {"id": "2", "step": "Running the tests"}]),
        ("三月九号", "2025-03-09"),
        ("for tomorrow", "2025-03-09"),
        ("all of 2024", "2024-12-31"),
        ("at 7pm", "19:00"),
        ("weather in paris", "Paris, France"),
        ("weather in Sao Paulo", "São Paulo"),
        ("flights to NYC", "New York"),
        ("Italian cities", "Italy"),
        ("北京的天气", "Beijing"),
        ("weather in Beijing", "北京"),
        ("北京的天气", "北京市"),
        ("Wie ist das Wetter in München?", "Munich"),
        ("Погода в Москве", "Москва"),
        ('{"city": "\\u4e0a\\u6d77"} 好', "上海"),
        ("in Japanese yen", "JPY"),
        ("no meat, please", "vegetarian"),
        ("anything", True),
        ("anything", None),
        ("square it", "def square(x): return x**2"),
    ],
)
def test_a_reworded_value_is_given(said, value):
    assert origins(said, "value", value) == []


@pytest.mark.parametrize(
    ("name", "value", "schema"),
    [
        ("size", "Large", {"enum": ["Small", "Large"]}),
        ("size", "Large", {"anyOf": [{"enum": ["Small", "Large"]}, {"type": "null"}]}),
        ("sizes", ["Large"], {"items": {"enum": ["Large"]}}),
        ("days", 14, {"default": 14}),
        ("days", 14, {"description": "How many, e.g. 3. The default is 14."}),
        ("seat", "Window", {"description": "Either Window or Aisle."}),
        ("body", "Buy 2 litres of milk", {}),
        ("searchQuery", "Best Pizza 2025", {}),
        ("file_path", "src/main_v2.py", {}),
        ("new_string", "", {}),
        ("limit", 50, {}),
        ("latitude", 48.85, {}),
        ("unit", "Celsius", {}),
    ],
)
def test_what_the_tool_offers_or_leaves_to_the_model_is_given(name, value, schema):
    assert origins("Do it.", name, value, schema) == []


@pytest.mark.parametrize(
    ("said", "name", "value", "origin"),
    [
        ("Where is my parcel?", "code", "123456", "nowhere"),
        ("我的包裹到哪了？", "code", "123456", "nowhere"),
        ("Where is parcel PX-4471?", "code", "PX-4417", "nowhere"),
        ("Cancel order 12345.", "order_id", 1234, "nowhere"),
        ("Cancel order 12345.", "order_id", "ORD-999", "nowhere"),
        ("Book a table.", "guests", 4, "nowhere"),
        ("Book a table for 2.", "date", "2023-10-15", "nowhere"),
        ("What's the weather like today?", "city", "New York", "nowhere"),
        ("What's the weather like?", "city", "london", "nowhere"),
        ("天气怎么样？", "city", "北京", "nowhere"),
        ("Mail it to Ann.", "to", "ann@gmail.com", "nowhere"),
        ("给小王发邮件", "to", "xiaowang@example.com", "placeholder"),
        ("Sign me up.", "email", "", "empty"),
        ("Sign me up.", "email", " ", "empty"),
        ("Sign me up.", "email", "user@example.com", "placeholder"),
        ("Sign me up.", "name", "John Doe", "placeholder"),
        ("Sign me up.", "name", "<your name>", "placeholder"),
        ("Where is my parcel?", "code", "N/A", "placeholder"),
        ("Where is my parcel?", "code", "tracking_code", "placeholder"),
        ("What's the weather like?", "city", "San Francisco, CA", "description"),
        ("Where is my parcel?", "code", "QT-9", "example"),
        ("Save a note.", "body", "Water the ferns", "example"),
    ],
)
def test_a_made_up_value_is_found_with_its_origin(said, name, value, origin):
    schema = {"description": "The place, e.g. San Francisco, CA"}
    assert origins(said, name, value, schema, ["Track QT-9.", "Note: Water the ferns"]) == [origin]


def test_a_nested_value_is_named_by_its_path_through_references():
    guest = {"properties": {"age": {}, "meal": {"enum": ["Fish"]}, "partner": {"$ref": "#/$defs/guest"}}}
    parameters = {"properties": {"guests": {"items": {"$ref": "#/$defs/guest"}}}, "$defs": {"guest": guest}}
    arguments = {"guests": [{"age": 31, "meal": "Fish"}, {"partner": {"age": 44}}]}
    (found,) = invented_values(arguments, parameters, Sources(["I am 31."]))
    assert found.path == ("guests", 1, "partner", "age")


PIECES = st.sampled_from([*"0159.,/-e:@ %年点十万半²٣", "hundred", " point ", "one ", "x10^", "\\ud800", "2025-"])
TEXTS = st.lists(PIECES).map("".join) | st.text()
VALUES = st.recursive(
    TEXTS | st.integers() | st.floats() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@given(TEXTS, VALUES, st.dictionaries(st.sampled_from(["items", "anyOf", "$ref", "default", "properties"]), VALUES))
def test_any_value_beside_any_text_and_schema_gets_an_answer(said, value, schema):
    assert is_given("code", value, {"properties": {"code": schema}}, Sources([said])) in (True, False)


@given(TEXTS.filter(str.strip), TEXTS)
def test_a_value_that_was_said_is_given(value, around):
    assert is_given("code", value, {}, Sources([around, f"Use {value} now."]))
