import os
import threading

import pytest

from tests.support.commands import records, workbench
from workbench import InputError, load_preset
from workbench.host import files
from workbench.host.notices import notices_to

FRENCH, CHINESE = "input,expected\nOù est le café ? C’est près d’ici,5 €\n", "input,expected\n北京今天天气怎么样？,晴\n"


def read(path):
    notices = []
    with notices_to(notices.append):
        text = files.read_text(path, 2**20)
    return text, [notice.params["problem"].params["encoding"] for notice in notices]


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        (CHINESE, "utf-8", []),
        (CHINESE, "utf-8-sig", []),
        ("\x1b[32mINFO\x1b[0m é\n", "utf-8", []),
        ("", "utf-8", []),
        (FRENCH, "cp1252", ["cp1252"]),
        (CHINESE, "gbk", ["gb18030"]),
        (CHINESE, "utf-16", ["utf-16"]),
        (FRENCH, "utf-16-le", ["utf-16-le"]),
    ],
)
def test_a_file_is_read_in_its_encoding_which_is_named(tmp_path, text, encoding, named):
    (tmp_path / "a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / "a") == (text, named)
    assert "".join(files.read_lines(tmp_path / "a", 2**20)) == text


def test_a_pipe_is_read_on_past_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SAMPLE_BYTES", 1001)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[(CHINESE * 2000).encode("utf-16")]).start()
    assert read(pipe) == (CHINESE * 2000, ["utf-16"])


def test_a_file_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    with pytest.raises(InputError) as refused:
        load_preset(tmp_path / "a.toml")
    assert (refused.value.field, refused.value.code) == ("a.toml", "files.not_text")


def test_a_command_names_the_encoding_on_standard_error(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "{\\"城市\\": \\"北京\\"}", "schema": {}}\n', encoding="utf-16")
    done = workbench("diagnose", tmp_path / "a.jsonl", "--json")
    assert records(done)[0]["data"] == {"城市": "北京"}
    assert done.stderr.count("utf-16") == 1
