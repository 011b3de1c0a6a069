"""Why? on a scripted server, when it is stopped, pressed again, or pressed after a restart."""

import pytest

from tests.support.desk import User, new_desk
from tests.support.servers import Response
from tests.why.test_on_a_server import answer, preset_on
from workbench.storage.preset_files import save_preset
from workbench.types.record import Run
from workbench.ui.frame.gestures import Gesture


@pytest.fixture
def stalls(server):
    """While this list is not empty, the server leaves each request for odds unanswered."""
    stalling = []

    def respond(request):
        return Response([], then="stall") if stalling and request.get("logprobs") else answer(request)

    save_preset(preset_on(server, respond), "scripted")
    return stalling


def run_it(user):
    user.preset("scripted")
    user.press(user.desk.bench, "run")
    why = user.desk.bench.why
    user.type(why, {f"expected {why.target()}": "note"})


def is_explained(user):
    return "Always use this." in user.html().partition('id="why-summary"')[2]


def test_a_stopped_explanation_can_be_asked_for_again(stalls, user):
    run_it(user)
    stalls.append(True)
    user.press(user.desk.bench, "explain", wait=False)
    assert 'id="stop-why"' in user.html()
    user.press(user.desk.bench.why, "stop")
    assert not is_explained(user)
    assert user.desk.bench.why.problem is None
    stalls.clear()
    user.press(user.desk.bench, "explain")
    assert is_explained(user)


def test_a_second_explanation_takes_the_place_of_one_that_is_under_way(stalls, user):
    run_it(user)
    why = user.desk.bench.why
    stalls.append(True)
    user.press(user.desk.bench, "explain", wait=False)
    first = why.job
    stalls.clear()
    user.type(why, {f"expected {why.target()}": "none"})
    with user.desk.lock:
        why.explain()
    user.wait()
    first.wait(30)
    assert why.context()["explanation"].expected == "none"
    assert user.desk.jobs.running == []


def test_after_a_restart_an_old_button_explains_no_other_run_and_a_stored_run_is_explained(stalls, user, server):
    run_it(user)
    run = user.desk.bench.view.run
    later = User(new_desk())
    targets = {"bench": user.desk.bench.target(), "bench.why": run.id}
    later.link.act([Gesture(panel="bench", name="explain", arguments={}, targets=targets)], 0)
    later.wait()
    assert (later.desk.bench.why.job, len(server.requests)) == (None, 1)
    with later.desk.lock:
        later.desk.bench.open_run(Run.model_validate_json(run.model_dump_json()))
    later.type(later.desk.bench.why, {f"expected {run.id}": "note"})
    later.press(later.desk.bench, "explain")
    assert is_explained(later)
