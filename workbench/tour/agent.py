"""This module records the tour's third story: an agent forgets its instruction, and one setting mends that."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import openai

from workbench.conversations.assembly import conversation_of
from workbench.fixes.window import window_advice
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene
from workbench.tour.stage import MODEL, proxy_to, running_ollama, runs_through
from workbench.types.record import Run

_SMALL_WINDOW = 512
"""Ollama's default is 4,096 on most machines. With this one, a conversation that a room can follow outgrows it."""
_CAP = 80
_MOST_STEPS_A_TURN = 3


@dataclass(frozen=True)
class _Script:
    """This is everything in the conversation that the model does not write."""

    system_prompt: str
    turns: Sequence[str]
    """What the user says. The first holds the instruction, and the last can only be answered from it."""
    instruction: str
    answer: str
    """These words are in the last reply if the model has remembered."""
    tool_description: str
    product_line: str
    product_types: Sequence[str]

    def products(self, kind: str) -> str:
        """Returns the result of the agent's one tool."""
        lines = [
            self.product_line.format(type=name, kind=kind.removesuffix("s"), price=20 + 3 * place, stock=4 + place)
            for place, name in enumerate(self.product_types)
        ]
        return "\n".join(lines)


_SCRIPTS = {
    "en": _Script(
        system_prompt="You are a shop's assistant. Answer in one short sentence.",
        turns=[
            "Send all my orders to 12 Harbour Street. What kettles do you have?",
            "And what teapots do you have?",
            "Where will you send my order?",
        ],
        instruction="Send all my orders to 12 Harbour Street.",
        answer="12 Harbour Street",
        tool_description="Lists the products of one kind, with prices.",
        product_line="{type} {kind}: {price} euros, {stock} in stock",
        product_types=["Steel", "Glass", "Copper", "Enamel", "Iron", "Clay", "Travel", "Family", "Mini"],
    ),
    "zh": _Script(
        system_prompt="你是商店的助手。请用一句简短的中文回答。",
        turns=["我的订单都寄到海港路12号。请查一下有哪些水壶。", "再查一下有哪些茶杯。", "我的订单会寄到哪里？"],
        instruction="我的订单都寄到海港路12号。",
        answer="海港路12号",
        tool_description="列出某一类商品及其价格。",
        product_line="{type}{kind}：{price}元",
        product_types=["不锈钢", "玻璃", "紫铜", "搪瓷", "铸铁", "陶瓷", "旅行", "家用"],
    ),
}


def agent_scene(language: Language) -> Scene:
    """Holds the conversation twice: in a small window, and with the setting that the workbench gives for that."""
    script = _SCRIPTS[language]
    forgetful = _converse(script, f"OLLAMA_CONTEXT_LENGTH={_SMALL_WINDOW}")
    steps = conversation_of(forgetful).steps
    first_loss = next((step for step in steps if step.loss), None)
    if not first_loss or script.answer in forgetful[-1].text:
        raise SystemExit(f"The agent did not forget. It said: {forgetful[-1].text}")
    advice = window_advice(forgetful[first_loss.number - 1], max(step.prompt_tokens for step in steps))
    assert advice
    mended = _converse(script, advice.setting)
    if conversation_of(mended).first_fault or script.answer not in mended[-1].text:
        raise SystemExit(f"{advice.setting} did not mend the conversation. The agent said: {mended[-1].text}")

    staged = say("tour.agent.staged", window=_SMALL_WINDOW)
    beats = [
        Beat(
            caption=say("tour.agent.fault", answer=script.answer),
            points_at={"reply": ""},
            run=forgetful[-1],
            result=say("tour.agent.no_error"),
            staged=staged,
        ),
        Beat(
            caption=say("tour.agent.cause", step=first_loss.number),
            points_at={"lost": script.instruction},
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
        messages: list[Any] = [{"role": "system", "content": script.system_prompt}]
        for turn in script.turns:
            messages.append({"role": "user", "content": turn})
            _answer(client, script, messages)
    return runs_through(proxy)


def _answer(client: openai.OpenAI, script: _Script, messages: list[Any]) -> None:
    """This is the usual loop of an agent. It adds each reply and result to the messages, until a reply has no call."""
    parameters = {"type": "object", "properties": {"kind": {"type": "string"}}, "required": ["kind"]}
    function = {"name": "list_products", "description": script.tool_description, "parameters": parameters}
    tools: list[Any] = [{"type": "function", "function": function}]
    for _ in range(_MOST_STEPS_A_TURN):
        completion = client.chat.completions.create(
            model=MODEL, messages=messages, tools=tools, temperature=0, max_tokens=_CAP
        )
        reply = completion.choices[0].message.model_dump(exclude_none=True)
        messages.append(reply)
        if not reply.get("tool_calls"):
            return
        for call in reply["tool_calls"]:
            kind = json.loads(call["function"]["arguments"]).get("kind", "")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": script.products(kind)})
