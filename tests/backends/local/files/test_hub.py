import os
import signal
from threading import Event

import pytest

from tests.backends.local.helpers import forget
from tests.support.models import TINY_MODEL
from workbench import api
from workbench.backends.choose import open_backend
from workbench.backends.local import chat_template, download_size
from workbench.backends.protocol import Progress
from workbench.runs import saving
from workbench.types.errors import InputError, WorkbenchError


def large_files(folder):
    return [file.name for file in folder.rglob("*") if not file.is_symlink() and file.stat().st_size > 10**7]


def run_until(preset, step, cancel):
    """The events that follow the first progress in that step."""
    events = api.stream(preset, cancel=cancel)
    next(event for event in events if isinstance(event, Progress) and event.message.code == step and event.fraction)
    return events


@pytest.mark.parametrize("suffix", ["", "/sub/tiny.Q4_K_M.gguf"])
def test_a_gguf_on_the_hub_is_chosen_downloaded_once_and_then_works_offline(tiny, tiny_gguf, hub, suffix):
    names = ["sub/tiny.Q4_K_M.gguf", "tiny.Q8_0.gguf"]
    hub.repos["acme/tiny"] = dict.fromkeys(names, tiny_gguf)
    preset = tiny.edited({"backend.model": f"acme/tiny{suffix}", "input": "What is the capital of France?"})
    assert download_size(preset.backend) is None
    assert download_size(preset.backend, ask_hub=True) == tiny_gguf.stat().st_size
    assert "Paris" in api.run(preset).text
    forget(preset)
    hub.down = True
    assert "Paris" in api.run(preset).text
    assert (hub.downloaded, download_size(preset.backend)) == (["sub/tiny.Q4_K_M.gguf"], 0)


def test_a_stopped_download_leaves_nothing_and_the_next_run_finishes_it(tiny, tiny_gguf, hub, caches):
    hub.repos["acme/stalls"] = {"tiny.gguf": tiny_gguf}
    hub.flowing.clear()
    preset, cancel = tiny.edited({"backend.model": "acme/stalls"}), Event()
    events = run_until(preset, "models.downloading", cancel)
    assert large_files(caches)
    cancel.set()
    assert not saving.result(events).usable
    assert large_files(caches) == []
    hub.flowing.set()
    assert api.run(preset).text == api.run(tiny).text


def test_a_checkpoint_is_converted_with_progress_though_the_set_up_is_interrupted(tiny, tiny_checkpoint, hub, caches):
    hub.repos[TINY_MODEL] = {file.name: file for file in tiny_checkpoint.iterdir()}
    # At Q4_0 many replies start with a near tie, which each processor rounds its own way. This one does not.
    changes = {"backend.model": TINY_MODEL, "backend.quantisation": "Q4_0", "input": "Where is the Eiffel Tower?"}
    preset, cancel = tiny.edited(changes), Event()
    assert "<|im_start|>" in chat_template(TINY_MODEL) and large_files(caches) == []
    assert download_size(preset.backend) == (tiny_checkpoint / "model.safetensors").stat().st_size

    events = run_until(preset, "models.converting", cancel)
    cancel.set()
    assert saving.result(events).rounds == []
    assert large_files(caches / "workbench") == []

    events = run_until(preset, "models.quantising", Event())
    os.kill(open_backend(preset.backend).pid, signal.SIGKILL)
    with pytest.raises(WorkbenchError, match="signal 9"):
        saving.result(events)
    assert large_files(caches / "workbench") == []

    hub.down = True
    *events, finished = api.stream(preset)
    steps = dict.fromkeys(event.message.code for event in events if isinstance(event, Progress))
    assert list(steps)[-3:] == ["models.converting", "models.quantising", "local.loading"]
    assert finished.run.text.startswith("The Eiffel Tower is") and finished.run.model.quantisation == "Q4_0"
    assert large_files(caches / "workbench") == ["SmolLM2-135M-Instruct-Q4_0.gguf"]
    assert hub.downloaded.count("model.safetensors") == 1


def test_what_the_hub_cannot_give_is_one_line_and_costs_no_download(tiny, tiny_gguf, hub, tmp_path):
    (config := tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    hub.repos["acme/other"] = {"config.json": config, "model.safetensors": tiny_gguf}
    hub.repos["acme/many"] = {"a.Q2_K.gguf": tiny_gguf, "a.Q5_K.gguf": tiny_gguf}
    for model, code in [
        ("acme/absent", "models.hub_refused"),
        ("acme/other", "models.use_a_gguf"),
        ("acme/many:Q4_0", "models.no_such_tag"),
    ]:
        with pytest.raises(InputError, match=r"\Abackend\.model: .*\Z") as refusal:
            api.run(tiny, model=model)
        assert refusal.value.code == code
    assert hub.downloaded == ["config.json"]
    hub.down = True
    with pytest.raises(WorkbenchError) as failure:
        api.run(tiny, model="acme/many")
    assert failure.value.code == "models.download_failed"
