"""When a continuation is joined to the text before it, and from where."""

import pytest

from workbench.diagnosis.last_words import last_words
from workbench.diagnosis.seams import Joiner

BREAD = "Bread rises because yeast turns the sugar in the dough into"
OTHER_BREAD = "Bread rises because yeast turns starch to gas."
FLOUR = "In the flour, yeast turns the sugars in the flour"
ZEROS = "Send [" + "0, " * 40
CODE = "```python\nimport math\ndef area(radius):\n    "
SEAMS = [
    ("prefill", BREAD, " gas.", "clean", " gas."),
    ("prefill", BREAD, f"{BREAD} gas.", "clean", " gas."),
    ("prefill", "[0, 0, 0, ", "0, 0, 0]", "clean", "0, 0, 0]"),
    ("prefill", "It is written in Java", "Script and runs anywhere.", "clean", "Script and runs anywhere."),
    ("prefill", "Then call `use", "State with a value`.", "clean", "State with a value`."),
    ("prefill", "We flew on to ", "Paris in the spring.", "clean", "Paris in the spring."),
    ("prefill", "That is all.", " Let me know if you need more.", "clean", " Let me know if you need more."),
    ("prefill", "Cover it and wait for the", "Let me know if you need more.", "new_turn", ""),
    ("prefill", "Cover it and wait for the", "Dough needs warmth.", "new_turn", ""),
    ("prefill", "Cover it and wait for the ", "Is there anything else?", "new_turn", ""),
    ("prefill", "First, knead it.", "Let me know if you need more.", "new_turn", ""),
    ("prefill", "盖上布，然后等待", "如果您还有其他问题，请告诉我。", "new_turn", ""),
    ("prefill", BREAD, OTHER_BREAD, "unproven", ""),
    ("prefill", BREAD, "turns the sugar in the dough into gas.", "unproven", ""),
    ("prefill", BREAD, "<think>I was at gas.</think> gas.", "unproven", ""),
    ("ask", BREAD, "the dough into gas.", "repeat", " gas."),
    ("ask", BREAD, "In the dough into gas.", "repeat", " gas."),
    ("ask", BREAD, "the sugar in the dough into gas.", "repeat", " gas."),
    ("ask", BREAD, "Sure! Continuing from where I stopped:\n...the dough into gas.", "repeat", " gas."),
    ("ask", BREAD, "<think>I was at dough into.</think>\n\nthe dough into gas.", "repeat", " gas."),
    ("ask", BREAD, f"{BREAD} gas.", "restart", " gas."),
    ("ask", f"{BREAD} ", "the dough into gas.", "repeat", "gas."),
    ("ask", f"{BREAD}\n\n", "the dough into gas.", "repeat", "gas."),
    ("ask", f"{BREAD}\n", "the dough into\n\ngas.", "repeat", "\ngas."),
    ("ask", "Transfer exactly 12", "Transfer exactly 1200 dollars", "repeat", "00 dollars"),
    ("ask", ZEROS, f"{ZEROS}0, 1]", "restart", "0, 1]"),
    ("ask", CODE, "```python\ndef area(radius):\n    return 3\n```", "repeat", "return 3\n```"),
    ("ask", CODE, "def area(radius):\n  return 3", "repeat", "return 3"),
    ("ask", "海水是咸的原因主要有以下几个因", "原因主要有以下几个因素。", "repeat", "素。"),
    ("ask", "Transfer exactly 12", "1200 dollars", "unproven", ""),
    ("ask", "Transfer exactly 12 ", "Transfer exactly 1200 dollars", "unproven", ""),
    ("ask", "[1, 2, 3, 4, 5, 6, ", "9, 10]", "unproven", ""),
    ("ask", ZEROS, "0, " * 30 + "1]", "unproven", ""),
    ("ask", BREAD, " gas.", "unproven", ""),
    ("ask", BREAD, "The dough into which it goes is warm.", "unproven", ""),
    ("ask", FLOUR, f"{FLOUR} to gas.", "restart", " to gas."),
    ("ask", BREAD, "into gas.", "unproven", ""),
    ("ask", BREAD, "Sure! Continuing from where I stopped:\n gas.", "unproven", ""),
    ("ask", BREAD, "Start by repeating its last words: the dough into gas.", "unproven", ""),
    ("ask", BREAD, f"the dough into\n\n{BREAD} gas.", "unproven", ""),
    ("ask", BREAD, "the dough into\n\nthe dough into gas.", "unproven", ""),
    ("ask", BREAD, OTHER_BREAD, "unproven", ""),
    ("ask", BREAD, "the dough into Let me know if you need more.", "new_turn", ""),
    ("tokens", BREAD, f"{BREAD} gas.", "clean", f"{BREAD} gas."),
]
GUESSES = [
    ("Cover it and wait for the", "Let me know if you need more.", "new_turn", ""),
    ("The capital of France is", "I am pleased to say that it is Paris.", "new_turn", ""),
    ("海水是咸的原因主要有以下几个因", "Why is seawater so salty?", "new_turn", ""),
    (BREAD, "Sure! Continuing from where I stopped:\n gas.", "repeat", " gas."),
    (BREAD, "<think>I was at gas.</think>\n\n gas.", "repeat", " gas."),
    ("<think>Yeast makes", " gas.</think>Gas.", "clean", " gas.</think>Gas."),
    ("```python\nx = [1,", "```python\n 2]\n```", "repeat", " 2]\n```"),
    (BREAD, OTHER_BREAD, "restart", OTHER_BREAD),
    ("1. Mix the flour.\n2. Mix the salt.\n", "3. Mix the yeast.\n", "clean", "3. Mix the yeast.\n"),
]


@pytest.mark.parametrize(("by", "before", "added", "kind", "kept"), SEAMS)
def test_only_new_text_that_is_proven_to_fit_is_kept(by, before, added, kind, kept):
    result = Joiner(before, by).join(added)
    assert (result.seam.kind, added[result.start :], bool(result.findings)) == (kind, kept, kind != "clean")


@pytest.mark.parametrize(("by", "before", "added"), [seam[:3] for seam in SEAMS])
def test_a_decision_made_while_streaming_is_the_final_one(by, before, added):
    joiner = Joiner(before, by)
    early = filter(None, (joiner.join(added[:size], final=False) for size in range(len(added) + 1)))
    assert {result.start for result in early} <= {joiner.join(added).start}


@pytest.mark.parametrize(("before", "added", "kind", "kept"), GUESSES)
def test_a_seam_that_is_trusted_is_guessed(before, added, kind, kept):
    result = Joiner(before, "ask", guesses=True).join(added)
    assert (result.seam.kind, added[result.start :], result.seam.repeated) == (kind, kept, 0)


@pytest.mark.parametrize("text", ["", " \n", "12", "1234", "{", "ha" * 20, "Zeros: " + "0, " * 200])
def test_some_texts_have_no_words_whose_repeat_would_be_proof(text):
    assert last_words(text) == ""


def test_the_last_words_reach_back_until_they_stand_nowhere_else():
    assert last_words('[{"id": 1, "state": "open", "owner": null}, {"id": 2, "state": "open", "owner": ') == (
        '2, "state": "open", "owner":'
    )
