"""This module tells what a contract's words do, in English and Chinese: explain, permit, forbid or insist.

A contract is a preset's system prompt. It is called a manual if it explains or permits calls, where it should demand
them.
"""

import re

from workbench.messages import Language
from workbench.types.preset import Preset


def _verbose(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern that ignores case and may have comments. A space that is to be matched is written `[ ]`."""
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


def _role_label(roles: str) -> re.Pattern[str]:
    """Compiles a pattern for one of these roles at the start of a line, as in "User:", "**AI:**" or "【助手】："."""
    return _verbose(
        rf"""(?m)
        ^ [ \t#>*\[【]{{0,8}}       # the marks of a heading, a quotation, bold type or a bracket
        (?P<role> {roles} )
        [ \t*\]】]{{0,4}} [:：] (?:\*\*)?
        """
    )


_HAN = re.compile(r"[\u4e00-\u9fff]")
_WORD = re.compile(r"[A-Za-z]+")
_TAG_OR_JSON = re.compile(r"<[^<>\n]{1,40}>|\{[^\n]*")
_CLAUSE_END = re.compile(r"[.!?;,](?=\s|$)|[。！？；，\n]")


ANY_ROLE = _role_label("user|human|assistant|ai|bot|用户|人类|助手|助理|机器人")
REPLYING_ROLE = _role_label("assistant|ai|bot|助手|助理|机器人")

_FORBIDS = _verbose(
    r"""
    # "Never explain", "Do not add a greeting"
      \b (?: never | do[ ]not | don['’]t | must[ ]not | mustn['’]t | should[ ]not | shouldn['’]t
           | may[ ]not | shall[ ]not | avoid | refrain[ ]from ) \b
    # "Prose is forbidden", "Write nothing else"
    | \b (?: forbidden | prohibited | not[ ]allowed | not[ ]permitted | under[ ]no[ ]circumstances
           | (?:write|say|add|output)[ ]nothing ) \b
    # "1. No markdown", but not "No tool fits" or "No matter what"
    | ^ [\s\d.)*•-]{0,8} no \s (?!tool|matter)
    # "不要解释", but not "不可能"
    | 不要 | 不得 | 不许 | 不准 | 不可(?!能) | 不能 | 不允许 | 不应 | 禁止 | 严禁 | 切勿 | 请勿 | 避免 | [绝决]不
    # "千万别解释", but not "别的" or "别人"
    | (?:^|请|也|千万) \s{0,4} 别 (?![的人])
    """
)
_NEGATES = _verbose(_FORBIDS.pattern + r"| \b(?:without|not|no)\b | 无需 | 不必 | 不用")
_CONDITION = _verbose(
    r"""
      ^ \W{0,8} (?:if|when|where|unless) \b     # "If you do not know"
    | ^ \W{0,8} (?:如果|若|假如|当)
    | 时 $                                      # "不能确定时"
    """
)
_INSISTS = _verbose(
    r"""
      \b (?:whole|entire) [ ] (?:reply|response|answer|output|message)            # "The call is your whole reply"
    | \b nothing [ ] (?:else|but|before|after|outside)
    | \b (?:reply|respond|answer|output|return|write|emit) (?:[ ]with)? [ ]only \b  # "Reply with only the call"
    | \b only [ ] (?:with|output|return|reply) \b
    | \b no [ ] (?:other|extra|additional) [ ] (?:text|words)
    | \b (?:call|JSON) [ ] (?:only|alone) \b
    | 整[条个段] (?:回复|回答|输出)
    | [只仅]能? (?:输出|返回|回复|写)                                             # "只输出调用"
    | 不要 (?:写|输出|添加|包含) (?:任何|其他|其它)
    """
)
_ABOUT_CALLING = _verbose(r"\b(?:tools?|functions?|tags?|JSON)\b | tool_call | 工具 | 函数 | 标签 | JSON")
_SETS_A_RULE = _verbose(_FORBIDS.pattern + r"| \b(?:only|always|unless|except)\b | 只有 | 只能 | 仅 | 务必 | 除非")

_ASKS_FOR_PROSE = _verbose(
    r"""
      step[ -]by[ -]step | think [ ] (?:aloud|out[ ]loud) | walk [ ] (?:the[ ]user|them|me) [ ] through
    # "Explain to the user what you are doing"
    | \b (?:explain|describe|tell|say|narrate|show|share|state|let) \b .{0,30}?
      \b (?: what[ ]you(?:[ ]a|['’])re | what[ ]you[ ]will | why[ ]you
           | your [ ] (?:reasoning|thinking|plan|choice) | which[ ]tool )
    | 一步一?步地? (?:思考|分析|想|推理) | 逐步 (?:思考|分析|推理)
    # "告诉用户你在做什么"
    | (?:解释|说明|告诉|描述|讲) .{0,10}? (?:在做什么|要做什么|思路|理由|原因|为什么|思考过程|哪个工具)
    """
)
_EXPLAINS = _verbose(
    r"""
      \b how [ ] (?:\w+[ ]){1,3} works? \b                                    # "How tool calls work"
    | \b how[ ]to [ ] (?:use|call|invoke|format|write) \b
    | \b works? [ ] (?:as[ ]follows|like[ ]this)
    | \b (?:tools?|functions?|json) [ ] (?:is|are) [ ] (?:an?[ ])? (?:\w+[ ]){0,2}
      (?:functions?|way|format|that|which) \b                                 # "A tool is a function that"
    | \b followed[ ]by \b
    | \b (?:is|are) [ ]used[ ] (?:to|for) \b
    | \b which [ ] (?:is[ ]the[ ]name|holds|contains) \b
    | \b this [ ] (?:tag|tells) \b
    | \b (?:field|key|tags?) [ ] (?:specifies|holds|contains|indicates|marks|tells|means) \b
    | \b (?:in[ ]order[ ])? to [ ] (?:use|call|invoke) [ ] (?:a|the|one|any) \b   # "To call a tool, write"
    | 用法 | 使用(?:方法|说明|指南) | 如何(?:使用|调用) | 工作原理
    | (?:工具|函数|标签) (?:是|用于|用来)                                     # "标签用于标记调用"
    | (?:然后|接着|再) 写
    | (?:字段|标签) (?:表示|指定|代表|包含)
    """
)
_PERMITS = _verbose(
    r"""
    # "You can also use a tool"
      \b you [ ] (?:can|could|may|might) \b (?:[ ]\w+){0,3}?
      [ ] (?:use|call|write|invoke|wrap|include|put|format|return) \b
    | \b feel[ ]free \b
    | \b if[ ]you [ ] (?:want|wish|like) \b
    | \b (?:try|remember) [ ]to[ ] (?:use|wrap|format) \b
    # "你可以使用工具"
    | 可以 .{0,8}? (?:用|写|输出|返回|放在) | 不妨 | 尽量
    """
)
_GIVES_EXAMPLE = _verbose(
    r"""
    (?: example | for[ ]instance | e\.g | such[ ]as | something[ ]like | might[ ]look[ ]like
      | 例如 | 比如 | 举例 | 例子 | 示例 )
    [^\n]{0,60}? \s{0,4}
    (?: <\w | \{\s?" )          # A tag or JSON follows soon, as in "For example: <tool_call>".
    """
)
_SHOWS_A_CALL = _verbose(
    r"""
    (?: <[\w|]{1,30}> | \[\w{1,30}\] )      # a marker and a call, as in <tool_call>{"name": or [CALL][{"name":
    [ \[]{0,3} \{ [ ]? "name"
    """
)
_MANUAL_TRAITS = {
    "asks_for_prose": _ASKS_FOR_PROSE,
    "explains": _EXPLAINS,
    "permits": _PERMITS,
    "gives_example": _GIVES_EXAMPLE,
}
"""A contract with these traits reads like a manual. Each name is also an entry of the table `lint.manual`."""


def language_of(preset: Preset) -> Language:
    """Returns the language of the contract, or else of the input. Tags and JSON do not count: they are English."""
    text = _TAG_OR_JSON.sub("", preset.prompt.contract).strip() or preset.input
    return "zh" if len(_HAN.findall(text)) > len(_WORD.findall(text)) else "en"


def prohibitions(contract: str) -> list[str]:
    """Returns the clauses that forbid something. "If you do not know" forbids nothing."""
    return [clause for clause in _clauses(contract) if _FORBIDS.search(clause) and not _CONDITION.search(clause)]


def manual_traits(contract: str) -> list[str]:
    """Returns the traits that make this text a manual, or none if they are too few for that.

    A contract that insists on the answer alone needs twice the weight of traits to count as one.
    """
    affirmed = "\n".join(_without_negated_clauses(line) for line in contract.splitlines())
    traits = [trait for trait, pattern in _MANUAL_TRAITS.items() if pattern.search(affirmed)]
    weight = len(traits)
    if "asks_for_prose" in traits:  # This trait does the most harm, so it counts twice.
        weight += 1
    weight_of_a_manual = 4 if insists(contract) else 2
    return traits if weight >= weight_of_a_manual else []


def _without_negated_clauses(line: str) -> str:
    """Returns what the line affirms. "Do not think step by step" asks for no prose."""
    if not _NEGATES.search(line):
        return line
    return " ".join(clause for clause in _clauses(line) if not _NEGATES.search(clause))


def teaches_calling(sentence: str) -> bool:
    """Returns whether all that the sentence does is explain calls or ask for words around them."""
    has_a_trait = any(pattern.search(sentence) for pattern in _MANUAL_TRAITS.values())
    return has_a_trait and bool(_ABOUT_CALLING.search(sentence)) and not sets_a_rule(sentence)


def shows_a_call(sentence: str) -> bool:
    return bool(_SHOWS_A_CALL.search(sentence))


def sets_a_rule(sentence: str) -> bool:
    """Returns whether the sentence forbids something, or says "only" or "always"."""
    return bool(_SETS_A_RULE.search(sentence))


def insists(contract: str) -> bool:
    """Returns whether the contract says that the answer is all of the reply."""
    return bool(_INSISTS.search(contract))


def without_role(text: str) -> str:
    """Returns the text without a label such as "Assistant:" at its start."""
    stripped = text.lstrip()
    label = ANY_ROLE.match(stripped)
    if not label:
        return text
    return stripped[label.end() :].lstrip()


def _clauses(text: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(text)]
