"""Running from the Bench, with no browser: what a run, a fix, a case or a turn may and may not change."""

import json
from threading import Event

import pytest

from tests.support.desk import User, new_desk
from tests.support.samples import KEY, pair
from tests.support.servers import Response, chunk
from workbench import load_preset
from workbench.capture.importing import import_text
from workbench.evals.suites.suite import find_suite, load_suite
from workbench.views.conversation.outlook import outlook

CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'

TEMPLATE = """{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}<|{{ m.role }}|>{{ m.content or "" }}
{%- for c in m.tool_calls or [] %}[CALL]{{ c.function | tojson }}[/CALL]{% endfor %}<|end|>{% endfor %}
{%- if add_generation_prompt %}<|assistant|>{% endif %}"""


@pytest.fixture
def bench(user, server):
    user.preset("tool-contract")
    user.use(server.url)
    return user.desk.bench


def press_fix(user, view, path):
    index = next(index for index, fix in enumerate(view.shown.fixes) if any(path in edit for edit in fix.edits))
    user.press(view, "fix", run=view.run.id, index=index)


def test_a_fix_edits_the_draft_and_undoing_it_keeps_what_was_typed_before(user, bench, server):
    server.reply(f"Sure! {CALL}").reply(CALL)
    user.press(bench, "run")
    user.type(bench.editor, input="Typed since")
    assert 'id="mismatch"' in user.html()
    before, leaking = bench.preset(), bench.view.run
    user.press(bench.view, "fix", run=leaking.id, index=0)
    assert (bench.view.previous, bench.view.run.parent, bench.view.fields["pane"]) == (leaking, leaking.id, "previous")
    assert bench.preset().edited({"input": leaking.preset.input}) == bench.view.run.preset
    assert (bench.preset().input, bench.preset() != before) == ("Typed since", True)
    user.press(bench, "undo_fix")
    assert (bench.preset(), bench.view.run) == (before, leaking)


def test_a_branch_is_for_that_run_alone(user, bench, server):
    alternatives = [{"token": "No", "logprob": -0.1}, {"token": "Yes", "logprob": -2.0}]
    server.send(chunk("No", "stop", logprobs={"content": [alternatives[0] | {"top_logprobs": alternatives}]}))
    server.reply(".", repeat=True)
    user.type(bench.editor, {"probabilities": True, "backend.profile": "llama-server"})
    before = bench.preset()
    user.press(bench, "run")
    user.press(bench.view, "branch", run=bench.view.run.id, index=0, choice=0)
    assert (bench.view.run.text, bench.preset()) == ("Yes.", before)
    user.press(bench, "run")
    assert bench.view.run.text == "."


@pytest.mark.parametrize("ran_by", ["tool-contract", "another"])
def test_a_case_lies_over_the_draft_and_a_fix_of_it_keeps_the_case_out(user, bench, server, ran_by):
    tools = json.dumps([{"name": "other", "parameters": {"type": "object"}}])
    server.reply('Sure! <tool_call>{"name": "other", "arguments": {}}</tool_call>', repeat=True)
    own = bench.preset()
    other = User(new_desk())
    other.desk.bench.offer(own.edited({"input": "The case", "prompt.tools": tools}))
    other.press(other.desk.bench, "run")
    other.desk.bench.view.run.preset = other.desk.bench.view.run.preset.edited({"name": ran_by})
    bench.open_case(other.desk.bench.view.run, "Case c4", "other()")
    assert (bench.preset(), 'id="expected"' in user.html()) == (own, True)
    user.press(bench.view, "fix", run=bench.view.run.id, index=0)
    assert (bench.view.run.preset.input, bench.view.run.preset.prompt.tools) == ("The case", tools)
    assert (bench.preset().input, bench.preset().prompt.tools) == (own.input, own.prompt.tools)
    assert (bench.drafts.name, bench.workspace.case.title) == (ran_by, "Case c4")
    user.press(bench, "close_case")
    user.press(bench, "run")
    assert bench.view.run.preset == bench.preset()


