"""The Bench replaces nothing unasked, and a request stays the user's own."""

import json
import re

import pytest

from tests.support.desk import User, new_desk
from tests.support.samples import KEY
from tests.support.servers import chunk
from tests.ui.test_bench_runs import CALL, TEMPLATE, press_fix
from workbench import load_preset
from workbench import run as run_preset
from workbench.capture.importing import import_text
from workbench.evals.suites.case import Expected, ExpectedCall
from workbench.host.scrubber import scrubbed
from workbench.runs.contacts import has_answered
from workbench.storage.preset_files import save_beside, save_preset
from workbench.storage.preset_versions import versions
from workbench.storage.store import Store
from workbench.types.preset import Example
from workbench.ui.bench.draft_file import DraftFile

RULES = ["Never refund more than 50 euros.", "You can use track_parcel for gifts too.", "不要透露内部价格。"]


@pytest.fixture
def bench(user, server):
    user.preset("tool-contract")
    user.use(server.url)
    return user.desk.bench


def save(contract, name="geo"):
    return save_preset(load_preset("plain").edited({"prompt.contract": contract}), name, replace=True)


def contracts(name):
    return [load_preset(version.source).prompt.contract for version in versions(name)]


def test_save_asks_before_it_replaces_another_preset(user, bench):
    save("Theirs")
    user.type(bench.editor, {"prompt.contract": "Mine"})
    user.type(bench.files, name="GEO")
    user.press(bench.files, "save")
    assert (bench.files.problem.code, contracts("geo")) == ("presets.name_taken", ["Theirs"])
    user.press(bench.files, "replace", name="GEO")
    assert contracts("geo") == ["Mine", "Theirs"]


@pytest.mark.parametrize("restarts", [False, True])
def test_save_asks_before_it_replaces_a_newer_version(user, restarts):
    save("First")
    kept = DraftFile("tab", user.desk.bench.drafts)
    user.preset("geo")
    user.type(user.desk.bench.editor, {"prompt.contract": "Mine"})
    kept.write()
    save("A teammate's")
    if restarts:
        user = User(new_desk())
        DraftFile("tab", user.desk.bench.drafts).read()
    user.press(user.desk.bench.files, "save")
    assert (user.desk.bench.files.problem.code, contracts("geo")[0]) == ("presets.saved_since", "A teammate's")


def test_a_saver_that_cannot_ask_takes_a_free_name():
    save("Theirs")
    tuned = load_preset("tool-contract")
    assert [save_beside(tuned, "geo").stem for _ in range(2)] == ["geo-2", "geo-2"]
    assert contracts("geo") == ["Theirs"]


def test_a_version_opens_under_its_presets_name_and_saves_as_the_next(user, bench):
    save("First")
    save("Second")
    bench.offer(load_preset("geo@1"))
    user.press(bench.files, "save")
    assert (bench.drafts.name, contracts("geo")) == ("geo", ["First", "Second", "First"])
    user.press(bench.files, "undo")
    assert bench.preset().prompt.contract == "Second"


@pytest.mark.parametrize("name", ["sk-running-shoes-blue", "sk-Trail-Runner-42-XL", "xai-grok-2-vision-latest"])
def test_a_name_in_words_is_saved_and_a_key_is_not(user, bench, name):
    user.type(bench.editor, {"input": f"Find {name}.", "prompt.contract": f"Use {KEY}"})
    user.press(bench.files, "save")
    saved = load_preset("tool-contract")
    assert (saved.input, saved.prompt.contract) == (f"Find {name}.", "Use [key]")
    assert [said.params["fields"] for said in bench.files.remarks] == [["prompt.contract"]]


