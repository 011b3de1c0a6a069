import importlib.util
import json
import sys
from itertools import groupby
from threading import Event

import pytest

from tests.support import needs
from tests.support.commands import workbench
from tests.support.models import TINY_MODEL
from tests.support.servers import DONE, Response, chunk
from workbench import InputError, api, load_preset
from workbench.evals.suites.suite import load_suite
from workbench.training.pair_files import Pair, read_pairs
from workbench.training.pairs import correction_problem
from workbench.training.train import Recipe, tokenised, train
from workbench.types.record import ModelInfo

CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-1"}}</tool_call>'
WORDS = ["apple", "river", "stone", "cloud", "tiger", "piano"]


def pair(word):
    prompt = [{"role": "system", "content": "Tag it."}, {"role": "user", "content": word}]
    return Pair(prompt=prompt, chosen=[{"role": "assistant", "content": f"<w>{word}</w>"}])


def test_pairs_hold_real_faults_once_and_no_held_out_case(suite, model, server, tmp_path):
    flags = model(lambda number, right, body: right if number % 2 else f"Sure {body.get('seed', 0) % 2}! {right}")
    flags = *flags, "--samples", 4, "--concurrency", 1
    done = workbench("pairs", "tool-contract", suite, *flags, "-o", tmp_path / "pairs.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "pairs.jsonl").read_text().splitlines()]
    faulty = [case.input for case in load_suite(suite).halves()[0] if case.id[0] == "p" and int(case.id[1:]) % 2 == 0]
    assert faulty and sorted(line["prompt"][-1]["content"] for line in lines) == sorted(faulty * 2)
    for line in lines:
        assert line.keys() == {"prompt", "chosen", "rejected"}
        assert line["prompt"] in [request["messages"] for request in server.requests]
        assert line["rejected"][0]["content"].endswith(f"! {line['chosen'][0]['content']}")
    asked = [request["messages"][-1]["content"] for request in server.requests]
    assert len(list(groupby(asked))) == len(asked) / 4, "a case's samples follow each other, to share its prompt"
    assert "too few" in done.stderr and "always call" in done.stderr

    workbench("pairs", "tool-contract", "--messages", "-o", tmp_path / "chat.jsonl")
    assert sorted(one.prompt[-1]["content"] for one in read_pairs(tmp_path / "chat.jsonl")) == sorted(faulty)


def test_right_replies_can_be_kept_where_the_misses_alone_are_all_declines(suite, server, tmp_path):
    def respond(body):
        code = body["messages"][-1]["content"].split()[-1].strip("?")
        return Response([chunk(CALL.replace("PX-1", code)), chunk(finish="stop"), DONE])

    server.respond(respond, repeat=True)
    flags = "--base-url", server.url, "--model", "m", "--set", "prompt.call.as_list=true", "--samples", 1
    arguments = "pairs", "tool-contract", suite, *flags
    assert "100% of the prompts decline" in workbench(*arguments, "-o", tmp_path / "misses").stderr
    assert "prompts decline" not in workbench(*arguments, "--keep-right", "-o", tmp_path / "all").stderr
    kept = read_pairs(tmp_path / "all")
    assert len(kept) == len(load_suite(suite).halves()[0])
    assert [one for one in kept if one.rejected] == read_pairs(tmp_path / "misses")
    assert all("track_parcel" in one.chosen[0]["content"] for one in kept if not one.rejected)
    assert "name one" in workbench("pairs", "tool-contract", "--keep-right", "-o", tmp_path / "none").stderr


def test_a_call_where_none_fits_is_paired_with_a_decline(suite, server, tmp_path):
    server.reply('<tool_call>[{"name": "track_parcel", "arguments": {}}]</tool_call>', repeat=True)
    flags = "--base-url", server.url, "--model", "m", "--samples", 1
    workbench("pairs", "tool-contract", suite, *flags, "--set", "prompt.call.as_list=true", "-o", tmp_path / "p")
    declines = [one for one in read_pairs(tmp_path / "p") if "你好" in one.prompt[-1]["content"]]
    assert [one.chosen[0]["content"] for one in declines] == ["<tool_call>[]</tool_call>"] * 2


@pytest.mark.parametrize(("finish", "chosen"), [("stop", "Hello to you."), ("length", "None of my tools can do that.")])
def test_where_it_always_calls_the_correction_is_its_own_whole_answer(suite, server, tmp_path, finish, chosen):
    def respond(body):
        offered = "Tools:" in body["messages"][0]["content"]
        text = '<tool_call>{"name": "track_parcel", "arguments": {}}</tool_call>' if offered else "Hello to you."
        return Response([chunk(text), chunk(finish="stop" if offered else finish), DONE])

    server.respond(respond, repeat=True)
    flags = "--base-url", server.url, "--model", "m", "--samples", 1
    workbench("pairs", "tool-contract", suite, *flags, "-o", tmp_path / "p")
    declines = [one for one in read_pairs(tmp_path / "p") if "你好" in one.prompt[-1]["content"]]
    assert [one.chosen[0]["content"] for one in declines] == [chosen] * 2


@pytest.mark.parametrize(
    ("text", "sound"),
    [
        (CALL, True),
        ("No tool fits.", True),
        (" ", False),
        (CALL[:40], False),
        (f"Sure! {CALL}", False),
        (CALL.replace("track_parcel", "track"), False),
        (CALL.replace('"PX-1"', "1"), False),
    ],
)
def test_a_correction_is_checked_against_its_pair_s_tools(text, sound):
    assert (correction_problem(pair("a").made_in(load_preset("tool-contract"), ModelInfo()), text) == "") is sound


def test_a_pairs_file_reads_as_people_save_it_and_names_a_bad_line(tmp_path):
    line, file = pair("a").model_dump_json(exclude_defaults=True), tmp_path / "pairs.jsonl"
    file.write_bytes(f"\ufeff{line.replace('user', ' User')}\r\n\r\n".encode())
    assert read_pairs(file) == [pair("a")]
    file.write_text(f"{line}\n{line.replace('user', 'human')}")
    with pytest.raises(InputError, match="line 2: prompt: the role 'human'"):
        read_pairs(file)


def test_without_its_libraries_train_says_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match=r"peft.*\[train\]"):
        list(train([pair("a")], TINY_MODEL, tmp_path / "a.gguf", Recipe(), Event()))


