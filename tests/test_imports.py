"""No module of the package imports itself through others, not even for type checking."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_circle_of_imports_runs_through_any_package():
    graph = grimp.build_graph("workbench", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "workbench.ui.frame.desk" in imports["workbench.ui.frame.panel"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))
