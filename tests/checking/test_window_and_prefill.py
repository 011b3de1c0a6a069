"""The checks `window` and `prefill`, and what later runs make of what they measured."""

from threading import Event

import pytest

from tests.proxy.conftest import running_proxy
from tests.proxy.replies import ask
from tests.support.ollama import OLLAMA_WINDOW
from tests.support.servers import DONE, LLAMA_WINDOW, Response, chunk, event
from workbench import api
from workbench.backends.server.measured import keep, recall
from workbench.checking.runner import Plan, check_server
from workbench.types.preset import BackendSettings, Preset

STORY = (
    "The lighthouse stood on its rock while waves broke over the rail and wind tore at the door. Inside, the keeper "
    "climbed the stairs with a can of oil, trimmed the wick, and watched a small boat find its way home before dawn."
)
WAYS = {
    "trailing": lambda request: True,
    "flags": lambda request: request.get("continue_final_message") and request.get("add_generation_prompt") is False,
    "prefix": lambda request: request["messages"][-1].get("prefix"),
    "none": lambda request: False,
}


def playing(server, *, window=10**6, overflow="refuse", counts="true", prefill="none", habit=None):
    """Plays an unrecognised server. A word is a token, a turn takes four more, and the model only ever tells STORY."""

    def respond(request):
        messages = request["messages"]
        sizes = [len(message["content"].split()) + 4 for message in messages]
        start = messages[-1]["content"] if messages[-1]["role"] == "assistant" else ""
        is_open = bool(start and WAYS[prefill](request))
        if start and habit == "refuses":
            return Response([{"error": {"message": "The last message must be the user's."}}], 400)
        if sum(sizes) > window and overflow == "refuse":
            return Response([{"error": {"message": f"This model's maximum context length is {window} tokens."}}], 400)
        while sum(sizes) > window and overflow == "drop":
            sizes.pop(0)
        seen = min(sum(sizes) - 4 * is_open, window)
        text = STORY.removeprefix(start) if is_open or habit == "goes on by itself" else STORY
        if habit == "recalls":
            text = " ".join(word for message in messages for word in message["content"].split() if word[0].isdigit())
        thought = [chunk({"reasoning_content": "Hm."})] if habit == "thinks" and not is_open else []
        if habit == "thinks" and is_open:
            text = " jumps over the lazy dog."
        words = text.replace(" ", "\0 ").strip("\0").split("\0")
        written = words[: request.get("max_tokens")]
        finish = "length" if written != words else "stop"
        usage = {"prompt_tokens": seen if counts == "true" else 7, "completion_tokens": len(written)}
        if habit == "echoes":
            written = [start, *written]
        if habit == "strips":
            written[0] = written[0].lstrip()
        ending = [event({"choices": [], "usage": usage})] if counts else []
        return Response([*thought, *map(chunk, written), chunk(finish=finish), *ending, DONE])

    server.respond(respond, repeat=True)
    return BackendSettings(base_url=server.url, model="m")


def checked(settings, name, long_prompt=3000):
    plan = Plan.of(settings, [name], long_prompt)
    *_, result = check_server(plan, None, Event())
    assert result.used.requests <= plan.most.requests
    assert result.used.tokens <= plan.most.tokens
    return result.checks[0]


def kept(settings):
    return {fact.name: fact.value for fact in recall(settings)}


def test_a_refusal_passes_and_gives_the_window(server):
    settings = playing(server, window=2048)
    assert (checked(settings, "window").state, kept(settings)) == ("passed", {"window": 2048})


def test_a_window_below_the_declared_one_fails(server):
    settings = playing(server, window=2048).model_copy(update={"context": 4096})
    check = checked(settings, "window")
    assert (check.state, "4,096" in check.fix) == ("failed", True)


@pytest.mark.parametrize("overflow", ["drop", "truncate"])
@pytest.mark.parametrize("window", [256, 2048])
def test_a_silent_cut_fails_and_gives_the_window_from_below(server, overflow, window):
    settings = playing(server, window=window, overflow=overflow)
    check = checked(settings, "window")
    assert (check.state, bool(check.fix)) == ("failed", True)
    assert 0.85 * window <= kept(settings)["window"] <= window