@pytest.fixture(scope="module")
def trained(tiny_checkpoint, tmp_path_factory):
    if not importlib.util.find_spec("peft"):
        needs.missing("training needs the train extra: pip install '.[train]'")
    adapter = tmp_path_factory.mktemp("adapter") / "tags.gguf"
    *_, result = train([*map(pair, WORDS)], TINY_MODEL, adapter, Recipe(steps=16, learning_rate=1e-3), Event())
    return adapter, result


def test_llama_cpp_with_the_adapter_agrees_with_peft(trained, tiny, tiny_checkpoint):
    import torch
    import transformers

    adapter, result = trained
    unrounded = {"backend.model": TINY_MODEL, "backend.quantisation": "F16"}
    preset = tiny.edited({"prompt.contract": "Tag it.", "input": "lemon", "probabilities": True} | unrounded)
    run = api.run(preset, lora=adapter)
    assert run.text == "<w>lemon</w>" != api.run(preset).text

    (round_,) = run.rounds
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_checkpoint)
    example = tokenised(pair("lemon"), tokenizer)
    assert (tokenizer.decode(example.prompt), len(example.prompt)) == (round_.prompt, round_.usage.prompt_tokens)
    with torch.no_grad():
        tokens = torch.tensor([example.prompt + round_.token_ids])
        logits = result.model.float()(tokens).logits[0, len(example.prompt) - 1 :]
    assert logits.argmax(-1).tolist() == [*round_.token_ids, tokenizer.eos_token_id]
    # The runners-up are far down, where a wrongly ordered row would show.
    theirs = logits.log_softmax(-1).topk(2).values[:-1, 1].tolist()
    assert [token.alternatives[1][1] for token in round_.tokens] == pytest.approx(theirs, abs=0.05)


def test_a_bias_tuned_without_the_adapter_is_off_under_it(trained, tiny):
    bare = api.run(tiny, "lemon", max_tokens=1).model.label
    adapted = f"{bare} + tags"
    for tuned_on, warnings in ((bare, [f"The bias was tuned on {bare}, so it is off on {adapted}."]), (adapted, [])):
        settings = {"remedies.bias": "call_or_decline", "remedies.bias_model": tuned_on}
        assert api.run(tiny, "lemon", lora=trained[0], max_tokens=1, settings=settings).warnings == warnings


def test_an_answer_in_the_tool_calls_field_is_refused_and_not_learnt_as_silence(trained, tmp_path):
    calling = {"role": "assistant", "tool_calls": [{"function": {"name": "tag", "arguments": "{}"}}]}
    pairs = [pair("a"), Pair.of({"messages": [{"role": "user", "content": "b"}, calling]})]
    with pytest.raises(InputError, match="pair 2 has `tool_calls`"):
        list(train(pairs, TINY_MODEL, tmp_path / "a.gguf", Recipe(), Event()))


def test_the_adapter_loads_on_another_quantisation(trained, tiny):
    settings = {"prompt.contract": "Tag it.", "backend.quantisation": "Q4_0"}
    assert api.run(tiny, "lemon", model=TINY_MODEL, lora=trained[0], settings=settings).text.startswith("<w>")


def test_a_missing_or_mismatched_adapter_is_a_clear_error(trained, tiny, tiny_gguf, tmp_path):
    key = b"llama.block_count\x04\x00\x00\x00"
    (tmp_path / "other.gguf").write_bytes(trained[0].read_bytes().replace(key + b"\x1e", key + b"\x1f"))
    for file, message in (
        (tmp_path / "no.gguf", "no file"),
        (tiny_gguf, "no adapter"),
        (tmp_path / "other.gguf", "31 layers"),
    ):
        with pytest.raises(InputError, match=f"backend.lora: .*{message}"):
            api.run(tiny, lora=file)