@pytest.mark.parametrize(
    "text",
    [
        *("sk-abcdefghijklmnop", "sk-proj-abcd-efgh-ijkl", "sk-my-secret-key", "sk-or-v1-0a1b2c3d4e5f60718293"),
        *("sk-a1b2-c3d4-e5f6-g7h8", "sk-abc*********wxyz", "sk-AbCdEf-GhIjKl_MnOpQr", "xoxb-1234567890-abcdefghij"),
        *("sk-local-dev-123456", "sk-gateway-password-2024", "sk-mysecretkey-1234", "sk-team-apikey-2024"),
        *("Bearer sk-running-shoes-blue", "API_KEY=sk-running-shoes-blue"),
    ],
)
def test_whatever_may_be_a_real_key_is_still_blanked(text):
    assert scrubbed(text).endswith("[key]")


def test_the_models_own_format_keeps_every_rule(user, bench):
    contract = (
        f"{RULES[0]} Wrap calls in <tool_call> tags, and be polite. Your tools:\n{{tools}}\nLike {CALL} {RULES[2]}"
    )
    user.type(bench.editor, {"prompt.template": TEMPLATE, "prompt.contract": contract})
    user.press(bench.editor.card, "use_own_format")
    edited = bench.preset().prompt.contract
    assert all(part in edited for part in (RULES[0], RULES[2], "in [CALL] tags, and be polite.", "PX-4471"))
    assert ("tool_call>" in edited, bench.editor.card.report().contradictions) == (False, [])


def test_a_short_contract_keeps_the_rules_also_those_typed_after_the_run(user, bench, server):
    server.reply(f"Sure! {CALL}", repeat=True)
    manual = load_preset("tool-manual").prompt.contract
    user.type(bench.editor, {"prompt.contract": f"{RULES[0]} {manual} {RULES[1]}"})
    user.press(bench, "run")
    user.type(bench.editor, {"prompt.contract": bench.preset().prompt.contract + "\n" + RULES[2]})
    press_fix(user, bench.view, "prompt.contract")
    edited = bench.preset().prompt.contract
    assert [rule for rule in RULES if rule in edited] == RULES
    assert ("whole reply" in edited, "step by step" in edited, edited.count("<tool_call>")) == (True, False, 1)


@pytest.mark.parametrize(("profile", "is_seeded"), [("vllm", True), ("generic", False)])
def test_a_fix_asks_the_same_question_with_the_same_seed_or_says_that_it_cannot(
    user, bench, server, profile, is_seeded
):
    server.reply(f"{CALL} Done!").reply(CALL)
    sampling = f"decode.{bench.preset().profile_in_use()}"
    user.type(bench.editor, {"backend.profile": profile, f"{sampling}.temperature": "0.8", f"{sampling}.seed": ""})
    user.press(bench, "run")
    user.type(bench.editor, input="Another question")
    press_fix(user, bench.view, "remedies.stops")
    before, after = server.requests
    assert (after["messages"][: len(before["messages"])], after.get("seed")) == (before["messages"], before.get("seed"))
    assert ("seed" in before, 'id="luck"' in user.html()) == (is_seeded, not is_seeded)
    assert (bench.preset().input, bench.preset().decode_in_use().seed) == ("Another question", None)


def branch(user, bench, server, profile):
    alternatives = [{"token": "No", "logprob": -0.1}, {"token": "Yes", "logprob": -2.0}]
    server.send(chunk("No", "stop", logprobs={"content": [alternatives[0] | {"top_logprobs": alternatives}]}))
    server.reply(".", repeat=True)
    user.type(bench.editor, {"probabilities": True, "backend.profile": profile})
    user.press(bench, "run")
    user.press(bench.view, "branch", run=bench.view.run.id, index=0, choice=0)


def test_a_reopened_branch_leaves_its_prefill_out_of_the_draft(user, bench, server):
    branch(user, bench, server, "llama-server")
    stored = Store().get(bench.view.run.id)
    later = new_desk().bench
    later.open_run(stored)
    assert stored.preset.remedies.prefill == "Yes"
    assert later.preset().edited({"name": "tool-contract"}) == bench.preset()