def test_a_cut_far_below_the_listed_window_is_found(server):
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 32768}]})
    assert checked(playing(server, window=1024, overflow="drop"), "window").state == "failed"


def test_a_window_beyond_the_bound_is_at_least_that_and_replaces_the_old_figure(server):
    settings = playing(server)
    keep(settings, "window", 512)
    check = checked(settings, "window")
    assert (check.state, "at least" in check.evidence, kept(settings)) == ("passed", True, {})
    assert 2400 < sum(len(message["content"].split()) + 4 for message in server.requests[-1]["messages"]) <= 3000


@pytest.mark.parametrize("counts", [None, "placeholder"])
@pytest.mark.parametrize(("habit", "state"), [(None, "could_not_test"), ("recalls", "passed")])
def test_without_true_counts_only_the_codes_prove_a_prompt_whole(server, counts, habit, state):
    settings = playing(server, counts=counts, habit=habit)
    assert (checked(settings, "window").state, kept(settings)) == (state, {})


@pytest.mark.parametrize(
    ("prefill", "habit", "counts", "form"),
    [
        ("trailing", None, "true", "trailing"),
        ("trailing", None, None, "trailing"),
        ("trailing", "echoes", "true", "trailing"),
        ("flags", None, "true", "flags"),
        ("flags", "thinks", "true", "flags"),
        ("none", "thinks", "true", "none"),
        ("prefix", None, None, "prefix"),
        ("none", None, "true", "none"),
        ("none", None, "placeholder", "none"),
        ("none", "refuses", "true", "none"),
        ("none", "goes on by itself", "true", "none"),
        ("trailing", "strips", "true", "none"),
    ],
)
def test_the_form_of_a_prefill_is_found_and_none_is_no_fault(server, prefill, habit, counts, form):
    settings = playing(server, prefill=prefill, habit=habit, counts=counts)
    check = checked(settings, "prefill")
    assert (check.state, kept(settings)) == ("passed", {"prefill": form})
    assert ("costs more tokens" in check.evidence) == (form == "none")


@pytest.mark.parametrize("prefill", ["trailing", "flags", "prefix"])
def test_an_unrecognised_server_is_continued_exactly_once_it_is_checked(server, prefill):
    settings = playing(server, prefill=prefill)
    changes = {"decode.chat.max_tokens": 32, "recovery.on_cut": "continue", "backend": settings.model_dump()}
    preset = Preset().edited(changes)
    with running_proxy(server.url, None, {"on_cut": "continue"}) as proxy:
        assert api.run(preset, "Go").rounds[1].seam.by == "ask"
        ask(proxy, True, max_tokens=32)
        assert proxy.run().rounds[1].seam.by == "ask"
        checked(settings, "prefill")
        run = api.run(preset, "Go")
        assert (run.text, run.rounds[1].seam.by, run.whole) == (STORY, "prefill", True)
        assert [fact.name for fact in run.model.measured] == ["prefill"]
        received = ask(proxy, True, max_tokens=32)
        assert (received.text, received.reason) == (STORY, "stop")
        assert [fact.value for fact in proxy.run().model.measured] == [prefill]


def test_the_real_llama_server_refuses_a_long_prompt_and_continues_a_reply(llama_server):
    for profile in ("auto", "generic"):
        settings = BackendSettings(base_url=llama_server, model=profile, profile=profile)
        assert [checked(settings, name).state for name in ("window", "prefill")] == ["passed", "passed"]
        assert kept(settings) == {"window": LLAMA_WINDOW, "prefill": "trailing"}


def test_the_real_ollama_cuts_in_silence_and_its_stock_template_closes_a_reply(ollama):
    settings = BackendSettings(base_url=f"{ollama}/v1", model="m")
    check = checked(settings, "window", 10_000)
    assert (check.state, check.setting) == ("failed", "OLLAMA_CONTEXT_LENGTH=8192")
    assert checked(settings, "prefill").state == "passed"
    assert kept(settings) == {"window": OLLAMA_WINDOW, "prefill": "none"}
