"""This module lists the words by which a model announces a call or only shows one, and `intent` weighs them.

Each row has a text for each language, and each line of a text holds alternatives. A new language is one more text in
each row.
"""

import re


def _any_of(*languages: str) -> re.Pattern[str]:
    """Returns a pattern that matches any line of these texts, in any case. A space in them is a real space."""
    lines = (line.strip() for language in languages for line in language.strip().splitlines())
    return re.compile("|".join(lines), re.IGNORECASE)


# These say outright that what follows is shown, not done. That holds for the sentences after them too.
# "For example,", "Here is a sample", "I will not run it".
SHOWN = _any_of(
    r"""
    ^\W*(?:for (?:example|instance)|e\.g\b|examples?\b|sample\W*$|usage\W*$|suppose|imagine|pretend|let's say|say you)
    \b(?:for (?:example|instance)|e\.g\.?)(?:\W*$|,? (?:I|you|we|to|if|a call|the call)\b)
    \b(?:here(?:'s| is| are)|this is|below is|as|just|only|give you|see|consider) (?:\w+ ){0,3}(?:example|sample|demo)s?\b(?!\.)
    \b(?:example|sample|dummy|mock|typical|fake) (?:\w+ )?(?:call|request|invocation|usage|payload|output|format|json|of|only)
    \billustrat|\bhypothetical|\bdemonstrat|\bfor reference\b|\bplaceholder|\bin theory\b|\bdry[ -]run
    \b(?:show|explain|teach|describe)\w* (?:you )?(?:how|what|the (?:\w+ )?(?:format|syntax|shape|structure))
    \b(?:not|never|without|\w+n't|cannot) (?:\w+ ){0,3}(?:run|running|execut\w+|call(?:ing)?|send(?:ing)?|invok\w+) (?:it|this|that|anything|the following)\b
    \bnot a real\b|\bdo(?: not|n't) (?:run|execute)\b|^\W*(?:user|human)\s?:
    """,
    r"""
    ^\W*(?:例如|比如|譬如|假设|假如|用户[:：])|(?:例如|比如|譬如)说?\W*$
    示例|举.{0,3}例|例子|范例|样例|为例|演示|示范|示意|仅供参考|仅作|占位
    (?:展示|说明|解释|介绍|讲)(?:一下)?.{0,8}(?:格式|写法|用法|语法|如何|怎么)
    (?:不会|不要|请勿|不必|并不|并未|没有|暂不|先不)(?:真的|真正|实际)?(?:去)?(?:执行|运行|调用|发送|发起)
    """,
)

# A condition governs its whole sentence: "If you give me a code, I will send" announces nothing.
CONDITION = _any_of(
    r"^\W*(?:if|when|whenever|once|should you|in case|next time|normally|usually|typically|in general)\b",
    r"^\W*(?:如果|若|要是|一旦|每当|当.{1,20}时|等[你您]|下次|通常|一般)",
)

# These describe a call, unless an announcement comes later in the sentence: "It would look like", "The docs say".
DESCRIBED = _any_of(
    r"""
    \b(?:would|could|might)\b(?! (?:you )?like)|\b(?:I|you|we|it)'d\b(?! (?:like|better|be happy|be glad))
    \blooks?(?: \w+)? like\b|\b(?:you|one|users?|developers?) (?:can|may|should|must|just|simply|need to|have to)\b
    \b(?:is|are|be|gets?) (?:written|formatted|structured|wrapped|expressed|encoded|called|invoked|made)\b
    \b(?:here(?:'s| is)|this is) (?:how|what)\b|\b(?:expects?|accepts?)\b
    \b(?:earlier|previously|last time)\b.{0,40}\b(?:sent|called|wrote|used|ran)\b
    \b(?:docs?|documentation|manual|readme|log|guide) (?:says?|shows?|gives?|contains?)\b
    """,
    r"""
    [你您](?:可以|需要|只需|应该|得)|(?:可以|会|要|应该?)这[样么]|写[成作]|长这样|看起来|形如|类似|大概是|像这样|是这样
    (?:文档|手册|日志)(?:里|中|上)
    """,
)

# These hint at an example, and count only in a sentence that announces nothing: "The format is", "like this".
HINTED = _any_of(
    r"\b(?:format|syntax|template|shape|structure|pattern|form|examples?|like (?:this|so)|such as|how to)\b",
    r"格式|语法|写法|用法|模板|结构|形式|例如|比如",
)

