"""This module records the tour's third story: an agent forgets its instruction, and one setting mends that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import openai
from openai.types.chat import ChatCompletionMessageParam

from workbench.conversations.assembly import conversation_of
from workbench.fixes.window import window_advice
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene
from workbench.tour.stage import MODEL, proxy_to, running_ollama, runs_through
from workbench.types.record import Run

_SMALL_WINDOW = 256
"""Ollama's default is 4,096 on most machines. With this one, a conversation that a room can follow outgrows it."""
_CAP = 64


@dataclass(frozen=True)
class _Script:
    """This is everything in the conversation that the model does not write."""

    system_prompt: str
    instruction: str
    """It opens the customer's first message."""
    lookups: Sequence[str]
    """Each is a question, after the page of the catalogue that the agent looked up for it."""
    last_question: str
    """It can only be answered from the instruction."""
    answer: str
    """This amount is in the last reply if the model has remembered."""
    read_back: str = ""
    """A question that follows the instruction. In Chinese, the model ignores an instruction that stands alone."""


def _amount_in(reply: str) -> str:
    """Returns the first amount of money that a reply names, such as "150 euros", or an empty text."""
    amount = re.search(r"\d+ ?(euros|元)", reply)
    return amount[0] if amount else ""


def _english_lookup(product: str, question: str) -> str:
    kinds = ["Steel", "Glass", "Copper", "Enamel", "Iron", "Clay", "Travel", "Family"]
    lines = [f"{kind} {product}: {20 + 3 * place} euros, {4 + place} in stock" for place, kind in enumerate(kinds)]
    return "\n".join(["Catalogue:", *lines, "", question])


def _chinese_lookup(product: str, question: str) -> str:
    kinds = ["玻璃", "陶瓷", "旅行", "家用", "大号", "小号", "白色", "黑色"]
    lines = [f"{kind}{product}：{20 + 3 * place}元" for place, kind in enumerate(kinds)]
    return "\n".join(["商品目录：", *lines, "", question])


_SCRIPTS = {
    "en": _Script(
        system_prompt="You are a shop's assistant. Answer in one short sentence.",
        instruction="Please remember that my budget is 50 euros.",
        lookups=[
            _english_lookup("kettle", "What does the steel kettle cost?"),
            _english_lookup("teapot", "And the glass teapot?"),
        ],
        last_question="What is my budget?",
        answer="50 euros",
    ),
    "zh": _Script(
        system_prompt="你是一个乐于助人的助手。回答要简短。",
        instruction="请记住：我的预算是50元。",
        read_back="我的预算是多少？",
        lookups=[
            _chinese_lookup("水壶", "玻璃水壶的价格是多少？"),
            _chinese_lookup("茶杯", "陶瓷茶杯的价格是多少？"),
            _chinese_lookup("茶壶", "家用茶壶的价格是多少？"),
        ],
        last_question="现在，我的预算是多少？",
        answer="50元",
    ),
}


def agent_scene(language: Language) -> Scene:
    """Holds the conversation twice: in a small window, and with the setting that the workbench gives for that."""
    script = _SCRIPTS[language]
    forgetful = _converse(script, f"OLLAMA_CONTEXT_LENGTH={_SMALL_WINDOW}")
    steps = conversation_of(forgetful).steps
    first_loss = next((step for step in steps if step.loss), None)
    wrong_amount = _amount_in(forgetful[-1].text)
    if not first_loss or wrong_amount == script.answer:
        raise SystemExit(f"The agent did not forget. It said: {forgetful[-1].text}")
    advice = window_advice(forgetful[first_loss.number - 1], max(step.prompt_tokens for step in steps))
    assert advice
    mended = _converse(script, advice.setting)
    if conversation_of(mended).first_fault or _amount_in(mended[-1].text) != script.answer:
        raise SystemExit(f"{advice.setting} did not mend the conversation. The agent said: {mended[-1].text}")

    staged = say("tour.agent.staged", window=_SMALL_WINDOW)
    beats = [
        Beat(
            caption=say("tour.agent.fault", instruction=script.instruction),
            points_at={"reply": wrong_amount},
            run=forgetful[-1],
            result=say("tour.agent.no_error"),
            staged=staged,
        ),
        Beat(
            caption=say("tour.agent.cause", step=first_loss.number),
            points_at={"lost": script.instruction, "reply": wrong_amount},
            conversation=forgetful,
            staged=staged,
        ),
        Beat(
            caption=say("tour.agent.fix"),
            points_at={"prompt": script.instruction, "reply": script.answer, "terminal": advice.setting},
            conversation=mended,
            terminal=f"$ {advice.setting} ollama serve",
            result=say("tour.agent.remembers"),
        ),
    ]
    return Scene(title=say("tour.agent.title"), optional=False, beats=beats)


def _converse(script: _Script, setting: str) -> list[Run]:
    """Starts Ollama with the setting, and returns the agent's steps as the proxy recorded them."""
    with (
        running_ollama(setting) as server,
        proxy_to(server) as proxy,
        openai.OpenAI(base_url=f"{proxy.address}/v1", api_key="none") as client,
    ):
        messages: list[ChatCompletionMessageParam] = [{"role": "system", "content": script.system_prompt}]
        for turn in [script.instruction + script.read_back, *script.lookups, script.last_question]:
            messages.append({"role": "user", "content": turn})
            completion = client.chat.completions.create(model=MODEL, messages=messages, temperature=0, max_tokens=_CAP)
            messages.append({"role": "assistant", "content": completion.choices[0].message.content})
    return runs_through(proxy)
