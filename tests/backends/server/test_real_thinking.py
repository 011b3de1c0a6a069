"""A real llama-server takes a closed thought as a prefill. The tiny model thinks because its template opens one."""

import pytest

import workbench
from tests.support.servers import llama_server_with
from tests.support.thinking import OPENS_UNLESS_OFF


@pytest.mark.slow
def test_a_second_round_closes_the_thought(tiny, tiny_gguf, tmp_path):
    template = tmp_path / "template.jinja"
    template.write_text(OPENS_UNLESS_OFF)
    flags = ("--chat-template-file", template)
    with llama_server_with(tiny_gguf, tmp_path, flags=flags) as url:
        preset = tiny.edited({"backend": {"base_url": url, "model": "tiny"}, "decode.chat.max_tokens": 24})
        run = workbench.run(preset, thinking=2)
        off = workbench.run(preset, thinking="off", max_tokens=2)
    assert [round_.kind for round_ in run.rounds] == ["think", "first"]
    reply_so_far = run.rounds[1].prompt.rpartition("assistant")[2]
    assert reply_so_far.split() == ["<think>", *run.reasoning.split(), "</think>"]
    assert run.text.strip()
    assert (off.reasoning, off.rounds[0].thought_closed_at) == ("", 0)
