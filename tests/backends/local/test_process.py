import os
import signal
import subprocess
import sys
from threading import Event, Timer

import pytest

from tests.backends.local.helpers import causes, forget, work
from workbench import api
from workbench.backends.choose import open_backend
from workbench.backends.local import LocalBackend
from workbench.backends.protocol import Progress
from workbench.engine.events import RoundStarted, Written
from workbench.messages import shown
from workbench.runs import saving
from workbench.types.errors import InputError


def when_written(events, act):
    """Acts once, on the first text, and returns the run."""
    next(event for event in events if isinstance(event, Written))
    act()
    return saving.result(events)


def test_loading_shows_progress_once(tiny):
    def messages():
        return [event.message.code for event in api.stream(tiny, max_tokens=1) if isinstance(event, Progress)]

    forget(tiny)
    assert "local.loading" in messages()
    assert messages() == []


def test_stop_ends_a_reply_and_keeps_its_text(tiny):
    cancel = Event()
    events = api.stream(tiny, max_tokens=4000, cancel=cancel)
    first = next(event for event in events if isinstance(event, Written))
    cancel.set()
    run = saving.result(events)
    assert (run.outcome, causes(run), run.rounds[0].ending.by) == ("truncated", ["cancelled"], "user")
    assert run.text.startswith(first.text)


def test_stop_ends_a_long_prompt_and_frees_the_model(tiny):
    expected, cancel = api.run(tiny).text, Event()
    long = "Sum up: " + "The tide came in and went out again. " * 800
    events = api.stream(tiny, long, cancel=cancel)
    next(event for event in events if isinstance(event, RoundStarted))
    Timer(0.3, cancel.set).start()
    run = saving.result(events)
    assert (run.text, causes(run)) == ("", ["cancelled"])
    assert api.run(tiny).text == expected
    # Had the child read on, the long prompt would now be in its cache.
    sharing = api.run(tiny, long[:3000], max_tokens=1).rounds[0]
    assert work(sharing).evaluated > 100


def test_a_caller_who_walks_away_frees_the_model(tiny):
    events = api.stream(tiny, max_tokens=4000)
    next(event for event in events if isinstance(event, Written))
    events.close()
    assert causes(api.run(tiny)) == ["max_tokens"]


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV])
def test_a_crash_is_an_error_that_keeps_the_text_and_the_next_run_works(tiny, death):
    backend = open_backend(tiny.backend)
    run = when_written(api.stream(tiny, max_tokens=4000), lambda: os.kill(backend.pid, death))
    assert (run.outcome, causes(run)) == ("failed", ["error"])
    assert f"signal {death:d}" in run.rounds[0].ending.evidence
    assert run.text and api.run(tiny).text.startswith(run.text[:20])


def test_after_an_illegal_instruction_the_model_is_loaded_with_plain_kernels(tiny, monkeypatch):
    monkeypatch.setattr(LocalBackend, "_plain_kernels", False)
    forget(tiny)
    events, backend = api.stream(tiny), open_backend(tiny.backend)
    next(event for event in events if isinstance(event, Progress) and backend.pid)
    os.kill(backend.pid, signal.SIGILL)
    assert causes(saving.result(events)) == ["max_tokens"]
    forget(tiny)


def test_a_child_s_error_is_worded_in_the_user_s_language(tiny):
    with pytest.raises(InputError) as refusal:
        api.run(tiny, lora="absent.gguf")
    assert (refusal.value.field, refusal.value.code) == ("backend.lora", "local.adapter_missing")
    assert "没有文件 absent.gguf" in shown(str(refusal.value), "zh")


def test_a_process_that_hangs_is_given_up(tiny):
    impatient = tiny.edited({"backend.timeout": 1.5})
    backend = open_backend(impatient.backend)
    run = when_written(api.stream(impatient, max_tokens=4000), lambda: os.kill(backend.pid, signal.SIGSTOP))
    assert causes(run) == ["error"] and "backend.timeout" in run.rounds[0].ending.evidence
    assert backend.pid is None


def test_the_child_ends_with_its_parent_and_the_parent_never_loads_llama_cpp(tiny_gguf):
    script = f"""
import os, sys
from threading import Event, Timer
from workbench.backends.local import LocalBackend
from workbench.types.preset import BackendSettings
backend = LocalBackend(BackendSettings(model={str(tiny_gguf)!r}, context=64))
list(backend.prepare(Event()))
print(backend.pid, "llama_cpp" in sys.modules, flush=True)
os._exit(0)
"""
    pid, loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert loaded == "False"

    def has_ended():
        Event().wait(0.1)
        return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout.strip()[:1] in (b"", b"Z")

    assert any(has_ended() for _ in range(600))


def test_a_bad_model_is_one_line_that_names_the_field_and_the_next_run_works(tiny, tiny_gguf, tmp_path):
    with tiny_gguf.open("rb") as file:
        start = file.read(5_000_000)
    files = {"empty.gguf": b"", "page.gguf": b"<!doctype html>" * 99, "half.gguf": start}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in [*files, "absent.gguf", "."]:
        with pytest.raises(InputError, match=r"\Abackend\.model: [^\n]+\Z") as refusal:
            api.run(tiny, model=tmp_path / name)
        assert str(tmp_path) in str(refusal.value)
    assert causes(api.run(tiny)) == ["max_tokens"]


def test_any_path_and_any_threads_or_gpu_layers_give_the_same_text(tiny, tiny_gguf, tmp_path):
    import llama_cpp

    expected = api.run(tiny).text
    (odd := tmp_path / "我的 model.bin").symlink_to(tiny_gguf)
    assert api.run(tiny, model=odd, threads=1).text == expected
    run = api.run(tiny, threads=3, gpu_layers=-1, context=9000)
    assert run.text.startswith(expected[:10]) and run.model.window == 9000
    codes = [warning.code for warning in run.warnings]
    assert "local.window_beyond_training" in codes
    assert ("local.no_gpu" in codes) != llama_cpp.llama_supports_gpu_offload()


def test_a_request_for_another_backend_or_model_fails_in_words(tiny):
    backend = open_backend(tiny.backend)
    for request, complaint in [
        ({"messages": []}, "prompt"),
        ({"prompt": "Hi", "resume_ids": [10**6]}, "resume_ids"),
        ({"prompt": "Hi", "grammar": "start: ("}, "remedies.constrain"),
    ]:
        assert complaint in list(backend.stream(request, Event()))[-1].signals.failure.message
