"""A preset is everything that decides a run, apart from keys. Import it and its sections from here."""

from workbench.types.preset.backend import DEFAULT_MODEL, BackendSettings, Quantisation
from workbench.types.preset.decode import Decode, DecodeProfiles
from workbench.types.preset.handling import Parser, Recovery, Remedies
from workbench.types.preset.prompt import CallSettings, ChatMessage, Example, ExampleCall, Prompt, Wording
from workbench.types.preset.section import Section
from workbench.types.preset.whole import Preset, StoredPreset

__all__ = [
    "DEFAULT_MODEL",
    "BackendSettings",
    "CallSettings",
    "ChatMessage",
    "Decode",
    "DecodeProfiles",
    "Example",
    "ExampleCall",
    "Parser",
    "Preset",
    "Prompt",
    "Quantisation",
    "Recovery",
    "Remedies",
    "Section",
    "StoredPreset",
    "Wording",
]
