"""This module picks the fact that a profile's `Lookup` asks for out of the server's answer."""

import re
from collections.abc import Callable
from typing import Any

from workbench.backends.apis.values import first_at, string, table, tables
from workbench.types.profile import MODELS, Lookup
from workbench.types.schemas import Json


def pick(lookup: Lookup, body: Json, model: str) -> Any:
    """Returns the fact about this model. It has whatever type the server sent."""
    if lookup.reader:
        return READERS[lookup.reader](body, model)
    if lookup.path == MODELS:
        return first_at(_listed_entry(body, model), [lookup.field])
    return first_at(body, [lookup.field])


def _listed_entry(body: Json, model: str) -> Json:
    """Returns the model's entry in the list of models. A server that holds one model answers to any name."""
    entries = tables(body.get("data"))
    return entries[0] if len(entries) == 1 else _entry(entries, model, "id")


def _entry(entries: Any, model: str, *keys: str) -> Json:
    """Returns the entry that has the model's name under one of these keys, or an empty one."""
    names = (model, f"{model}:latest")  # Ollama adds this tag to a name that has none.
    for entry in tables(entries):
        if any(entry.get(key) in names for key in keys):
            return entry
    return {}


def _lm_studio_window(body: Json, model: str) -> Any:
    models = tables(body.get("models"))
    loaded = [instance for entry in models for instance in tables(entry.get("loaded_instances"))]
    instances_of_model = tables(_entry(models, model, "key").get("loaded_instances"))
    # The name is that of one loaded instance, or of a model that may have several.
    instance = _entry(loaded, model, "id")
    if not instance and instances_of_model:
        instance = instances_of_model[0]
    return table(instance.get("config")).get("context_length")


def _is_lm_studio_list(body: Json, _: str) -> bool:
    return any("loaded_instances" in entry for entry in tables(body.get("models")))


def _ollama_window(body: Json, model: str) -> Any:
    return _entry(body.get("models"), model, "name", "model").get("context_length")


def _ollama_trained_window(body: Json, _: str) -> Any:
    facts = table(body.get("model_info"))
    return facts.get(f"{facts.get('general.architecture')}.context_length")


def _ollama_family(body: Json, _: str) -> str:
    facts = table(body.get("model_info"))
    names = [string(facts.get("general.architecture")), string(facts.get("general.basename"))]
    return "/".join(filter(None, names))


def _ollama_template(body: Json, _: str) -> str:
    """Returns the template only if it is in Jinja. Ollama's own templates are in Go's language."""
    template = string(body.get("template"))
    return template if "{%" in template else ""


def _ollama_closes_reply(body: Json, _: str) -> bool:
    """Whether the model's Go template would end a prefill's turn and open a new one.

    It does so if it loops over `.Messages` with no sign of treating the last one differently.
    """
    template = string(body.get("template"))
    return ".Messages" in template and not re.search(r"\$last|\blen\b|\.Response", template)


def _ollama_refuses_tools(body: Json, _: str) -> bool:
    capabilities = body.get("capabilities")
    return isinstance(capabilities, list) and "tools" not in capabilities


def _is_ollama_list(body: Json, _: str) -> bool:
    return isinstance(body.get("models"), list)


READERS: dict[str, Callable[[Json, str], Any]] = {
    "lm_studio_window": _lm_studio_window,
    "is_lm_studio_list": _is_lm_studio_list,
    "ollama_window": _ollama_window,
    "ollama_trained_window": _ollama_trained_window,
    "ollama_family": _ollama_family,
    "ollama_template": _ollama_template,
    "ollama_closes_reply": _ollama_closes_reply,
    "ollama_refuses_tools": _ollama_refuses_tools,
    "is_ollama_list": _is_ollama_list,
}
