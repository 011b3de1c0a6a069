"""How a continuation is joined to the text before it."""

import pytest

from workbench.diagnosis.seams import join

BREAD = "Bread rises because yeast turns the sugar in the dough into"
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
    ("ask", "Cover it and wait for the", "Let me know if you need more.", "new_turn", ""),
    ("ask", "The capital of France is", "I am pleased to say that it is Paris.", "new_turn", ""),
    ("ask", "It happens when sunlight", "Why is the sky blue?", "new_turn", ""),
    ("ask", "海水是咸的原因主要有以下几个因", "Why is seawater so salty?", "new_turn", ""),
    ("ask", "The pull is so strong that nothing", "So strong that nothing can escape.", "repeat", " can escape."),
    ("ask", BREAD, "the sugar in the dough into gas.", "repeat", " gas."),
    ("ask", BREAD, "Sure! Continuing from where I stopped:\n gas.", "repeat", " gas."),
    ("ask", BREAD, "<think>I was at gas.</think>\n\n gas.", "repeat", " gas."),
    ("ask", BREAD, "<think>I was at gas", "repeat", ""),
    ("ask", "<think>Yeast makes", " gas.</think>Gas.", "clean", " gas.</think>Gas."),
    ("ask", "```python\nx = [1,", "```python\n 2]\n```", "repeat", " 2]\n```"),
    ("ask", BREAD, f"{BREAD} gas.", "restart", " gas."),
    (
        "ask",
        BREAD,
        "Bread rises because yeast turns starch to gas.",
        "restart",
        "Bread rises because yeast turns starch to gas.",
    ),
    ("ask", "1. Mix the flour.\n2. Mix the salt.\n", "3. Mix the yeast.\n", "clean", "3. Mix the yeast.\n"),
    ("tokens", BREAD, f"{BREAD} gas.", "clean", f"{BREAD} gas."),
]


@pytest.mark.parametrize(("by", "before", "added", "kind", "kept"), SEAMS)
def test_only_new_text_is_kept(by, before, added, kind, kept):
    result = join(before, added, by)
    assert (result.seam.kind, added[result.start :], bool(result.findings)) == (kind, kept, kind != "clean")


@pytest.mark.parametrize(("by", "before", "added"), [seam[:3] for seam in SEAMS])
def test_a_decision_made_while_streaming_is_the_final_one(by, before, added):
    early = filter(None, (join(before, added[:size], by, final=False) for size in range(len(added) + 1)))
    assert {result.start for result in early} <= {join(before, added, by).start}
