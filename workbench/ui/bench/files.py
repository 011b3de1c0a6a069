"""Opening, saving, importing and exporting presets."""

import json
import threading
from pathlib import Path
from typing import get_args

import gradio as gr

from workbench.backends.local import download_size
from workbench.export.deploy import deployment
from workbench.storage.preset_files import find_preset, parse_preset, preset_names, read_toml, save_preset, to_toml
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.options import with_options
from workbench.types.preset import Preset, ProfileName
from workbench.ui.bench.editor import Editor
from workbench.ui.bench.form import Form
from workbench.ui.launch import Launch
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, complaint, file, on, panel, said

_OWN_BACKEND = "this backend"


class PresetFiles:
    def __init__(self, form: Form, launch: Launch, sessions: Sessions, download: gr.HTML) -> None:
        self._launch, self._sessions = launch, sessions
        self.picker = gr.Dropdown(
            preset_names(),
            value=launch.preset.name,
            label="Preset",
            allow_custom_value=True,
            container=False,
            elem_id="preset",
        )
        with gr.Accordion("Save, import, export", open=False):
            self._name = form.text("name", "Name", max_lines=1)
            form.text("description", "Description", elem_classes=None)
            with gr.Row():
                self._save = gr.Button("Save", size="sm", min_width=70)
                self._import = gr.UploadButton("Import TOML", size="sm", min_width=70)
                self._export = gr.Button("Export TOML", size="sm", min_width=70)
            with gr.Row(equal_height=True):
                servers = [_OWN_BACKEND, *get_args(ProfileName)[1:]]
                self._server = gr.Dropdown(servers, value=_OWN_BACKEND, label="Deploy on", container=False)
                self._deploy = gr.Button("Export for deployment", size="sm")
        self._status, self._download = panel(), download

    def wire(self, editor: Editor, page: gr.Blocks) -> None:
        self._editor = editor
        filled = [*editor.components, self._status, self.picker]
        on([self.picker.input], self._open, [*editor.inputs, self.picker], filled)
        on([self._import.upload], self._read_upload, [*editor.inputs, self._import], filled)
        on([self._save.click], self._write, editor.inputs, [self._status, self.picker])
        on([self._export.click], self._as_toml, editor.inputs, [self._status, self._download])
        on([self._deploy.click], self._as_deployment, [*editor.inputs, self._server], [self._status, self._download])
        on([page.load, self.picker.focus], lambda: gr.update(choices=preset_names()), [], [self.picker])

    def _open(self, values: Values, request: gr.Request) -> Values:
        # By name alone: a path here would let a visitor read files.
        if not (path := find_preset(values[self.picker] or "")):
            return {self._status: complaint(f"preset: none is named {values[self.picker]!r}")}
        return self._fill(path, values, request)

    def _read_upload(self, values: Values, request: gr.Request) -> Values:
        return self._fill(Path(values[self._import]), values, request)

    def _fill(self, path: Path, values: Values, request: gr.Request) -> Values:
        """A preset that names no backend leaves the chosen one in place."""
        try:
            text = read_toml(path)
            own = parse_preset(text, path.name)
            preset = with_options(own, self._launch.options)
        except InputError as error:
            return {self._status: complaint(error)}
        session = self._sessions.of(request)
        session.toml, session.picked = text, preset.name
        filled = self._editor.values(preset) | {self._status: "", self.picker: preset.name}
        if not own.backend.model_fields_set & {"model", "base_url"}:
            kept = self._editor.form.controls_under("backend", but=own.backend.model_fields_set)
            return {box: value for box, value in filled.items() if box not in kept + self._editor.model.components}
        return filled

    def _write(self, values: Values, request: gr.Request) -> Values:
        session = self._sessions.of(request)
        try:
            preset = self._editor.preset(values)
            path = save_preset(preset, preset.name.strip(), session.toml)
        except WorkbenchError as error:
            return {self._status: complaint(error)}
        session.picked = path.stem
        return {
            self._status: said(f"Saved as {path}."),
            self.picker: gr.update(choices=preset_names(), value=path.stem),
        }

    def _as_toml(self, values: Values, request: gr.Request) -> Values:
        try:
            preset = self._editor.preset(values)
            text = to_toml(preset, self._sessions.of(request).toml)
        except InputError as error:
            return {self._status: complaint(error)}
        return {self._status: "", self._download: file(_file_name(preset, "toml"), text)}

    def _as_deployment(self, values: Values, request: gr.Request) -> Values:
        session, server = self._sessions.of(request), values[self._server]
        try:
            preset = self._editor.preset(values)
            backend = self._editor.backend(preset, values, session)
            if download_size(preset.backend) != 0:
                raise InputError("The export needs the model's chat template: run or load the model first.")
            list(backend.prepare(threading.Event()))
            export = deployment(preset, backend, None if server == _OWN_BACKEND else server)
        except WorkbenchError as error:
            return {self._status: complaint(error)}
        text = json.dumps(export, indent=2, ensure_ascii=False)
        return {self._status: "", self._download: file(_file_name(preset, "deploy.json"), text)}


def _file_name(preset: Preset, suffix: str) -> str:
    return f"{preset.name.strip() or 'preset'}.{suffix}"
