"""The whole form as one preset and its backend."""

from dataclasses import dataclass

from gradio.components import Component

from workbench.backends.choose import open_backend
from workbench.backends.protocol import Backend
from workbench.types.errors import InputError
from workbench.types.options import Options
from workbench.types.preset import Preset
from workbench.ui.bench.form import Form
from workbench.ui.bench.model_tab import ModelTab
from workbench.ui.session import Session
from workbench.ui.widgets import Values


@dataclass(frozen=True)
class Editor:
    form: Form
    model: ModelTab

    @property
    def components(self) -> list[Component]:
        """All but the key, which never travels to the browser."""
        return self.form.components + self.model.components

    @property
    def inputs(self) -> list[Component]:
        return [*self.components, self.model.key.box]

    def preset(self, values: Values) -> Preset:
        return Preset().edited(self.form.changes(values) | self.model.changes(values))

    def values(self, preset: Preset) -> Values:
        return self.form.values(preset) | self.model.values(preset.backend)

    def holds(self, values: Values, preset: Preset | None) -> bool:
        """Nothing was typed since the preset was put in the form."""
        try:
            return preset is not None and self.preset(values) == self.preset(values | self.values(preset))
        except InputError:
            return False

    def local_options(self, values: Values) -> Options:
        """The local model, whichever backend is chosen."""
        own = self.preset(values | {self.model.kind: "Local"}).backend
        return {"base_url": "", "model": own.model, "settings": {"backend": own.model_dump()}}

    def backend(self, preset: Preset, values: Values, session: Session, *, to_run: bool = True) -> Backend:
        return open_backend(preset.backend, self.model.key.key(values, session, preset.backend), to_run=to_run)
