"""This module defines a preset, which is everything that decides a run, apart from keys."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import SplitResult, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.findings import RETRIED_CODES
from workbench.types.migrations import taken_out
from workbench.types.preset_migrations import up_to_date
from workbench.types.profiles import ProfileName
from workbench.types.schemas import Json, checked_schema, checked_tools, read_json
from workbench.types.variables import TypedText, Variables, fill, fill_all
from workbench.types.vocabulary import Outcome, StageName

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

_ALLOWING_A_REPEAT = {
    "Continue from exactly where it stopped. Repeat nothing and add no": "Continue it, with no",
    "请从中断处接着写，不要重复，也不要加开场白": "请接着写，不要加开场白",
}
"""This rewords the default request to continue, in English and Chinese, so that it no longer forbids a repeat.

Saved presets rely on that default, but `Wording.repeat`, which may follow it, asks for the last words again.
"""
_SCHEMES = ("http", "https")

Quantisation = Literal["Q4_0", "Q4_0_HIGH", "Q8_0", "F16"]
"""Q4_0_HIGH keeps the embedding and output tensors at 16 bits."""


class Section(BaseModel):
    """A section is one table of a preset's file. It cannot be changed, and it refuses unknown settings."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class ExampleCall(Section):
    name: str = Field(min_length=1)
    arguments: Json = {}


class Example(Section):
    """An example is one few-shot block."""

    input: str = ""
    output: str = ""
    calls: list[ExampleCall] | None = None
    """These are written in the call format in use, in place of `output`. An empty list declines."""
    enabled: bool = True


class ChatMessage(Section):
    """A chat message is an earlier turn, in OpenAI's chat form."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    name: str | None = Field(None, exclude_if=lambda given: given is None)
    reasoning_content: str | None = Field(None, exclude_if=lambda given: given is None)
    """What the model thought in this turn, which some servers require back."""
    verbatim: bool = Field(False, exclude_if=lambda given: not given)
    """The turn has already taken place, so no variable in it is replaced."""


class Wording(Section):
    """These are the words that the workbench itself puts in a prompt. `{name}` is a slot."""

    tools: str = "Tools:\n{tools}"
    output_schema: str = Field("Reply with JSON that fits this schema:\n{schema}", alias="schema")
    example: str = "### Input\n{input}\n### Output\n{output}"
    example_separator: str = "\n\n"
    ask_to_continue: str = Field(
        "Your reply was cut off. Continue from exactly where it stopped. Repeat nothing and add no introduction.",
        alias="continue",
    )
    repeat: str = "Start by repeating its last words:"
    """This follows the request to continue, and then come the reply's last words. Repeating them proves the join."""
    feedback: str = "That reply cannot be used: {problem}\nWrite it again, correctly, with nothing else."
    think: str = "Do not call a tool yet. In one or two sentences, say which tool fits, if any, and with which values."
    after_thinking: str = "Now reply, in the required format."
    route: str = "Tools:\n{tools}\n\nRequest: {input}\n\nName the tools that could serve this request, best first."
    answer: str = "You are a helpful assistant. No tool fits this request, so answer it in plain words."
    tool_result: str = "Tool result:\n{result}"
    call: str = "To call a tool, reply in exactly this form:\n{call}"
    example_result: str = "Done."
    """The tool result that servers demand after a few-shot call in the `tool_calls` field."""

    def request_to_continue(self, last_words: str) -> str:
        if not last_words:
            return self.ask_to_continue
        request = self.ask_to_continue
        for forbidding, allowing in _ALLOWING_A_REPEAT.items():
            request = request.replace(forbidding, allowing)
        return f"{request} {self.repeat} {last_words}"


class CallSettings(Section):
    """These say how the contract asks for a call. The parser reads this form besides the known dialects."""

    format: Literal["declared", "native"] = "declared"
    """`native` is the form that the model's chat template teaches. The rest serves where it teaches none."""
    opener: str = "<tool_call>"
    closer: str = "</tool_call>"
    as_list: bool = False
    """One pair of markers around a JSON list, where `[]` declines. Otherwise one pair around each call."""
    several: bool = False
    """A turn may hold more than one call."""


