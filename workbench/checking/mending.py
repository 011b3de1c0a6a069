"""This module concludes that a check has failed, with the setting that mends the fault on this server."""

from workbench.checking.session import Session
from workbench.fixes.setup import Fault, Seen, setup_advice
from workbench.types.server_check import Conclusion


def failed_by(fault: Fault, session: Session, evidence: str, *, reply: str = "", prompt: str | None) -> Conclusion:
    """`reply` is what the model wrote and `prompt` what it read. Their markers choose the parser or the template."""
    model = session.backend.model
    seen = Seen(reply=reply, template=model.template or prompt or "", model=model.name)
    advice = setup_advice(fault, session.backend.capabilities.advice, seen)
    return Conclusion.failed(evidence, advice.text, advice.setting)
