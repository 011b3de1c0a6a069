"""What a contract's words do, in English and Chinese: explain, permit, forbid or insist."""

import re

from workbench.messages import Language
from workbench.types.preset import Preset


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_HAN = re.compile(r"[\u4e00-\u9fff]")
_WORD = re.compile(r"[A-Za-z]+")
_SYNTAX = re.compile(r"<[^<>\n]{1,40}>|\{[^\n]*")
_CLAUSE_END = re.compile(r"[.!?;,](?=\s|$)|[。！？；，\n]")

_ROLE = r"^[ \t#>*\[【]{0,8}(%s)[ \t*\]】]{0,4}[:：](?:\*\*)?"
ANY_ROLE = re.compile(_ROLE % "user|human|assistant|ai|bot|用户|人类|助手|助理|机器人", re.IGNORECASE | re.MULTILINE)
REPLYING_ROLE = re.compile(_ROLE % "assistant|ai|bot|助手|助理|机器人", re.IGNORECASE | re.MULTILINE)

_FORBIDS = _any_of(
    r"\b(?:never|do not|don['’]t|must not|mustn['’]t|should not|shouldn['’]t|may not|shall not|avoid|refrain from)\b",
    r"\b(?:forbidden|prohibited|not allowed|not permitted|under no circumstances|(?:write|say|add|output) nothing)\b",
    r"^[\s\d.)*•-]{0,8}no\s(?!tool|matter)",
    r"不要|不得|不许|不准|不可(?!能)|不能|不允许|不应|禁止|严禁|切勿|请勿|避免|[绝决]不|(?:^|请|也|千万)\s{0,4}别(?![的人])",
)
_NEGATES = _any_of(_FORBIDS.pattern, r"\b(?:without|not|no)\b", r"无需|不必|不用")
_CONDITION = _any_of(r"^\W{0,8}(?:if|when|where|unless)\b", r"^\W{0,8}(?:如果|若|假如|当)", r"时$")
_INSISTS = _any_of(
    r"\b(?:whole|entire) (?:reply|response|answer|output|message)|\bnothing (?:else|but|before|after|outside)",
    r"\b(?:reply|respond|answer|output|return|write|emit)(?: with)? only\b|\bonly (?:with|output|return|reply)\b",
    r"\bno (?:other|extra|additional) (?:text|words)|\b(?:call|JSON) (?:only|alone)\b",
    r"整[条个段](?:回复|回答|输出)|[只仅]能?(?:输出|返回|回复|写)|不要(?:写|输出|添加|包含)(?:任何|其他|其它)",
)
_ABOUT_CALLING = _any_of(r"\b(?:tools?|functions?|tags?|JSON)\b|tool_call", r"工具|函数|标签|JSON")
_SETS_A_RULE = _any_of(_FORBIDS.pattern, r"\b(?:only|always|unless|except)\b", r"只有|只能|仅|务必|除非")

_MANUAL_TRAITS = {
    "asks_for_prose": _any_of(
        r"step[ -]by[ -]step|think (?:aloud|out loud)|walk (?:the user|them|me) through",
        r"\b(?:explain|describe|tell|say|narrate|show|share|state|let)\b.{0,30}?"
        r"\b(?:what you(?: a|['’])re|what you will|why you|your (?:reasoning|thinking|plan|choice)|which tool)",
        r"一步一?步地?(?:思考|分析|想|推理)|逐步(?:思考|分析|推理)",
        r"(?:解释|说明|告诉|描述|讲).{0,10}?(?:在做什么|要做什么|思路|理由|原因|为什么|思考过程|哪个工具)",
    ),
    "explains": _any_of(
        r"\bhow (?:\w+ ){1,3}works?\b|\bhow to (?:use|call|invoke|format|write)\b|\bworks? (?:as follows|like this)",
        r"\b(?:tools?|functions?|json) (?:is|are) (?:an? )?(?:\w+ ){0,2}(?:functions?|way|format|that|which)\b",
        r"\bfollowed by\b|\b(?:is|are) used (?:to|for)\b|\bwhich (?:is the name|holds|contains)\b",
        r"\bthis (?:tag|tells)\b|\b(?:field|key|tags?) (?:specifies|holds|contains|indicates|marks|tells|means)\b",
        r"\b(?:in order )?to (?:use|call|invoke) (?:a|the|one|any)\b",
        r"用法|使用(?:方法|说明|指南)|如何(?:使用|调用)|工作原理|(?:工具|函数|标签)(?:是|用于|用来)|(?:然后|接着|再)写",
        r"(?:字段|标签)(?:表示|指定|代表|包含)",
    ),
    "permits": _any_of(
        r"\byou (?:can|could|may|might)\b(?: \w+){0,3}? (?:use|call|write|invoke|wrap|include|put|format|return)\b",
        r"\bfeel free\b|\bif you (?:want|wish|like)\b|\b(?:try|remember) to (?:use|wrap|format)\b",
        r"可以.{0,8}?(?:用|写|输出|返回|放在)|不妨|尽量",
    ),
    "gives_example": _any_of(
        r"(?:example|for instance|e\.g|such as|something like|might look like|例如|比如|举例|例子|示例)"
        r"[^\n]{0,60}?\s{0,4}(?:<\w|\{\s?\")"
    ),
}


def language_of(preset: Preset) -> Language:
    """By the contract's words, else the input's. Tags and JSON are English in every language."""
    text = _SYNTAX.sub("", preset.prompt.contract).strip() or preset.input
    return "zh" if len(_HAN.findall(text)) > len(_WORD.findall(text)) else "en"


def prohibitions(contract: str) -> list[str]:
    """The clauses that forbid something. "If you do not know" forbids nothing."""
    return [clause for clause in _clauses(contract) if _FORBIDS.search(clause) and not _CONDITION.search(clause)]


def manual_traits(contract: str) -> list[str]:
    """What makes this a manual. Empty for a contract, which may well have one such trait."""
    affirmed = "\n".join(
        line if not _NEGATES.search(line) else " ".join(c for c in _clauses(line) if not _NEGATES.search(c))
        for line in contract.splitlines()
    )
    traits = [trait for trait, pattern in _MANUAL_TRAITS.items() if pattern.search(affirmed)]
    weight = sum(2 if trait == "asks_for_prose" else 1 for trait in traits)
    return traits if weight >= (4 if insists(contract) else 2) else []


def teaches_calling(sentence: str) -> bool:
    """Whether all that it does is explain calls or ask for words around them, as a manual's sentences do."""
    has_a_trait = any(pattern.search(sentence) for pattern in _MANUAL_TRAITS.values())
    return has_a_trait and bool(_ABOUT_CALLING.search(sentence)) and not _SETS_A_RULE.search(sentence)


def insists(contract: str) -> bool:
    """Whether it says that the answer is all of the reply."""
    return bool(_INSISTS.search(contract))


def without_role(text: str) -> str:
    role = ANY_ROLE.match(text.lstrip())
    return text.lstrip()[role.end() :].lstrip() if role else text


def _clauses(text: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(text)]
