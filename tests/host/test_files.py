import os
import threading

import pytest

from tests.support.commands import records, workbench
from workbench import InputError, load_preset
from workbench.host import files
from workbench.host.notices import notices_to

FRENCH, CHINESE = "input,expected\nOù est le café ? C’est près d’ici,5 €\n", "input,expected\n北京今天天气怎么样？,晴\n"


def read(path):
    """Returns the text, which both readers must agree on, and the parameters of each notice."""
    notices, notices_by_line = [], []
    with notices_to(notices.append):
        text = files.read_text(path, 2**20)
    with notices_to(notices_by_line.append):
        assert "".join(files.read_lines(path, 2**20)) == text
    assert notices == notices_by_line
    return text, [notice.params["problem"].params for notice in notices]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("text", [CHINESE, FRENCH, "\x1b[32mINFO\x1b[0m é\n", ""])
def test_unicode_is_read_without_a_word(tmp_path, text, encoding):
    (tmp_path / "a.log").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / "a.log") == (text, [])


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        (CHINESE, "utf-8", []),
        (CHINESE, "utf-8-sig", []),
        ("", "utf-8", []),
        (FRENCH, "cp1252", [{"encoding": "cp1252"}]),
        (CHINESE, "gbk", [{"encoding": "gb18030"}]),
        (CHINESE, "utf-16", [{"encoding": "utf-16"}]),
    ],
)
def test_the_encoding_of_a_table_is_guessed_and_named(tmp_path, text, encoding, named):
    (tmp_path / "a.CSV").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read(tmp_path / "a.CSV") == (text, named)


@pytest.mark.parametrize("name", ["a.log", "a.csv"])
@pytest.mark.parametrize("after", ["", "\n" + CHINESE], ids=["at the end", "in the middle"])
@pytest.mark.parametrize(("character", "bytes_kept"), [("天", 1), ("天", 2), ("é", 1), ("😀", 3)])
def test_a_cut_inside_a_character_costs_only_that_character(tmp_path, name, character, bytes_kept, after):
    before = CHINESE + "今"
    (tmp_path / name).write_bytes(before.encode() + character.encode()[:bytes_kept] + after.encode())
    assert read(tmp_path / name) == (f"{before}\ufffd{after}", [{"number": 3}])


def test_utf_16_may_end_inside_a_character(tmp_path):
    (tmp_path / "a.log").write_bytes("今天".encode("utf-16")[:-1])
    assert read(tmp_path / "a.log") == ("今\ufffd", [{"number": 1}])


def test_a_pipe_is_read_whole(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[(CHINESE * 2000).encode("utf-16")]).start()
    assert files.read_text(pipe, 2**20) == CHINESE * 2000


@pytest.mark.parametrize("content", [b"\x89PNG\r\n\x1a\n" + bytes(range(256)), 'input = "北京"'.encode("gbk")])
def test_a_preset_that_is_not_unicode_is_refused(tmp_path, content):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError) as refused:
        load_preset(tmp_path / "a.toml")
    assert (refused.value.field, refused.value.code) == ("a.toml", "files.not_text")


def test_a_command_reads_a_log_with_a_cut_character_and_names_the_line(tmp_path):
    whole = '{"text": "北京今天晴。", "finish_reason": "stop"}\n'.encode()
    cut = whole.replace("晴。".encode(), "晴".encode()[:2]).replace(b"stop", b"length")
    (tmp_path / "a.jsonl").write_bytes(whole + cut + cut)
    done = workbench("diagnose", tmp_path / "a.jsonl", "--json")
    assert [line["outcome"] for line in records(done)] == ["text", "truncated", "truncated"]
    assert done.stderr.count("line 2 is the first") == 1
