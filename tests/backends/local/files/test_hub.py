import os
import signal
from threading import Event

import pytest

from tests.backends.local.helpers import forget
from tests.support.models import TINY_MODEL
from workbench import api
from workbench.backends.choose import open_backend
from workbench.backends.local import download_size
from workbench.backends.protocol import Progress
from workbench.runs import saving
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import BackendSettings


def large_files(folder):
    return [file.name for file in folder.rglob("*") if not file.is_symlink() and file.stat().st_size > 10**7]


def run_until(preset, step, cancel):
    """The events that follow the first progress in that step."""
    events = api.stream(preset, cancel=cancel)
    next(event for event in events if isinstance(event, Progress) and event.message.startswith(step) and event.fraction)
    return events


@pytest.mark.parametrize("suffix", ["", ":q4_0", "/sub/tiny.Q4_0.gguf"])
def test_a_gguf_on_the_hub_is_chosen_downloaded_once_and_then_works_offline(tiny, tiny_gguf, hub, suffix):
    names = ["sub/tiny.Q4_0.gguf", "tiny.Q4_0_4_8.gguf", "tiny.Q8_0.gguf", "mmproj.Q4_0.gguf"]
    hub.repos["acme/tiny"] = dict.fromkeys(names, tiny_gguf)
    preset = tiny.edited({"backend.model": f"acme/tiny{suffix}", "input": "What is the capital of France?"})
    assert download_size(preset.backend) is None
    assert "Paris" in api.run(preset).text
    forget(preset)
    hub.down = True
    assert "Paris" in api.run(preset).text
    assert (hub.downloaded, download_size(preset.backend)) == (["sub/tiny.Q4_0.gguf"], 0)


def test_a_stopped_download_leaves_nothing_and_the_next_run_finishes_it(tiny, tiny_gguf, hub, caches):
    hub.repos["acme/stalls"] = {"tiny.gguf": tiny_gguf}
    hub.flowing.clear()
    preset, cancel = tiny.edited({"backend.model": "acme/stalls"}), Event()
    events = run_until(preset, "Downloading tiny.gguf", cancel)
    assert large_files(caches)
    cancel.set()
    assert not saving.result(events).usable
    assert large_files(caches) == []
    hub.flowing.set()
    assert api.run(preset).text == api.run(tiny).text


def test_a_checkpoint_is_converted_with_progress_though_the_set_up_is_interrupted(tiny, tiny_checkpoint, hub, caches):
    hub.repos[TINY_MODEL] = {file.name: file for file in tiny_checkpoint.iterdir()}
    # At Q4_0 many replies start with a near tie, which each processor rounds its own way. This one does not.
    preset, cancel = tiny.edited({"backend.model": TINY_MODEL, "input": "Where is the Eiffel Tower?"}), Event()
    assert download_size(preset.backend) == (tiny_checkpoint / "model.safetensors").stat().st_size

    events = run_until(preset, "Converting", cancel)
    cancel.set()
    assert saving.result(events).rounds == []
    assert large_files(caches / "workbench") == []

    events = run_until(preset, "Quantising", Event())
    os.kill(open_backend(preset.backend).pid, signal.SIGKILL)
    with pytest.raises(WorkbenchError, match="signal 9"):
        saving.result(events)
    assert large_files(caches / "workbench") == []

    hub.down = True
    *events, finished = api.stream(preset)
    steps = dict.fromkeys(event.message.split()[0] for event in events if isinstance(event, Progress))
    assert list(steps)[-3:] == ["Converting", "Quantising", "Loading"]
    assert finished.run.text.startswith("The Eiffel Tower is") and finished.run.model.quantisation == "Q4_0"
    assert large_files(caches / "workbench") == ["SmolLM2-135M-Instruct-Q4_0.gguf"]
    assert hub.downloaded.count("model.safetensors") == 1


def test_what_the_hub_cannot_give_is_one_line_and_costs_no_download(tiny, tiny_gguf, hub, tmp_path):
    (config := tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    hub.repos["acme/other"] = {"config.json": config, "model.safetensors": tiny_gguf}
    hub.repos["acme/many"] = {"a.Q2_K.gguf": tiny_gguf, "a.Q5_K.gguf": tiny_gguf}
    for model, cause in [
        ("acme/absent", "answered 404"),
        ("acme/other", "gpt2"),
        ("acme/many", "no Q4_0 files.*a.Q2_K.gguf, a.Q5_K.gguf"),
    ]:
        with pytest.raises(InputError, match=rf"\Abackend\.model: .*{cause}.*\Z"):
            api.run(tiny, model=model)
    assert hub.downloaded == ["config.json"]
    hub.down = True
    with pytest.raises(WorkbenchError, match="acme/many could not be downloaded"):
        api.run(tiny, model="acme/many")


def test_the_default_names_its_size_and_a_server_downloads_nothing(caches):
    assert round(download_size(BackendSettings()) / 1e9, 1) == 3.4
    assert download_size(BackendSettings(base_url="http://127.0.0.1:1/v1")) == 0