def test_a_cell_opens_while_the_batch_goes_on_and_its_fix_keeps_its_seed(user, bench, server):
    looked = Event()

    def later():
        looked.wait(30)
        yield chunk(CALL, "stop")

    server.reply(CALL).reply(f"Sure! {CALL}").respond(lambda _: Response(later())).reply(CALL, repeat=True)
    user.type(bench.editor, {f"decode.{bench.preset().profile_in_use()}.seed": "5"})
    user.press(bench, "repeat", wait=False)
    user.until(lambda: len(bench.runner.batch.runs) == 2)
    user.press(bench, "show_cell", index=1, wait=False)
    assert ('data-outcome="calls"' in user.html(), bench.view.busy) == (True, True)
    user.press(bench.view, "fix", run=bench.view.run.id, index=0, wait=False)
    assert bench.view.problem.code == "view.job_still_runs"
    looked.set()
    user.wait()
    assert (len(bench.runner.batch.runs), bench.good_runs(), bench.view.run) == (10, 9, bench.runner.batch.runs[1])
    user.press(bench.view, "fix", run=bench.view.run.id, index=0)
    assert [request["seed"] for request in server.requests] == [*range(5, 15), 6]
    assert bench.preset().decode_in_use().seed == 5


def test_switching_a_stage_off_reads_the_run_again_and_leaves_the_preset(user, bench, server):
    server.reply(CALL.replace('"code"', "code"))
    user.press(bench, "run")
    outcomes = []
    for _ in range(2):
        user.press(bench.view, "toggle_stage", run=bench.view.run.id, stage="lenient_json")
        outcomes.append(bench.view.run.outcome)
    assert (outcomes, bench.preset().parser.skip) == (["invalid", "calls"], [])


def test_a_conversation_goes_on_branches_and_is_kept_as_a_case_and_an_example(user, bench, server):
    server.reply(CALL, usage=(600, 20)).reply("In Porto.", usage=(650, 20)).reply("Lost.", usage=(640, 10))
    user.type(bench.editor, {"tool_results.track_parcel": "Porto", "backend.context": "1500"})
    own, talk = bench.preset(), bench.going_on
    user.press(bench, "run")
    first = bench.view.run
    user.press(talk, "send", run=first.id)
    assert [(turn.role, turn.content) for turn in bench.view.run.preset.prompt.messages[-1:]] == [("tool", "Porto")]
    assert [turn.outcome for turn in talk.turns] == ["calls", "text"]
    assert outlook(talk.thread().conversation).fills_in == 19
    assert 'id="conversation-chart"' in user.html()
    user.press(talk, "to_case", run=bench.view.run.id)
    assert len(load_suite(find_suite("my-cases"))) == 1

    user.press(talk, "go_back", run=first.id)
    assert len(talk.turns) == 2
    user.type(talk, {f"result 0 {first.id}": ""})
    user.press(talk, "send", run=first.id)
    assert talk.problem.code == "bench.result_missing"
    user.type(talk, {f"result 0 {first.id}": "unknown"})
    user.press(talk, "send", run=first.id)
    assert ([turn.text for turn in talk.turns], bench.preset()) == ([CALL, "Lost."], own)
    user.press(talk, "to_example", run=first.id)
    assert bench.preset().prompt.examples[-1].calls[0].arguments == {"code": "PX-4471"}


def test_an_imported_run_opens_as_its_own_draft_on_the_chosen_backend(user, bench, server):
    user.type(bench.editor, {"prompt.contract": "Mine"})
    bench.open_run(import_text(pair(url="https://example.test/v1/chat/completions"))[0])
    assert (bench.preset().input[:11], bench.preset().backend.base_url) == ("What's next", server.url)
    user.preset("tool-contract")
    assert bench.preset().prompt.contract == "Mine"


