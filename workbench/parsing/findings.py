"""Detectors make their findings here, so that each gets the usual layer from its row in `types/findings.py`."""

from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS, Code, Layer


def finding(
    code: Code,
    message: str,
    evidence: str = "",
    span: tuple[int, int] | None = None,
    *,
    channel: str = "text",
    layer: Layer | None = None,
) -> Finding:
    """Returns a finding whose `message` is one full sentence. `layer` overrides the usual one."""
    start, end = span or (None, None)
    layer = layer or KINDS[code].layer
    return Finding(code=code, message=message, layer=layer, evidence=evidence, channel=channel, start=start, end=end)
