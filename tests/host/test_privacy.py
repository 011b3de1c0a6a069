import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.support.commands import workbench
from tests.support.desk import new_desk
from workbench import load_preset
from workbench.evals.journal import claimed, open_journal
from workbench.evals.suites.saving import save_copy
from workbench.evals.suites.suite import load_suite
from workbench.host import paths
from workbench.host.files import write_text
from workbench.storage.preset_files import save_preset
from workbench.storage.store import Store
from workbench.tour.scenes import add_scene
from workbench.types.record import Run
from workbench.ui.bench.draft_file import DraftFile

OLD_HOME = Path(__file__).parents[1] / "data" / "release-1-home"


@pytest.fixture(autouse=True)
def widest_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(home):
    return [path for path in [home, *home.rglob("*")] if mode(path) & 0o077]


def test_all_that_is_stored_in_a_new_home_is_private(home):
    Store().save(Run())
    save_preset(load_preset("plain"), "mine")
    add_scene(Run(), "A scene")
    suite = save_copy(load_suite("everyday"))
    bench = new_desk().bench
    bench.editor.set("input", "Unsaved")
    DraftFile("tab", bench.drafts).write()
    with open_journal(), claimed("key"):
        names = {path.name for path in home.rglob("*")}
        assert {"evaluations.sqlite-wal", "evaluations.sqlite-shm"} <= names
        assert {"mine@1.toml", f"{suite}.jsonl", "tab.json"} <= names
        assert open_to_others(home) == []


def test_any_command_that_looks_into_an_old_home_closes_it(home):
    shutil.copytree(OLD_HOME, home)
    for path in [home, *home.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert workbench("runs").returncode == 0
    assert open_to_others(home) == []


def test_what_is_not_ours_keeps_its_mode(home, tmp_path):
    (home / "presets").mkdir(parents=True)
    (home / "notes.txt").touch(0o644)
    (tmp_path / "team.toml").touch(0o664)
    (home / "presets" / "team.toml").symlink_to(tmp_path / "team.toml")
    (home / "suites").symlink_to(tmp_path)
    paths.home()
    assert [mode(path) for path in (home, home / "notes.txt", tmp_path / "team.toml")] == [0o700, 0o644, 0o664]


def test_a_folder_that_everybody_shares_stays_open_but_the_history_in_it_does_not(home):
    home.mkdir()
    home.chmod(0o1777)
    Store().save(Run())
    assert (mode(home), open_to_others(home)) == (0o1777, [home])


@pytest.mark.parametrize("before", [0o600, 0o640, 0o755])
def test_a_file_that_is_written_over_keeps_its_mode(tmp_path, before):
    (tmp_path / "report").touch(before)
    (tmp_path / "link").symlink_to("report")
    for name in ("report", "link"):
        write_text(tmp_path / name, name)
        assert ((tmp_path / "report").read_text(), mode(tmp_path / "report")) == (name, before)


def test_a_new_export_follows_the_umask(tmp_path):
    os.umask(0o022)
    write_text(tmp_path / "report", "For a colleague")
    assert mode(tmp_path / "report") == 0o644