# These announce a call that is meant: "I'll look it up", "Checking the weather", "One moment".
ANNOUNCED = _any_of(
    r"""
    \b(?:I|we)(?:'ll| will| shall| need to| have to| must| can now)\b(?! not| never)|\blet(?: me(?! know)|'s| us)\b
    \b(?:I|we)(?:'m|'re| am| are) (?:\w+ )?(?!nothing)\w+ing\b|\bI(?:'m| am) about to\b
    ^\W*(?:now |ok\w*\W+|sure\W+)?(?!using|assuming|following|\w*thing)\w{2,}ing\b(?!.{0,60}\b(?:is|are|looks?|works?|takes?|requires?|means|needs?|uses)\b)
    \b(?:one|a) (?:moment|sec)|\bright away\b|\bon it\b|\bhold on\b|\bhere goes\b|\bfor real\b|\b(?:real|actual) (?:call|one|request)\b
    """,
    r"""
    我(?:们)?(?:来|先|将|去|这就|现在|马上|立即|立刻|需要|帮|为|替|给|就|要|查|调用)|让我|这就|马上|立即|立刻|正在|稍等|稍候
    现在(?:就|来|开始|为|帮|给|查|调用|执行|正式)|[帮为替][你您]|正式(?:调用|执行|查询)|开始(?:查|调用|执行)
    """,
)

# With an announcement, these end an example that an earlier sentence began: "Now I will do it for real".
IN_EARNEST = _any_of(
    r"\b(?:now|for real|real|actual|actually|anyway|right away|yours?)\b",
    r"现在|正式|真正|实际|这就|马上|接下来|下面我|[帮为替][你您]",
)

# These accept the task, or present the call as the answer: "Sure", "Here is the call".
ACKNOWLEDGED = _any_of(
    r"""
    \b(?:sure|ok|okay|certainly|of course|alright|got it|understood|absolutely|no problem|here you go)\b
    \bhere(?:'s| is| are) (?:the|my|your) (?:\w+ ){0,2}(?:calls?|request)\b|^\W*(?:tool|function)?[ _]?(?:call|action)s?\W*$
    """,
    r"好的|收到|没问题|明白|当然|^\W*好\W|^\W*(?:工具)?调用(?:工具|如下)?\W*$",
)

# After a call, these take it back, whatever came before: "That was just an example", "Never mind".
TAKEN_BACK = _any_of(
    r"""
    \b(?:this|that|it|above|these|those|which)(?: \w+)?(?:'s| is| was| are| were) (?:\w+ ){0,3}(?:example|illustrat|sample|demo|hypothetical|template|placeholder)
    \b(?:just|only|merely|purely) (?:an?|for|as an?) (?:example|illustration|sample|demo|reference)
    \b(?:this|that|above)(?:'s| is| was) (?:just |only )?(?:how (?:a|an|you|one|the call|it would|I would)|what (?:a|an|the call|it would|I would)|the (?:\w+ )?(?:format|syntax|shape))
    \bnothing (?:\w+ ){0,3}(?:run|executed|called|sent)\b|\bnot a real\b|\bdo(?: not|n't) (?:run|execute)\b
    \b(?:I|it|this|that) ?(?:\w+ not|'\w+ not|\w+n't) (?:\w+ ){0,3}(?:run|running|execut|call|sent|send|invok|made|making)
    \b(?:ignore|disregard|scratch) (?:that|this|the above)\b|\bnever mind\b
    """,
    r"""
    (?:只是|仅是|仅为|仅仅是|不过是|以上是|上面是|这是|就是).{0,10}(?:示例|例子|演示|示范|示意|举例|格式|写法|模板)|仅供参考|仅[作供](?:演示|示|说明)
    (?:不会|不要|请勿|并不|并未|没有|尚未|还没|未)(?:真的|真正|实际)?(?:被)?(?:执行|运行|调用|发送|发起)
    """,
)

# After a call that nothing announced, these explain it: "Replace the code with yours", "Shall I run it".
EXPLAINED = _any_of(
    r"""
    ^[ `"',]*(?:is|are|would|means|shows|tells)\b|\b(?:replace|substitute|swap|fill in)\b.{0,60}\b(?:with|your)\b
    \b(?:shall|should|may|want me to|like me to)(?: I)? (?:run|send|execute|proceed|go ahead|do (?:it|that|this))\b
    \b(?:this|that|it) would\b
    """,
    r"^[ `”，]*(?:就是|是|表示|这样|即可)|替换[成为]|换成[你您]|(?:是否|要不要|需要我|要我).{0,8}(?:执行|运行|调用|发送)",
)

# These ask whether to go ahead, in a way that needs no question mark: "Please confirm".
ASKED = _any_of(
    r"\bplease (?:confirm|approve)\b|\byour (?:approval|confirmation|permission|go-ahead)\b|\b(?:if|once) you (?:approve|confirm|agree)\b",
    r"请[你您]?(?:先)?确认|吗(?:[。\s]|\Z)|[まで]すか|ましょうか|でしょうか|ไหม|มั้ย|หรือไม่",
)

# These show a mere pattern, in a payload that cannot be read or names no tool: "...", "<function-name>".
PLACEHOLDER = _any_of(
    r"(?<!\w)(?:\.\.\.|…)|<(?:function|tool|args?)[-_ ](?!(?:calls?|key|value)>)[\w-]+>|\b(?:function|tool|func)[-_ ]name\b(?!\W{1,2}:)",
    r"工具名|函数名",
)

# These turn away from an example within one sentence: "but", "so now".
CONTRAST = _any_of(r"\b(?:but|so now|instead|aside|enough)\b", r"但|不过|[，,]现在")
