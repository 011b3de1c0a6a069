"""The manual's examples run, and its generated page is current. Run this module to write that page."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from tests.support.commands import COMMAND
from tests.support.manual_servers import ManualServers
from workbench.cli import app
from workbench.evals.suites.suite import load_suite
from workbench.storage.preset_files import parse_preset

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
INTRODUCTION = """# Commands

This page is generated from the commands' own help. With `--json`, standard output holds JSON alone.

| Exit status | When |
|---|---|
| 0 | The reply is usable, not empty, and known to be whole. For a suite, every case got an answer |
| 1 | Any other result, or a missed gate. So `import` and `rerun` give 1 when they find the fault |
| 2 | The input is bad |

[`check`](check.md) and [`watch`](agents.md) have statuses of their own.
"""


def examples(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)]


def reference():
    def rows(command):
        context = command.context_class(command)
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        return [
            f"| `{name}` | {text} |".replace("|", "\\|")[1:-2].replace("` \\| ", "` | ", 1) + "|"
            for name, text in records
        ]

    shared = [row for row in rows(COMMANDS["run"]) if row in rows(COMMANDS["export"]) and "`--" in row]
    sections = {"Model options": ["Each overrides the preset.", shared]}
    for name, command in COMMANDS.items():
        takes = " It takes the model options." if set(shared).issubset(rows(command)) else ""
        sections[f"workbench {name}"] = [
            command.help + takes,
            [row for row in rows(command) if not takes or row not in shared],
        ]
    table = "| Argument | Meaning |\n|---|---|\n"
    return INTRODUCTION + "".join(
        f"\n## {title}\n\n{text}\n\n{table}" + "\n".join(lines) + "\n" for title, (text, lines) in sections.items()
    )


def test_the_reference_is_current():
    assert (ROOT / "docs" / "commands.md").read_text("utf-8") == reference()


@pytest.mark.parametrize("code", examples("python"), ids=lambda code: str(len(code)))
def test_a_python_example_runs(code, tiny_gguf):
    exec(code, {})


def transcript(page, heading=""):
    """The commands in a section's console blocks, each with what it prints."""
    section = (ROOT / page).read_text("utf-8").partition(heading or "\n")[2].partition("\n## ")[0]
    blocks = "".join(re.findall(r"```console\n(.*?)```", section, re.S))
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)


@pytest.fixture
def manual_servers(request, tmp_path):
    with ManualServers(lambda: request.getfixturevalue("tiny_gguf"), tmp_path) as servers:
        yield servers


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("README.md", ""),
        ("README.zh.md", ""),
        ("docs/start.md", "## Give a demo"),
        pytest.param("docs/start.md", "## Tune a prompt", marks=pytest.mark.slow),
        pytest.param("docs/start.md", "## Reproduce a report", marks=pytest.mark.slow),
        pytest.param("docs/start.md", "## Follow an agent", marks=pytest.mark.slow),
        pytest.param("docs/start.md", "## Check a server", marks=pytest.mark.slow),
    ],
)
def test_a_walk_through_prints_what_it_shows(page, heading, manual_servers, tmp_path):
    """Each line shown must come, in order. `...` stands for what differs from run to run, or is left out.

    RUN stands for the run that `run` or `import` made last.
    """
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    shell = f'workbench() {{ {shlex.join(COMMAND)} "$@"; }}; exec 2>&1; '
    steps = transcript(page, heading)
    last_run = ""
    assert steps
    for command, shown in steps:
        if manual_servers.takes(command):
            continue
        script = shell + manual_servers.redirected(command).replace("RUN", last_run)
        done = subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True)
        expected = ".*".join(re.escape(part) for part in re.split(r"\.\.\.|\n", shown) if part)
        printed = done.stdout.decode()
        print(f"$ {command}\n{printed}")
        assert re.search(expected, printed, re.S) and "Traceback" not in printed, printed
        made = re.search(r"import-\w+|(?<=^Run )\S+", printed, re.M)
        if made and command.startswith(("workbench run ", "workbench import ")):
            last_run = made[0]


def test_the_example_files_load(tmp_path):
    (tmp_path / "cases.jsonl").write_text("".join(examples("jsonl")))
    assert len(load_suite(tmp_path / "cases.jsonl")) == 2
    assert all(parse_preset(text, "example.toml").input for text in examples("toml"))


def test_every_command_in_the_manual_is_accepted():
    lines = [line for block in examples("sh") for line in block.split("\n") if re.match(r"workbench \w", line)]
    assert len(lines) > 15
    for line in lines:
        _, name, *arguments = shlex.split(line, comments=True)
        COMMANDS[name].make_context(name, arguments)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, _, heading in re.findall(r"\]\((?!http)([^)#]+)(#([^)]+))?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
            assert not heading or re.search(
                f"(?im)^#+ {heading.replace('-', '.')}$", (page.parent / target).read_text("utf-8")
            )


if __name__ == "__main__":
    (ROOT / "docs" / "commands.md").write_text(reference(), "utf-8")
