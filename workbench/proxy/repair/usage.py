"""The usage of a reply that took several rounds."""

from workbench.backends.apis.values import table
from workbench.proxy.repair.upstream import UpstreamReply
from workbench.types.record import Round, Run
from workbench.types.schemas import Json


def usage_field(run: Run, replies: list[UpstreamReply]) -> Json:
    """The sum over all rounds, with an estimate for one that broke off before its counts. Empty if no round had any."""
    reported = [next(filter(None, (table(body.get("usage")) for body in reversed(one.objects))), {}) for one in replies]
    total: Json = {}
    for round_, reply, usage in zip(run.rounds, replies, reported, strict=True):
        if reply.accepted:
            total = _sum(total, usage or _estimated(round_))
    return {"usage": total} if any(reported) else {}


def _estimated(round_: Round) -> Json:
    prompt, completion = round_.usage.prompt_tokens or 0, round_.usage.completion_tokens or 0
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _sum(total: Json, more: Json) -> Json:
    added = dict(total)
    for name, value in more.items():
        if isinstance(value, dict):
            added[name] = _sum(table(total.get(name)), value)
        elif type(value) in (int, float) and type(total.get(name)) in (int, float):
            added[name] += value
        elif total.get(name) is None:
            added[name] = value
    return added
