"""Made-up chat templates, one for each shape of call. No table knows their markers."""

from dataclasses import dataclass

from jinja2 import Environment

from tests.parsing.dialect_samples import dump

_CHAT = """\
{%- if tools %}<|say|>system\n{{ tools | tojson }}<|done|>{% endif %}
{%- for message in messages %}<|say|>{{ message.role ~ "\\n" }}REASONING
{%- if message.tool_calls %}{% set calls = message.tool_calls %}CALLS{% else %}{{ message.content }}{% endif %}<|done|>
{%- endfor %}
{%- if add_generation_prompt %}{{ "<|say|>assistant\\n" }}CUE{% endif %}"""
_GEMMA = """\
{% macro v(x) %}{% if x is string %}<~>{{ x }}<~>\
{% elif x is mapping %}{{ '{' }}\
{% for k, i in x.items() %}{{ k }}:{{ v(i) }}{{ '' if loop.last else ',' }}{% endfor %}}\
{% elif x is iterable %}[{% for i in x %}{{ v(i) }}{{ '' if loop.last else ',' }}{% endfor %}]\
{% else %}{{ x | tojson }}{% endif %}{% endmacro %}"""
NAME, JSON = "{{ call.function.name }}", "{{ call.function.arguments | tojson }}"
VALUE = "{{ value if value is string else value | tojson }}"
THOUGHT = "{% if message.reasoning_content %}<muse>{{ message.reasoning_content }}</muse>{% endif %}"


def chat(calls="", reasoning="", cue=""):
    return _CHAT.replace("CALLS", calls).replace("REASONING", reasoning).replace("CUE", cue)


def each(call, separator=""):
    return "{% for call in calls %}" + call + "{{ '' if loop.last else " + repr(separator) + " }}{% endfor %}"


def members(member, separator=""):
    last = "{{ '' if loop.last else " + repr(separator) + " }}"
    return "{% for key, value in call.function.arguments.items() %}" + member + last + "{% endfor %}"


def envelope(name="name", arguments="arguments"):
    return f'{{{{ \'{{\' }}}}"{name}": "{NAME}", "{arguments}": {JSON}}}'


@dataclass(frozen=True)
class Shape:
    name: str
    calls: str
    closer: str = ""

    @property
    def template(self):
        return chat(self.calls)

    def write(self, *calls):
        """By Jinja alone, so that the learnt format is no part of it."""
        jinja = Environment()
        jinja.filters["tojson"] = dump
        entries = [{"id": f"id{n}", "function": {"name": c[0], "arguments": c[1]}} for n, c in enumerate(calls)]
        return jinja.from_string(self.calls).render(calls=entries)


SHAPES = [
    Shape("json", each(f"<act>\n{envelope()}\n</act>", "\n"), "</act>"),
    Shape("list", f"<|go|>[{each(envelope('fn', 'with'), ', ')}]<|stop|>", "<|stop|>"),
    Shape("name-as-key", "<|go|>[" + each("{{ '{' }}" + f'"{NAME}": {JSON}}}', ", ") + "]<|stop|>", "<|stop|>"),
    Shape("symbols", each(f"@@use{envelope()}@@end"), "@@end"),
    Shape("word-opener", f"runtools[{each(envelope(), ', ')}]"),
    Shape("fenced", f"Act:\n```json\n[{each(envelope('tool_name', 'parameters'), ', ')}]\n```"),
    Shape("name-first", each(f"[DO]{NAME}[REF]{{{{ call.id }}}}[WITH]{JSON}")),
    Shape("id-first", each(f"<|a|>{{{{ call.id }}}}<|b|>{NAME}<|c|>{JSON}<|z|>"), "<|z|>"),
    Shape("numbered", "<|all|>" + each(f"<|one|>fn.{NAME}:{{{{ loop.index0 }}}}<|b|>{JSON}<|z|>") + "<|zz|>", "<|zz|>"),
    Shape("header", each(f"for={NAME}<|lane|>json<|body|>{JSON}", "<|next|>")),
    Shape("bare-name", each(f"{NAME}\n{JSON}", ">>>")),
    Shape(
        "attributes",
        "<acts>\n"
        + each(f'<do name="{NAME}">\n' + members(f'<with name="{{{{ key }}}}">{VALUE}</with>\n') + "</do>\n")
        + "</acts>",
        "</acts>",
    ),
    Shape("own-lines", each(f"<do={NAME}>\n" + members(f"<with={{{{ key }}}}>\n{VALUE}\n</with>\n") + "</do>", "\n")),
    Shape("key-value", each(f"<act>{NAME}<|is|>" + members(f"<k>{{{{ key }}}}</k><v>{VALUE}</v>") + "</act>")),
    Shape(
        "key-as-tag", each(f"<act><who>{NAME}</who>" + members(f"<{{{{ key }}}}>{VALUE}</{{{{ key }}}}>") + "</act>")
    ),
    Shape(
        "typed",
        each(
            f'<do tool="{NAME}">'
            + members(
                f"<with key=\"{{{{ key }}}}\" as=\"{{{{ 'text' if value is string else 'json' }}}}\">{VALUE}</with>"
            )
            + "</do>"
        ),
    ),
    Shape(
        "python",
        "<acts>" + each(f"{NAME}(" + members("{{ key }}={{ value | tojson }}", ", ") + ")", "\n") + "</acts>",
        "</acts>",
    ),
    Shape("token-quotes", _GEMMA + each(f"<|go>use:{NAME}{{{{ v(call.function.arguments) }}}}<go|>"), "<go|>"),
]
JSON_SHAPE = SHAPES[0]
