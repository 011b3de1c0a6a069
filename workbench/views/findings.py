"""This module groups and orders a run's findings as the page lists them."""

from typing import NamedTuple

from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS, Code

_FAMILIES = ("cut", "syntax", "leak", "server", "seam", "suspicion")


class FoldedFindings(NamedTuple):
    """All the findings of one code."""

    first: Finding
    every: list[Finding]


def folded(findings: list[Finding], *, usable: bool = False) -> list[FoldedFindings]:
    """Returns a row for each code. Root causes come first, and within each half the rows follow `_FAMILIES`.

    If the reply is `usable`, its cuts come after the other families.
    """
    by_code: dict[Code, list[Finding]] = {}
    for found in findings:
        by_code.setdefault(found.code, []).append(found)

    def rank(code: Code) -> tuple[bool, bool, int]:
        family = KINDS[code].family
        return not KINDS[code].is_root_cause, usable and family == "cut", _FAMILIES.index(family)

    return [FoldedFindings(by_code[code][0], by_code[code]) for code in sorted(by_code, key=rank)]
