"""Patterns are ECMA-262; what cannot be checked is said, and the rest is still checked."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import REQUEST, pair, response
from workbench import diagnose
from workbench.capture.importing import import_text
from workbench.types.patterns import compiled
from workbench.types.schemas import checked_schema, readable_schema
from workbench.types.violations import unchecked, violations

SLOW_PATTERN, BAIT = "^(a|aa)+$", "a" * 80 + "!"


def faults(value, schema):
    return [fault.params["problem"].code.rpartition(".")[2] for fault in violations(value, schema)]


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        (r"^\p{L}+$", "Zoë李", "a1"),
        (r"^\p{Script=Han}$", "李", "a"),
        (r"^\d+$", "12", "１２"),
        (r"^[\w-]+$", "a-b", "é"),
        (r"^[^\W\d]$", "a", "1"),
        (r"^[\s\S]$", "\n", ""),
        (r"^a$", "a", "a\n"),
        (r"^.$", "😀", "\r"),
        (r"^[^]$", "\n", ""),
        (r"^a[]?$", "a", "a]"),
        (r"^[$.[]+$", "$.[", "a"),
        (r"^[a&&b]$", "&", "c"),
        (r"^[+--]$", ",", "a"),
        (r"^[\w.+-]+@", "a+b@", "!@"),
        (r"^[\w-.]+$", "a-.", "/"),
        (r"^(?<x>a|b)\k<x>$", "aa", "ab"),
        (r"^\u{1F600}\uD83D\uDE00[\u4e00-\u9fa5]$", "😀😀李", "😀😀a"),
        (r"^\cJ$", "\n", "J"),
        (r"\bé", "aé", " é"),
    ],
)
def test_a_pattern_means_what_it_does_in_javascript(pattern, fits, does_not):
    schema = checked_schema({"pattern": pattern})
    assert (faults(fits, schema), faults(does_not, schema), unchecked(schema)) == ([], ["pattern"], ())


@given(st.text(alphabet=r"\[]^-$.(){}|*+?<>ukcdDpw019aF&", max_size=14))
def test_any_pattern_is_either_checked_or_said_not_to_be(pattern):
    schema = {"pattern": pattern, "maxLength": 0}
    assert bool(unchecked(schema)) == (compiled(pattern) is None)
    assert "maxLength" in faults("a", schema)


def test_an_unreadable_pattern_passes_only_its_own_part():
    schema = {"patternProperties": {"(": {"type": "null"}}, "additionalProperties": False, "required": ["a"]}
    assert faults({"b": 1}, schema) == ["required"]
    assert [said.params for said in unchecked(schema)] == [{"pattern": "("}]


def test_an_unsound_schema_loses_only_its_unsound_parts():
    properties = {"a": {"type": "float", "minimum": 1}, "b": "text", "type": {"type": "string", "required": True}}
    schema = readable_schema({"properties": properties, "required": ["a"], "additionalProperties": False})
    assert faults({"a": 0, "b": 1, "type": 2, "c": 3}, schema) == ["minimum", "type", "additionalProperties"]
    places = {said.params["place"] for said in unchecked(schema)}
    assert places == {"$.properties.a.type", "$.properties.b", "$.properties.type.required"}


_KEYWORDS = st.sampled_from(["type", "properties", "items", "required", "anyOf", "pattern", "enum", "$schema", "a"])
_ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, "string", "(", "http://json-schema.org/draft-04/schema#"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYWORDS, inner, max_size=3),
    max_leaves=8,
)


@given(_ANYTHING)
def test_anything_becomes_a_sound_schema(given_schema):
    schema = readable_schema(given_schema)
    assert checked_schema(schema) is schema
    assert schema == given_schema or unchecked(schema)
    list(violations({"a": ["b"]}, schema))


@pytest.mark.parametrize(
    ("rule", "name", "city", "findings", "warned"),
    [
        ({"pattern": r"^\p{L}+$"}, "weather", "Zürich", [], False),
        ({"pattern": r"^\p{L}+$"}, "weather", "8001", ["schema_violation"], False),
        ({"pattern": r"^\p{L}+$"}, "wipe", "Zürich", ["unknown_tool"], False),
        ({"pattern": "(", "type": "string"}, "weather", "Zürich", [], True),
        ({"required": True, "type": "string"}, "weather", 8001, ["schema_violation"], True),
    ],
)
def test_an_imported_call_is_checked_as_far_as_it_can_be(rule, name, city, findings, warned):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"properties": {"city": rule}}}}]
    reply = response("", "tool_calls", None)
    call = {"id": "c", "function": {"name": name, "arguments": json.dumps({"city": city})}}
    reply["choices"][0]["message"]["tool_calls"] = [call]
    (run,) = import_text(pair(REQUEST | {"tools": tools, "max_tokens": 500}, reply))
    assert ([found.code for found in run.findings], bool(run.warnings)) == (findings, warned)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"pattern": SLOW_PATTERN}}, [BAIT]),
        ({"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW_PATTERN}}, [BAIT]),
        ({"patternProperties": {SLOW_PATTERN: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW_PATTERN: {}}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW_PATTERN: {}}}]}, {BAIT: 1}),
    ],
)
def test_no_pattern_hangs_a_check(schema, value, monkeypatch):
    monkeypatch.setattr("workbench.types.violations._PATTERN_SECONDS", 0.02)
    assert [fault.code for fault in violations(value, schema)] == ["schemas.slow_pattern"]
    assert diagnose(json.dumps(value), finish_reason="stop", schema=schema).outcome == "invalid"


@pytest.mark.parametrize(
    ("value", "paths"),
    [({"x.1": 1, "enum": "a"}, []), ({"x.1": "a"}, ["$['x.1']"]), ({"x9": 9}, ["$.x9"]), ({"y": 1}, ["$"])],
)
def test_timed_patterns_still_decide_which_properties_fit(value, paths):
    patterns = {"^x": {"type": "integer"}, r"\d$": {"maximum": 5}}
    schema = {"properties": {"enum": {"pattern": "a"}}, "patternProperties": patterns, "additionalProperties": False}
    assert [fault.params["subject"] for fault in violations(value, schema)] == paths


def test_a_reference_is_never_fetched(server):
    server.route("/schema", {"type": "object"})
    schema = {"$ref": f"{server.root}/schema"}
    assert [fault.code for fault in violations({}, schema)] == ["schemas.outside_reference"]
    assert diagnose("{}", finish_reason="stop", schema=schema).outcome == "invalid"
    assert not server.seen