def test_an_overflow_is_refused_and_can_be_sent_anyway(user, bench, server):
    server.error(400, "This model's maximum context length is 100 tokens")
    user.type(bench.editor, {"backend.context": "100"})
    user.press(bench, "run")
    assert ('data-action="send_anyway"' in user.html(), server.requests) == (True, [])
    user.press(bench, "send_anyway")
    assert bench.view.run.rounds[0].ending.cause == "context_full"


def test_nothing_of_the_run_before_is_shown_and_another_tab_can_end_the_job(user, bench, server):
    server.hang()
    older = bench.view.run.id
    user.press(bench, "run", wait=False)
    assert server.stalled.wait(30)
    assert older not in user.html()
    other = User(new_desk(jobs=user.desk.jobs))
    other.press(other.desk.panels["shell"], "stop_job", job=bench.view.job.id, confirmed=True)
    user.wait()
    assert (bench.view.run.rounds[0].ending.cause, other.desk.bench.view.run.id) == ("cancelled", older)


def test_a_typed_key_goes_only_to_its_server_and_is_never_drawn(user, bench, server):
    server.error(401, f"Bad key {KEY}")
    user.type(bench.editor.keys, key=KEY)
    user.press(bench, "run")
    assert ([headers["authorization"] for headers in server.headers], KEY in user.html()) == ([f"Bearer {KEY}"], False)
    user.use(server.url.replace("127.0.0.1", "localhost"))
    user.press(bench, "run")
    assert (bench.view.problem.code, len(server.requests)) == ("page.key.other_server", 1)


def test_a_server_is_connected_and_its_preset_saved_deployed_and_replayed(user, bench, server):
    server.route("/v1/models", {"data": [{"id": "small"}]}).reply(CALL)
    user.type(bench.editor, {"where.server": "", "remedies.slim_tools": True, "pane": "remedies"})
    user.press(bench.editor, "connect")
    assert "track_parcel(code: string)" in user.html()
    user.press(bench, "run")
    user.press(bench.files, "export_deployment")
    assert json.loads(user.downloads["tool-contract.deploy.json"])["request"]["model"] == "small"
    user.press(bench.files, "save")
    assert load_preset("tool-contract").remedies.slim_tools
    user.type(bench.editor, {"where.kind": "replay", "where.replay": bench.view.run.id, "pane": "model"})
    user.press(bench, "run")
    assert (bench.view.run.source, bench.view.run.text, len(server.requests)) == ("replay", CALL, 1)


def test_a_loop_leads_the_findings_and_its_cuts_fold_into_one_row(user, bench, server):
    server.reply("go round and round. " * 40, finish="length", repeat=True)
    user.press(bench, "run")
    rows = user.html().partition('id="details"')[0].split('<li data-key="')[1:]
    codes = [row.partition('"')[0] for row in rows]
    assert (codes[0], codes.count("cut_by_length")) == ("repetition_loop", 1)


def test_the_card_reads_the_servers_template_and_one_click_adopts_its_format(user, bench, server):
    server.route("/props", {"chat_template": TEMPLATE, "default_generation_settings": {"n_ctx": 4096}})
    server.route("/v1/models", {"data": [{"id": "m"}]})
    user.type(bench.editor, {"pane": "model", "backend.profile": "llama-server"})
    assert bench.editor.card.report() is None
    user.press(bench.editor, "connect")
    assert bench.editor.card.report().contradictions
    assert "[CALL]" in user.html()
    user.press(bench.editor.card, "use_own_format")
    assert (bench.preset().prompt.call.format, bench.editor.card.report().contradictions) == ("native", [])
    user.type(bench.editor, pane="prompt")


def test_a_fix_does_not_download_a_model_unannounced(user, monkeypatch):
    monkeypatch.setattr("workbench.ui.bench.download.download_size", lambda _: 700_000_000)
    view = user.desk.bench.view
    user.press(view, "fix", run=view.run.id, index=0)
    assert (view.problem.code, view.job) == ("bench.would_download", None)
    assert "0.7 GB" in user.html()
