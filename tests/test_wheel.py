"""The package as users install it, run away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.commands import serving
from tests.support.servers import free_port

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_has_its_presets_and_assets(route, tmp_path, server):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True, capture_output=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", tmp_path / "lib", source], check=True, capture_output=True
    )
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "lib")}}
    asking = [sys.executable, "-c", "from workbench.host import paths; print(paths.ASSETS)"]
    assert subprocess.check_output(asking, text=True, **away).startswith(str(tmp_path / "lib"))
    dictionary = Path("workbench", "storage", "usual_record.txt")
    assert (tmp_path / "lib" / dictionary).read_bytes() == (ROOT / dictionary).read_bytes()

    command = [tmp_path / "lib" / "bin" / "workbench"]
    server.reply("Paris", repeat=True)
    options = ["--base-url", server.url, "--model", "m", "--sample", "1", "-o", "results.html"]
    subprocess.run([*command, "eval", "plain", "plain-questions", *options], check=True, capture_output=True, **away)
    assert "Correct" in (tmp_path / "results.html").read_text(encoding="utf-8")
    ticket = tmp_path / "lib" / "workbench" / "assets" / "examples" / "ticket.txt"
    assert "max_tokens" in subprocess.run([*command, "import", ticket], capture_output=True, text=True, **away).stdout
    with serving("--demo", "--no-browser", "--port", free_port(), command=command, **away) as site:
        assert "export function start" in httpx2.get(f"{site.url}/workbench/js/page.js", trust_env=False).text
