"""Prints the project's dependencies, less the one that needs a compiler. `make demo` installs these."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    if not requirement.startswith("llama-cpp-python"):
        print(requirement)
