"""This panel is one variant's card on the Suites tab. It says which preset runs, where, and in which words."""

from typing import Any

from workbench.backends.local import download_size
from workbench.evals.variants import Variant, qualified
from workbench.host import paths
from workbench.messages import say
from workbench.storage.preset_files import find_preset, load_preset
from workbench.storage.preset_versions import versions
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.options import with_options
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import ModelInfo
from workbench.ui.bench.drafts import listed_presets
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.keys import KeyBox
from workbench.ui.frame.panel import Panel
from workbench.views.labels import labelled

_DRAFT = ""
"""In the list of presets, this value stands for the Bench's current draft."""


class VariantSlot(Panel):
    """A slot is one variant's card.

    Its field `where` picks the backend: "bench" for the Bench's, "own" for the preset's, and "local" or "server" for a
    model that is typed into the card. With `reworded`, the card's contract replaces the preset's.
    """

    template = "suites/slot"

    def __init__(self, desk: Desk, bench: BenchAccess, letter: str) -> None:
        super().__init__(desk, f"suites.{letter}", preset=_DRAFT, where="bench", model="", url="", reworded=False)
        self._bench = bench
        self.letter = letter
        self.keys = KeyBox(desk, f"suites.{letter}.key", lambda: self.text("url"))

    def changed(self, name: str) -> None:
        if name == "preset":
            # The user's own presets were written for their model, and the shipped ones for none in particular.
            path = find_preset(self.text("preset"))
            is_users_preset = path is not None and not path.is_relative_to(paths.PRESETS)
            if self.text("where") in ("bench", "own"):
                self.fields["where"] = "own" if is_users_preset else "bench"
        elif name == "reworded" and not self.text("contract"):
            self.fields["contract"] = self._chosen().prompt.contract

    def variant(self) -> Variant:
        """Returns the variant that the card describes. Raises InputError if the card is incomplete."""
        preset = self._chosen()
        name = self.text("preset")
        where = self.text("where")
        label = name or say("suites.draft_of", name=preset.name)
        if where != "own":
            preset = preset.model_copy(update={"backend": self._bench.preset().backend})
        if where in ("local", "server"):
            preset = self._moved(preset, to_server=where == "server")
            label = qualified(label, ModelInfo(name=preset.backend.model).label)
        if self.flag("reworded"):
            preset = preset.edited({"prompt.contract": self.text("contract")})
            label = qualified(label, say("suites.wording", letter=self.letter))
        return Variant(label, preset)

    def key(self, settings: BackendSettings) -> str | None:
        """Returns the card's own key. If it has none and its server is the Bench's, the Bench's key serves."""
        on_the_bench = settings.base_url == self._bench.preset().backend.base_url
        if on_the_bench and not self.keys.holds_a_key:
            return self._bench.key(settings)
        return self.keys.key(settings)

    def context(self) -> dict[str, Any]:
        choices: list[str | tuple[str, str]] = [(_DRAFT, say("suites.the_draft"))]
        for name in listed_presets():
            choices.append(name)
            choices.extend(version.source for version in versions(name))
        try:
            backend = self.variant().preset.backend
            problem = ""
        except WorkbenchError as error:
            backend = None
            problem = labelled(error)
        download = download_size(backend) if backend else 0
        return {"choices": choices, "backend": backend, "problem": problem, "download": download}

    def _chosen(self) -> Preset:
        name = self.text("preset")
        if name == _DRAFT:
            return self._bench.preset()
        path = find_preset(name)
        if not path:
            raise InputError(about("preset", say("suites.no_such_preset", name=name)))
        saved = load_preset(path)
        launched = with_options(saved, self.desk.launch.options)
        if saved.backend.base_url:
            # A preset that names a server keeps it, whatever the page was launched with.
            return launched.model_copy(update={"backend": saved.backend})
        return launched

    def _moved(self, preset: Preset, *, to_server: bool) -> Preset:
        """Returns the preset with the model that the card names, on a server or in this process."""
        model = self.text("model").strip()
        url = self.text("url").strip() or preset.backend.base_url
        if not model or (to_server and not url):
            raise InputError(say("suites.name_a_server" if to_server else "suites.name_a_model"))
        if to_server:
            return with_options(preset, {"base_url": url, "model": model, "lora": ""})
        return with_options(preset, self._bench.local_options() | {"model": model, "lora": ""})
