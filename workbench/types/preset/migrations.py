"""This module lists the steps from each format of a preset to the next. A step that was released is never changed."""

from collections.abc import Mapping
from typing import Any

from workbench.types.migrations import Migration, migrated
from workbench.types.schemas import Json


def _name_the_first_default_model(values: Json) -> Json:
    """The first release left its default model out of the files that it saved, and the default has since changed."""
    backend = values.get("backend", {})
    if not isinstance(backend, dict):
        return values  # The preset's own check names this fault.
    first_default = {"model": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "quantisation": "Q4_0"}
    return values | {"backend": first_default | backend}


MIGRATIONS: tuple[Migration, ...] = (_name_the_first_default_model,)
FORMAT = len(MIGRATIONS) + 1


def up_to_date(values: Mapping[str, Any]) -> Json:
    """Returns a preset's values in today's format. Those that state no format were written by hand, for today's."""
    return migrated({"format": FORMAT, **values}, MIGRATIONS)
