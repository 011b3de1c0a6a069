import subprocess
import sys

import pytest

from workbench.cli import main


@pytest.fixture
def workbench(capfd, monkeypatch):
    """The command, in this process: these tests run it many times, and a new one has its caches to fill."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["workbench", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code or 0, *capfd.readouterr())

    return run