class Prompt(Section):
    contract: str = ""
    """The contract is the system prompt: the instructions that say what to write, and in which form."""
    tools: str = ""
    """OpenAI-style tool definitions, as JSON text."""
    output_schema: str = Field("", alias="schema")
    tools_in: Literal["system", "user", "field"] = "system"
    """`field` hands the tools to the server's `tools` field, or locally to the chat template."""
    tool_choice: Literal["auto", "required", "none"] = "auto"
    examples_as: Literal["turns", "delimited"] = "turns"
    examples: list[Example] = []
    messages: list[ChatMessage] = []
    template: str = ""
    """Jinja text that replaces the model's own chat template."""
    template_args: Json = {}
    call: CallSettings = CallSettings()
    wording: Wording = Wording()

    @field_validator("tools")
    @classmethod
    def _tools_are_sound(cls, text: str) -> str:
        _read_tools(text)
        return text

    @field_validator("output_schema")
    @classmethod
    def _schema_is_sound(cls, text: str) -> str:
        _read_schema(text)
        return text

    def offered_tools(self) -> list[Json]:
        return [] if self.tool_choice == "none" else _read_tools(self.tools)

    def wanted_schema(self) -> Json | None:
        return _read_schema(self.output_schema)


def _read_tools(text: str) -> list[Json]:
    return checked_tools(read_json(text)) if text.strip() else []


def _read_schema(text: str) -> Json | None:
    return checked_schema(read_json(text)) if text.strip() else None


def _names_a_server(address: SplitResult) -> bool:
    return address.scheme in _SCHEMES and bool(address.hostname) and address.port != 0