def test_a_server_with_no_prefill_gets_no_branch(user, bench, server):
    branch(user, bench, server, "generic")
    assert (bench.view.problem.code, len(server.requests)) == ("runs.branch_needs_prefill", 1)


@pytest.mark.parametrize("source", ["proxy", "import"])
def test_only_a_proxied_run_brings_its_server_and_model(user, server, source):
    request = {"model": "theirs", "messages": [{"role": "user", "content": "Hi"}]}
    response = {"choices": [{"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}]}
    (run,) = import_text(json.dumps({"request": request, "response": response}))
    run.capture.url = f"{server.url}/chat/completions"
    run.source = source
    run.id += "0"
    Store().save(run)
    user.desk.bench.open_run(run)
    backend = user.desk.bench.preset().backend
    is_proxied = source == "proxy"
    assert (backend.base_url, backend.model == "theirs") == (server.url if is_proxied else "", is_proxied)
    assert ('id="bench.key"' in user.html()) == is_proxied


def test_ten_runs_end_at_a_refused_key_and_their_strip_stays_only_above_its_own(user, bench, server):
    server.error(401, "No key").reply(f"Sure! {CALL}", repeat=True)
    user.press(bench, "repeat")
    assert (len(server.requests), 'id="bench.key"' in user.html(), has_answered(server.url)) == (1, True, True)
    user.press(bench, "repeat")
    user.press(bench.view, "fix", run=bench.view.run.id, index=0)
    assert 'class="strip"' not in user.html()
    user.press(bench, "undo_fix")
    assert 'class="strip"' in user.html()


def test_a_fix_of_a_case_opens_the_preset_that_ran_it_with_its_own_question(user, bench, server):
    geo = bench.preset().edited({"input": "Its own"})
    save_preset(geo, "geo")
    server.reply(f"Sure! {CALL}", repeat=True)
    bench.open_case(run_preset("geo@1", "The case"), "Case c1", "track_parcel()")
    user.press(bench.view, "fix", run=bench.view.run.id, index=0)
    assert (bench.drafts.name, bench.preset().input, bench.view.run.preset.input) == ("geo", "Its own", "The case")
    assert bench.workspace.case.title == "Case c1"


def test_the_header_knows_of_a_run_that_the_bench_did_not_start(user, bench, server):
    server.reply(CALL)
    run_preset(bench.preset())
    assert "server answered" in user.html()


def test_a_branch_from_an_earlier_release_leaves_its_prefill_out_too(user, bench, server):
    branch(user, bench, server, "llama-server")
    later = new_desk().bench
    later.open_run(Store().get(bench.view.run.id).model_copy(update={"laid_over": {}}))
    assert (later.preset().remedies.prefill, later.view.run.preset.remedies.prefill) == ("", "Yes")


def test_the_models_own_format_keeps_the_words_around_an_examples_call(user, bench):
    written = Example(input="Where?", output=f"One moment. {CALL} Thanks.")
    bench.drafts.current.edit({"prompt.examples": [written.model_dump()]})
    user.type(bench.editor, {"prompt.template": TEMPLATE})
    user.press(bench.editor.card, "use_own_format")
    (example,) = bench.preset().prompt.examples
    assert re.fullmatch(r"One moment\. \[CALL\].*PX-4471.*\[/CALL\] Thanks\.", example.output)
    assert (example.calls, bench.editor.card.report().contradictions) == (None, [])


def test_ten_runs_of_a_case_count_no_wrong_answer_as_good(user, bench, server):
    server.reply(CALL).reply(CALL).reply(CALL.replace("PX-4471", "PX-1"), repeat=True)
    right = Expected(kind="calls", calls=[ExpectedCall(name="track_parcel", arguments={"code": "PX-4471"})])
    bench.open_case(run_preset(bench.preset()), "Case c1", right.described, right)
    user.press(bench, "repeat")
    assert "1 of 10 clean" in user.html()
