import json
import sys

import pytest
from gguf import GGUFWriter

from workbench import api
from workbench.backends.choose import open_backend
from workbench.backends.local import chat_template, download_size, is_at_hand
from workbench.backends.local.files.hub import choose_gguf
from workbench.backends.local.files.source import OnHub
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings

BESIDE_A_MODEL = ["a-imatrix-Q4_K_M.gguf", "a-mmproj-Q8_0.gguf", "MTP/mtp-m-Q4_K_M.gguf", "eagle3-m-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("models", "tag", "quantisation", "chosen"),
    [
        (["m-Q2_K.gguf", "m-Q8_0.gguf", "m.q4_k_m.gguf"], None, "Q8_0", "m.q4_k_m.gguf"),
        (["m-Q2_K.gguf", "m-Q8_0.gguf"], None, "Q8_0", "m-Q8_0.gguf"),
        (["m-Q5_K.gguf", "m-Q2_K.gguf"], None, "Q8_0", "m-Q2_K.gguf"),
        (["m-Q4_0_4_8.gguf", "m-Q4_K_M.gguf", "n-Q4_0.gguf"], None, "Q4_0", "n-Q4_0.gguf"),
        (["m-BF16.gguf", "m-F16.gguf"], "f16", "Q8_0", "m-F16.gguf"),
        (["Q8_0/m-Q8_0-00002-of-00002.gguf"], "Q8_0", "Q8_0", "Q8_0/m-Q8_0-00001-of-00002.gguf"),
    ],
)
def test_a_gguf_is_chosen_as_llama_cpp_chooses_it(models, tag, quantisation, chosen):
    assert choose_gguf(BESIDE_A_MODEL + models, OnHub("acme/m", tag, None), quantisation) == chosen


@pytest.mark.parametrize(("models", "code"), [([], "models.no_weights"), (["m-Q2_K.gguf"], "models.no_such_tag")])
def test_a_file_that_only_goes_with_a_model_is_never_chosen(models, code):
    with pytest.raises(InputError) as refusal:
        choose_gguf(BESIDE_A_MODEL + models, OnHub("acme/m", "Q8_0", None), "Q8_0")
    assert refusal.value.code == code


def test_the_template_is_read_from_a_folder_and_from_a_gguf_without_weights(tmp_path):
    assert chat_template(str(tmp_path)) is None
    (tmp_path / "chat_template.jinja").write_text("plain", "utf-8-sig")
    assert chat_template(str(tmp_path)) == "plain"
    named = [{"name": "default", "template": "older"}, {"name": "tool_use", "template": "with tools"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert chat_template(str(tmp_path)) == "with tools"

    writer = GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_chat_template(named)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert chat_template(str(tmp_path / "m.gguf")) == "with tools"
    with pytest.raises(InputError) as refusal:
        chat_template(str(tmp_path / "chat_template.jinja"))
    assert (refusal.value.field, refusal.value.code) == ("backend.model", "local.cannot_load")


def test_the_default_names_its_size_and_a_server_downloads_nothing(caches):
    assert round(download_size(BackendSettings()) / 1e9, 1) == 0.7
    assert download_size(BackendSettings(base_url="http://127.0.0.1:1/v1")) == 0


def test_without_llama_cpp_a_run_says_how_to_get_it_and_counting_still_works(monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    settings = BackendSettings(model="acme/m")
    assert (download_size(settings), is_at_hand(settings)) == (0, False)
    assert open_backend(settings).count(["Hello there"]).tokens[0] > 0
    with pytest.raises(InputError, match="make run") as refusal:
        api.run("plain", model="acme/m")
    assert refusal.value.code == "local.not_installed"
