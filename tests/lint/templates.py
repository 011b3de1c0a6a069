"""A chat template that teaches a call format which is in no table."""

BRACKETS = (
    "{% if tools %}<|system|>{{ tools | tojson }}<|end|>{% endif %}"
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}"
    '[CALL]{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}[/CALL]'
    "{% endfor %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
