"""This module puts the answer to a ticket together, and ends it with a reply to the reporter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from workbench.capture.answer.advice import Advice, Hop
from workbench.capture.answer.advising import advise
from workbench.capture.answer.troubles import Sureness, Ticket, Trouble, troubles_of
from workbench.messages import Message, say
from workbench.types.record import Run
from workbench.types.schemas import Json

_MOST_TROUBLES = 2
_MOST_QUESTIONS = 3
_ONLY_ITS_OWNER_KNOWS = ("window", "server_limit", "dropped", "error")
"""These questions ask for a server's options or its log, which the user of a hosted service does not have."""
_NEEDS_NO_MORE = ("key", "credit", "forbidden", "not_found", "rate_limit", "unreachable", "overloaded", "cap_name")
"""The error says all that there is to say, so nothing is asked for."""


@dataclass(frozen=True, kw_only=True)
class TicketAnswer:
    hop: Hop
    trouble: str
    """The name of what went wrong, such as `cap` or `calls_not_parsed`. It is empty where no fault is shown."""
    sureness: Sureness
    where: Message
    """This names the hop and the tool, if they are known, and says how sure that is."""
    advice: list[Message]
    """What to change, the best first. It stands in for the remedies of the run's findings, and may be empty."""
    setting: str
    """The first advice's setting alone, ready to copy. It is empty where there is none that could be typed."""
    sources: list[str]
    """The addresses of the pages that the advice rests on."""
    reply: Message
    """The message to the reporter, in several lines."""

    def as_json(self) -> Json:
        """Returns what `import --json` prints under the key `answer`."""
        return dict(vars(self))


def answer_to(run: Run) -> TicketAnswer | None:
    """Returns the answer for a captured run, or None for any other.

    It quotes nothing but the run, so the answer for `to_hand_on(run, with_prompt=False)` holds nothing of the prompt.
    """
    if not run.capture or not run.rounds:
        return None
    ticket = Ticket(run)
    troubles = troubles_of(ticket)[:_MOST_TROUBLES]
    if not troubles:
        return _without_a_fault(ticket)
    root = troubles[0]
    all_advice = [advise(trouble.name, ticket) for trouble in troubles]
    first = _blamed(all_advice[0], ticket)
    steps = list(dict.fromkeys(step for advice in [first, *all_advice[1:]] for step in advice.steps))
    # A default that equals a count is a strong hint, and still no proof.
    sureness: Sureness = "likely" if first.hints else root.sureness
    where = _where(first, sureness, ticket)
    causes = [say(f"answer.cause.{trouble.name}") for trouble in troubles]
    paragraphs = [
        _sentences([say(f"answer.lead.{sureness}", causes=causes), *_counts(root, ticket), *first.hints, where]),
        *_found_by_reruns(run),
        say("answer.reply.steps", steps=_listed(steps)),
    ]
    is_settled = sureness == "certain" or root.name in _NEEDS_NO_MORE or bool(_found_by_reruns(run))
    if not is_settled and (questions := _questions(ticket)):
        paragraphs.append(say("answer.reply.if_not", questions=_listed(questions)))
    return TicketAnswer(
        hop=first.hop,
        trouble=root.name,
        sureness=sureness,
        where=where,
        advice=steps,
        setting=first.setting,
        sources=list(dict.fromkeys(source for advice in all_advice for source in advice.sources)),
        reply=_reply(paragraphs),
    )


def _without_a_fault(ticket: Ticket) -> TicketAnswer:
    where = say("answer.where.none")
    paragraphs = [where, *_found_by_reruns(ticket.run)]
    if questions := _questions(ticket):
        paragraphs.append(say("answer.reply.if_still", questions=_listed(questions)))
    return TicketAnswer(
        hop="none",
        trouble="",
        sureness="certain" if ticket.run.whole else "guess",
        where=where,
        advice=[],
        setting="",
        sources=[],
        reply=_reply(paragraphs),
    )


def _blamed(advice: Advice, ticket: Ticket) -> Advice:
    """Moves the blame off the server where the reporter says that the same call works when it is made directly."""
    between = [*ticket.stack.gateways, *ticket.stack.clients]
    if "works_directly" not in ticket.clues or not between or advice.tool or advice.hop == "client":
        return advice
    step = say("answer.do.compare", tool=between[0].title)
    return replace(advice, hop=between[0].hop, tool=between[0], steps=[step, *advice.steps], setting="")


def _where(advice: Advice, sureness: Sureness, ticket: Ticket) -> Message:
    if advice.hop == "unknown":
        return say("answer.where.unknown")
    place = say(f"answer.hop.{advice.hop}")
    tool = advice.tool or (ticket.stack.server if advice.hop == "server" else None)
    if tool:
        place = say("answer.hop.named", hop=place, tool=tool.title)
    return say(f"answer.where.{sureness}", place=place)


def _counts(trouble: Trouble, ticket: Ticket) -> list[Message]:
    """Returns the numbers that let the reporter check a cause which is a limit."""
    budget = ticket.round.budget
    counts = []
    if trouble.name in ("cap", "thinking", "server_cap", "cap_fills_window", "cap_too_large") and budget.cap:
        counts.append(say("capture.known.cap", cap=budget.cap))
    if trouble.name in ("cap", "thinking", "server_cap") and ticket.written:
        counts.append(say("answer.written", count=ticket.written))
    if trouble.name in ("window", "prompt_dropped", "cap_fills_window") and budget.window:
        counts.append(say("capture.known.window", window=budget.window))
    return counts


def _found_by_reruns(run: Run) -> list[Message]:
    if not run.inquiry or not run.inquiry.fixed_run:
        return []
    return [say("answer.reply.reruns", conclusions=run.inquiry.conclusions)]


def _questions(ticket: Ticket) -> list[str]:
    asked = ticket.run.capture.ask if ticket.run.capture else []
    needless = [f"capture.ask.{name}" for name in _ONLY_ITS_OWNER_KNOWS] if ticket.stack.is_hosted else []
    if ticket.stack.server and ticket.stack.family:
        needless.append("capture.ask.model")
    questions = [question for question in asked if not (isinstance(question, Message) and question.code in needless)]
    return questions[:_MOST_QUESTIONS]


def _sentences(sentences: Sequence[str]) -> Message:
    return say("common.sentences", sentences=list(sentences))


def _listed(items: Sequence[str]) -> Message:
    return _joined([say("answer.reply.item", item=item) for item in items])


def _reply(paragraphs: Sequence[str]) -> Message:
    after_thanks = [say("answer.reply.paragraph", text=text) for text in paragraphs]
    return _joined([say("answer.reply.thanks"), *after_thanks])


def _joined(pieces: list[Message]) -> Message:
    return say("answer.reply.joined", pieces=pieces)
