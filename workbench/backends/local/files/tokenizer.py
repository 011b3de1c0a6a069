"""This module writes a checkpoint's tokenizer and chat template as GGUF metadata, for `convert`."""

import re
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType

from workbench.backends.local.child_protocol import END_TOKENS_KEY
from workbench.backends.local.files.checkpoint import chat_templates, read_json
from workbench.backends.local.files.source import refusal, unconvertible
from workbench.messages import say
from workbench.types.schemas import Json

# These patterns are never run. They are compared, character for character, with the ones in tokenizer.json.
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORDS = _CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+"
_UPPER = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3 = _WORDS + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_QWEN2 = _WORDS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _SPACES
_TEKKEN = f"{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*" + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _SPACES

# llama.cpp knows pre-tokenizers by name. The key is how tokenizer.json splits text, and its `ignore_merges`.
_PRE_TOKENIZERS = {
    (("ByteLevel",), False): "gpt-2",
    (("Digits", "ByteLevel"), False): "smollm",
    ((_LLAMA3,), True): "llama-bpe",
    ((_LLAMA3,), False): "smaug-bpe",
    ((_QWEN2,), False): "qwen2",
    ((_TEKKEN,), True): "tekken",
}
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def add_tokenizer(writer: GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder, "tokenizer.json")
    if not tokenizer:
        raise unconvertible(say("models.no_tokenizer"))
    config = read_json(folder, "special_tokens_map.json") | read_json(folder, "tokenizer_config.json")
    try:
        kind = tokenizer["model"].get("type", "BPE")
        if kind != "BPE":
            raise unconvertible(say("models.tokenizer_kind", kind=str(kind)))
        tokens, types = _vocabulary(tokenizer, size)
        writer.add_token_list(tokens)
        writer.add_token_types(types)
        if tokenizer["model"].get("byte_fallback"):
            _add_sentencepiece(writer, tokenizer, tokens)
        else:
            _add_byte_level(writer, tokenizer)
        _add_roles(writer, folder, config, tokens)
        writer.add_add_bos_token(_starts_with_bos(tokenizer, config))
        writer.add_chat_template([{"name": name, "template": text} for name, text in chat_templates(folder).items()])
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise refusal(say("models.tokenizer_form", cause=repr(error))) from None


def _vocabulary(tokenizer: Json, size: int) -> tuple[list[str], list[TokenType]]:
    """Returns each token's text and each token's type, in order of id."""
    model = tokenizer["model"]
    entries = {}
    for text, number in model["vocab"].items():
        is_byte = model.get("byte_fallback") and _BYTE_TOKEN.fullmatch(text)
        entries[number] = (text, TokenType.BYTE if is_byte else TokenType.NORMAL)
    for added in tokenizer.get("added_tokens") or []:
        entries[added["id"]] = (added["content"], TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED)
    if max(entries) >= size:
        raise refusal(say("models.tokenizer_size", tokens=max(entries) + 1, size=size))
    # The embedding is often padded beyond the tokenizer.
    padded = [entries.get(number, (f"[PAD{number}]", TokenType.UNUSED)) for number in range(size)]
    return [text for text, _ in padded], [kind for _, kind in padded]


def _steps(part: Json | None) -> list[Json]:
    """Returns the steps of a normalizer, pre-tokenizer or post-processor, with its sequences flattened."""
    if not part:
        return []
    if part["type"] != "Sequence":
        return [part]
    inner = part.get("normalizers") or part.get("pretokenizers") or part.get("processors") or []
    steps = []
    for member in inner:
        steps += _steps(member)
    return steps


def _merges(tokenizer: Json) -> list[list[str]]:
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in tokenizer["model"]["merges"]]


def _split_rule(step: Json) -> str | None:
    """Returns the step as it is written in _PRE_TOKENIZERS, or None for one that splits nothing."""
    match step:
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
        case {"type": "Split", "pattern": {"Regex": str(pattern)}, "behavior": "Removed", "invert": True}:
            return pattern  # The known patterns leave nothing between their matches to remove.
        case {"type": "Digits", "individual_digits": True}:
            return "Digits"
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "ByteLevel" if step.get("use_regex", True) else None
    return "unknown"


def _add_byte_level(writer: GGUFWriter, tokenizer: Json) -> None:
    steps = _steps(tokenizer.get("pre_tokenizer"))
    rules = [_split_rule(step) for step in steps]
    splitting = tuple(rule for rule in rules if rule)
    ignores_merges = bool(tokenizer["model"].get("ignore_merges"))
    name = _PRE_TOKENIZERS.get((splitting, ignores_merges))
    normalised = any(step["type"] != "NFC" for step in _steps(tokenizer.get("normalizer")))
    if not name or normalised or steps[-1]["type"] != "ByteLevel":
        raise unconvertible(say("models.tokenizer_steps"))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    writer.add_token_merges([" ".join(pair) for pair in _merges(tokenizer)])


def _add_sentencepiece(writer: GGUFWriter, tokenizer: Json, tokens: list[str]) -> None:
    steps = _steps(tokenizer.get("normalizer")) + _steps(tokenizer.get("pre_tokenizer"))
    if not steps or any(step["type"] not in ("Prepend", "Replace", "Metaspace") for step in steps):
        raise unconvertible(say("models.tokenizer_steps"))
    # llama.cpp joins the pair with the highest score first, which is the order of the merges.
    merges = _merges(tokenizer)
    rank: dict[str, int] = {}
    for number, pair in enumerate(merges):
        rank.setdefault("".join(pair), number)
    writer.add_tokenizer_model("llama")
    writer.add_token_scores([-float(rank.get(token, len(merges))) for token in tokens])
    writer.add_add_space_prefix(any(map(_prepends_space, steps)))


def _prepends_space(step: Json) -> bool:
    if step["type"] == "Metaspace":
        return bool(step.get("add_prefix_space", True)) and step.get("prepend_scheme") != "never"
    return bool(step["type"] == "Prepend")


def _add_roles(writer: GGUFWriter, folder: Path, config: Json, tokens: list[str]) -> None:
    """Writes which tokens end a reply (eos), begin a text (bos), and stand for unknown text (unk)."""
    numbers = {text: number for number, text in enumerate(tokens)}
    declared = [read_json(folder, "generation_config.json"), read_json(folder, "config.json")]

    def ids(role: str) -> list[int]:
        """Returns the tokens that any of the files gives this role, the tokenizer's own first."""
        named = config.get(f"{role}_token")
        text = named["content"] if isinstance(named, dict) else named
        candidates: list[Any] = [numbers.get(text or "")]
        for file in declared:
            value = file.get(f"{role}_token_id")
            candidates += value if isinstance(value, list) else [value]
        distinct = dict.fromkeys(candidates)
        return [number for number in distinct if isinstance(number, int) and 0 <= number < len(tokens)]

    ends = ids("eos")
    if not ends:
        raise refusal(say("models.no_end_token"))
    end_writers = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for add, number in zip(end_writers, ends, strict=False):
        add(number)
    writer.add_string(END_TOKENS_KEY, " ".join(map(str, ends)))
    if beginnings := ids("bos"):
        writer.add_bos_token_id(beginnings[0])
    if unknowns := ids("unk"):
        writer.add_unk_token_id(unknowns[0])


def _starts_with_bos(tokenizer: Json, config: Json) -> bool:
    if isinstance(config.get("add_bos_token"), bool):
        return bool(config["add_bos_token"])
    steps = _steps(tokenizer.get("post_processor"))
    return any(step["type"] == "TemplateProcessing" and "SpecialToken" in step["single"][0] for step in steps)
