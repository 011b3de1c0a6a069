"""This module words a conversation's verdict and its marks."""

from collections.abc import Callable, Sequence

from workbench.conversations.marks import Found, Placed
from workbench.conversations.step_record import StepRecord
from workbench.messages import say
from workbench.types.conversation import Mark, PromptPart

RecordAt = Callable[[int], StepRecord]
"""This gives the record of the step at an index. A list of conversations reads only those that its verdicts name."""

_MOST_NAMED = 3


def part_label(part: PromptPart) -> str:
    if part.tool:
        return say("conversations.part.result_of", tool=part.tool)
    return say(f"conversations.part.{part.kind}")


def verdict_on(steps: Sequence[Placed], marks: Sequence[Found], record_at: RecordAt) -> str:
    """Names the first fault, and the first loss if that comes later. Failing that, the first mark or warning."""
    faulty = [index for index, step in enumerate(steps) if step.signs.is_faulty]
    if len(steps) == 1 and (faulty or not marks):
        return record_at(0).verdict
    if not faulty and marks:
        return worded(marks[0], record_at).message
    warned = next((index for index, step in enumerate(steps) if step.signs.is_warned), None)
    if not faulty and warned is not None:
        return _fault(warned + 1, record_at(warned))
    unjudged = sum(step.signs.is_unjudged for step in steps)
    if not faulty and unjudged:
        return say("conversations.verdict.unjudged", count=unjudged, total=len(steps))
    if not faulty:
        return say("conversations.verdict.clean", count=len(steps))
    first_fault = _fault(faulty[0] + 1, record_at(faulty[0]))
    first_loss = next((index for index in faulty if steps[index].signs.has_lost), faulty[0])
    if first_loss == faulty[0]:
        return first_fault
    later_loss = loss_at(first_loss + 1, record_at(first_loss))
    return say("conversations.verdict.sentences", sentences=[first_fault, later_loss])


def loss_at(number: int, record: StepRecord) -> str:
    if not record.loss:
        return ""
    code = "inferred_loss" if record.loss_is_inferred else "loss"
    return say(f"conversations.verdict.{code}", step=number, what=record.loss)


def worded(found: Found, record_at: RecordAt) -> Mark:
    numbers = [index + 1 for index in found.indexes]
    named = [call.name for index in found.indexes[:_MOST_NAMED] for call in record_at(index).calls]
    tools = list(dict.fromkeys(named))[:_MOST_NAMED]
    area = f"conversations.{found.code}"
    message = say(f"{area}.message", first=numbers[0], last=numbers[-1], count=len(numbers), tools=tools)
    return Mark(found.code, numbers, say(f"{area}.label"), message, say(f"{area}.remedy"))


def _fault(number: int, record: StepRecord) -> str:
    return loss_at(number, record) or say("conversations.verdict.fault", step=number, verdict=record.verdict)
