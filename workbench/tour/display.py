"""This module works out what the page shows of a beat: its texts, and the steps of its conversation."""

from typing import NamedTuple

from workbench.conversations.assembly import conversation_of
from workbench.conversations.transcript import Transcript
from workbench.messages import say
from workbench.tour.figure import Figure
from workbench.tour.scenes import Beat, Part
from workbench.tour.wording import reworded
from workbench.types.conversation import Conversation
from workbench.types.record import Run


class Text(NamedTuple):
    part: Part
    label: str
    text: str


class Display(NamedTuple):
    run: Run | None = None
    """The run whose reply is played. Of a conversation, it is the last."""
    conversation: Conversation | None = None
    step_titles: tuple[str, ...] = ()
    figure: Figure | None = None
    prompt: Text | None = None
    """The system prompt, which stands beside the reply."""
    before_reply: tuple[Text, ...] = ()
    result: str = ""
    model: str = ""


def display_of(beat: Beat) -> Display:
    figure = beat.figure
    if beat.comparison and not figure:
        figure = Figure.of_comparison(beat.comparison)
    if figure:
        return Display(figure=figure, result=beat.result or figure.chance, model=figure.model)
    if beat.conversation:
        return _of_conversation(beat)
    run = beat.run
    if run is None:
        return Display(result=beat.result)
    prompt = None
    if "prompt" in beat.points_at:
        instructions = [said.text for said in Transcript(run).messages if said.role == "system"]
        prompt = Text("prompt", say("tour.prompt"), "\n\n".join(instructions))
    asked = (Text("asked", say("tour.asked"), run.asked),) if run.asked else ()
    result = beat.result or reworded(run.verdict)
    return Display(run, prompt=prompt, before_reply=asked, result=result, model=run.model.label)


def _of_conversation(beat: Beat) -> Display:
    conversation = conversation_of(beat.conversation)
    run = beat.conversation[-1]
    messages = Transcript(run).messages
    lost = [place for places in conversation.steps[-1].lost for place in places if place < len(messages)]
    kept = [place for place in range(len(messages)) if place not in lost]

    def first_named(part: Part, places: list[int]) -> int | None:
        quote = beat.points_at.get(part, "")
        return next((place for place in places if messages[place].text and quote in messages[place].text), None)

    texts: dict[int, Text] = {}
    if (place := first_named("lost", lost)) is not None:
        losing = next(step for step in conversation.steps if any(place in places for places in step.lost))
        texts[place] = Text("lost", say("tour.thread.lost", number=losing.number), messages[place].text)
    if "prompt" in beat.points_at and (place := first_named("prompt", kept)) is not None:
        texts[place] = Text("prompt", say("tour.thread.kept"), messages[place].text)
    questions = [place for place, said in enumerate(messages) if said.role == "user"]
    if questions:
        texts.setdefault(questions[-1], Text("asked", say("tour.asked"), messages[questions[-1]].text))
    in_order = tuple(texts[place] for place in sorted(texts))
    result = beat.result or conversation.verdict
    titles = tuple(map(_title_of_step, beat.conversation))
    return Display(run, conversation, titles, before_reply=in_order, result=result, model=run.model.label)


def _title_of_step(run: Run) -> str:
    """Returns the tool whose result the step brings, or the last line of its message, where a question stands."""
    messages = Transcript(run).messages
    if not messages:
        return ""
    newest = messages[-1]
    if newest.tool:
        return say("thread.result_of", tool=newest.tool)
    return newest.text.strip().rpartition("\n")[2]