class BackendSettings(Section):
    """These say which model runs, and where. It runs locally unless `base_url` is set."""

    model: str = DEFAULT_MODEL
    context: int | None = Field(None, ge=16, le=2**24)
    """This sets the window locally. For a server it only declares it."""
    margin: int = Field(256, ge=0)
    """The tokens of the window that `max_tokens = "auto"` leaves free."""
    stream: bool = True
    timeout: float = Field(120, gt=0)
    """Seconds of silence after which a round is given up."""
    input_price: float | None = Field(None, ge=0)
    """The price is per million tokens, like `output_price`."""
    output_price: float | None = Field(None, ge=0)

    quantisation: Quantisation = "Q8_0"
    """What a checkpoint is converted to."""
    requantise: bool = False
    """Convert a GGUF file too, which must then be of full precision."""
    lora: str = ""
    """The path of an adapter."""
    threads: int | None = Field(None, ge=1, le=512)
    gpu_layers: int = Field(0, ge=-1)

    base_url: str = ""
    profile: ProfileName = "auto"
    api_key_env: str = ""
    extra: Json = {}
    """Request fields that are passed through as they are."""

    @field_validator("model")
    @classmethod
    def _model_is_named(cls, model: str) -> str:
        if not model.strip():
            raise ValueError(say("presets.no_model"))
        return model.strip()

    @field_validator("base_url")
    @classmethod
    def _url_is_plain(cls, url: str) -> str:
        address, question_mark, query = url.strip().partition("?")
        address = address.rstrip("/").removesuffix("/chat/completions")
        parts = urlsplit(address)
        if url.strip() and (" " in address or not _names_a_server(parts)):
            raise ValueError(say("presets.not_an_address"))
        # Azure's classic addresses need their version.
        has_another_query = bool(question_mark) and not re.fullmatch(r"api-version=[\w.-]+", query)
        if "@" in parts.netloc or parts.fragment or has_another_query:
            raise ValueError(say("presets.secret_in_address"))
        return address + question_mark + query

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable_name(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError(say("presets.key_for_variable"))
        return name


class Decode(Section):
    """A parameter that is None is not sent."""

    temperature: float | None = Field(None, ge=0, le=100)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    repetition_penalty: float | None = Field(None, gt=0)
    seed: int | None = Field(None, ge=-1, lt=2**63)
    stop: list[Annotated[str, Field(min_length=1)]] = []
    max_tokens: int | Literal["auto"] | None = None
    thinking: int | Literal["on", "off"] | None = Field(None, exclude_if=lambda given: given is None)
    """A number is the tokens after which the thought is closed, and 0 acts as `off`. Unset, the model decides."""

    @property
    def thinks(self) -> bool | None:
        """Whether thinking is switched on, as it is by a budget above 0. It is None where the model decides."""
        return None if self.thinking is None else self.thinking not in ("off", 0)

    @property
    def thought_limit(self) -> int | None:
        """The most tokens that the thought may have, which is 0 where thinking is off."""
        if self.thinking == "off":
            return 0
        return self.thinking if isinstance(self.thinking, int) else None

    @field_validator("thinking", mode="before")
    @classmethod
    def _thinking_is_a_switch_or_a_count(cls, thinking: object) -> object:
        if thinking is None:
            return None
        text = str(thinking).strip().lower()
        if text in ("on", "off"):
            return text
        if text in ("true", "false"):
            raise ValueError(say("presets.thinking_is_no_boolean", given=text, word="on" if text == "true" else "off"))
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise ValueError(say("presets.not_thinking"))
        return int(text)

    @field_validator("max_tokens", mode="before")
    @classmethod
    def _cap_is_a_count(cls, cap: object) -> object:
        if cap is None:
            return None
        text = str(cap).strip().lower()
        if text == "auto":
            return text
        if not text.isdecimal() or not 0 < int(text) < 2**31:
            raise ValueError(say("presets.not_a_cap"))
        return int(text)


class DecodeProfiles(Section):
    chat: Decode = Decode()
    tool: Decode | None = None
    """This profile is for turns where a call is expected. Without it, `chat` serves every turn."""


class Recovery(Section):
    on_cut: Literal["continue", "retry", "fail"] = "continue"
    continue_by: Literal["auto", "ask"] = "auto"
    """`auto` takes the best way that the backend has: token ids, then prefill, then asking."""
    trust_seams: bool = False
    """Join a continuation without proof that it fits, to see what an application that does so would get."""
    max_rounds: int = Field(3, ge=0, le=1000)
    """The most continuations after the first round."""
    retries: int = Field(2, ge=0, le=100)
    retry_on: list[str] = ["invalid"]
    """Outcomes and finding codes that earn a new attempt."""
    feedback: bool = True
    """Show the model its output and the finding. Otherwise retry blind."""
    degrade: bool = True
    """When the retries run out, the text is offered as a plain reply. The outcome stays `invalid`."""

    @field_validator("retry_on")
    @classmethod
    def _triggers_exist(cls, triggers: list[str]) -> list[str]:
        for trigger in triggers:
            if trigger not in get_args(Outcome) + RETRIED_CODES:
                raise ValueError(say("presets.not_a_trigger", trigger=trigger))
        return triggers


class Remedies(Section):
    """Each remedy is off at its default."""

    slim_tools: bool = False
    """Tools are shown as short signatures with flat parameters."""
    route: bool = False
    """Where there are many tools, a first round picks a short list of them."""
    stops: list[Literal["closer", "end_token", "blank_line"]] = []
    prefill: str = ""
    bias: Literal["off", "first_token", "call_or_decline"] = "off"
    bias_amount: float = Field(2, ge=-100, le=100)
    """This is added to the logit of calling; negative favours declining."""
    bias_per_doubling: float = Field(0, ge=-10, le=10)
    """This is added for each doubling of the tools: among several, a model is less sure even of the right one."""
    bias_per_doubt: float = Field(0, ge=0, le=100, exclude_if=lambda given: not given)
    """A call is drafted first, and loses this much times the model's doubt of its least likely token, from 0 to 1."""
    bias_to_arguments: float = Field(0, ge=0, le=100, exclude_if=lambda given: not given)
    """This is added to the logit of writing an optional argument, if its value is in the user's words."""
    bias_model: str = ""
    """The model that the amount was tuned on. On any other, the bias is off."""
    think_first: bool = False
    constrain: bool = False
    """The reply is held to the tools or the schema: by a grammar locally, and by `response_format` on a server."""
    answer_after_decline: bool = False
    """When the model declines with an empty list of calls, it is asked for a reply in words."""


class Parser(Section):
    skip: list[StageName] = []


class Preset(Section):
    format: Literal[2] = 2
    name: str = ""
    description: str = ""
    input: str = ""
    probabilities: bool = False
    """Record each token's probability and alternatives."""
    variables: Variables = {}
    """The names that `{{name}}` may use, and their values."""
    tool_results: dict[str, TypedText] = {}
    """For a tool's name, a result to offer when it is called. Tools are never executed."""
    prompt: Prompt = Prompt()
    backend: BackendSettings = BackendSettings()
    decode: DecodeProfiles = DecodeProfiles()
    recovery: Recovery = Recovery()
    remedies: Remedies = Remedies()
    parser: Parser = Parser()

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Returns the preset with these values, of any format. Raises InputError, naming the first bad field."""
        return cls._from_current(up_to_date(values))

    @classmethod
    def _from_current(cls, values: Json) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(name_the_field(error)) from None

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> tuple[Self, Json]:
        """Reads a stored preset, which must always open. So settings that are no longer valid are dropped.

        Returns the preset, and the dropped values by their dotted paths.
        """
        kept = deepcopy(up_to_date(values))
        lost = Json()
        while True:
            try:
                return cls.model_validate(kept), lost
            except ValidationError as error:
                lost |= taken_out(kept, error.errors()[0]["loc"])

    def edited(self, changes: Mapping[str, Any]) -> Self:
        """Returns a copy with new values at dotted paths, such as `decode.chat.max_tokens`."""
        values = self.model_dump()
        for path, value in changes.items():
            *sections, key = path.split(".")
            table = values
            for section in sections:
                if table.get(section) is None:
                    # A new tool profile starts from the one that served tool turns until now.
                    table[section] = dict(table["chat"]) if path.startswith("decode.tool.") else {}
                table = table[section]
                if not isinstance(table, dict):
                    raise InputError(about(path, say("common.no_such_setting")))
            table[key] = value
        return self._from_current(values)

    def with_variables(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy with new values for declared variables. Raises InputError for any other name."""
        if not values:
            return self
        for name in values:
            if name not in self.variables:
                raise InputError(about("variables", say("presets.undeclared", name=name, known=self._declared())))
        return self.edited({"variables": self.variables | dict(values)})

    def _declared(self) -> str:
        if not self.variables:
            return say("presets.none_declared")
        return say("presets.declared", names=list(self.variables))

    def filled(self) -> Self:
        """Returns a copy with each `{{name}}` replaced. It declares no variables, so nothing is replaced twice."""
        prompt = self.prompt
        values = self.variables
        examples = [Example(**fill_all(example.model_dump(), values)) for example in prompt.examples]
        messages = [_filled_message(message, values) for message in prompt.messages]
        texts = {"contract": fill(prompt.contract, values), "examples": examples, "messages": messages}
        filled_prompt = prompt.model_copy(update=texts)
        return self.model_copy(update={"input": fill(self.input, values), "variables": {}, "prompt": filled_prompt})

    def expects_call(self) -> bool:
        """A call is expected when tools are on offer, and the last message is no tool result."""
        after_result = not self.input and bool(self.prompt.messages) and self.prompt.messages[-1].role == "tool"
        return bool(self.prompt.offered_tools()) and not after_result

    def profile_in_use(self) -> Literal["tool", "chat"]:
        return "tool" if self.decode.tool and self.expects_call() else "chat"

    def decode_in_use(self) -> Decode:
        """Returns the parameters of this turn's reply. Their dotted path is `decode.` and `profile_in_use()`."""
        decode: Decode = getattr(self.decode, self.profile_in_use())
        return decode


def _filled_message(message: ChatMessage, variables: Mapping[str, str]) -> ChatMessage:
    fields = message.model_dump(exclude={"verbatim"})
    if not message.verbatim:
        fields = fill_all(fields, variables)
    return ChatMessage(**fields)


def _read_as_stored(given: object) -> object:
    if not isinstance(given, dict):
        return given
    preset, _ = Preset.stored(given)
    return preset


StoredPreset = Annotated[Preset, BeforeValidator(_read_as_stored)]
"""This is a preset in something stored, which must open even when presets have since gained or lost a setting."""
