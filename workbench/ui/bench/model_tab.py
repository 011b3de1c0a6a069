"""The backend and the decode parameters."""

from contextlib import suppress
from typing import Any, get_args

import gradio as gr
from gradio.components import Component

from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import DEFAULT_MODEL, BackendSettings, Decode, ProfileName, Quantisation
from workbench.types.record import Run
from workbench.ui.bench.codecs import JSON, STOPS
from workbench.ui.bench.form import Form
from workbench.ui.keys import KeyBox
from workbench.ui.launch import Launch
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, on, panel

_TOOL_TURN = Decode(temperature=0.1, top_p=0.9, top_k=20, max_tokens=256).model_dump()
_REPLAYS_LISTED = 30


class ModelTab:
    """A preset has one model name. The tab has one for each kind of backend, so that switching loses neither."""

    def __init__(self, form: Form, launch: Launch, sessions: Sessions) -> None:
        self._at_hand = {run.id: run for run in (launch.replay, launch.recorded) if run}
        settings = launch.preset.backend
        with gr.Column(elem_classes="by-kind"):
            kind = "Replay" if launch.replay else "Server" if settings.base_url else "Local"
            self.kind = gr.Radio(["Local", "Server", "Replay"], value=kind, label="Backend", show_label=False)
            with gr.Column(elem_classes="local"):
                self._local(form, DEFAULT_MODEL if settings.base_url else settings.model)
            with gr.Column(elem_classes="server"):
                self._server(form, launch, sessions)
            with gr.Column(elem_classes="replay"):
                first = next(iter(self._at_hand))
                self.replay = gr.Dropdown(self._replays(), value=first, label="Run to replay", allow_custom_value=True)
        self.status = panel()
        form.heading("backend", "")
        form.heading("decode", "Decoding")
        _decode(form, "decode.chat")
        info = "Used while a call is expected; the values above serve every other turn."
        with form.switch("Separate profile for tool turns", info, "decode.tool", off=None, suggestion=_TOOL_TURN):
            _decode(form, "decode.tool")
        with gr.Accordion("Window, streaming and prices", open=False):
            _settings(form)
        on([self.kind.input, self.replay.focus], lambda: gr.update(choices=self._replays()), [], [self.replay])

    @property
    def components(self) -> list[Component]:
        return [self.kind, self.local_model, self.url, self.server_model, self.replay]

    def values(self, settings: BackendSettings) -> Values:
        if settings.base_url:
            return {self.kind: "Server", self.url: settings.base_url, self.server_model: settings.model}
        return {self.kind: "Local", self.local_model: settings.model}

    def changes(self, values: Values) -> dict[str, Any]:
        if values[self.kind] != "Server":
            return {"backend.model": values[self.local_model] or "", "backend.base_url": ""}
        if not (values[self.url] or "").strip():
            raise InputError("backend.base_url: give the server's address, such as http://localhost:8080/v1")
        named = values[self.server_model] or ""
        return {"backend.base_url": values[self.url], "backend.model": named, "backend.lora": ""}

    def run_to_replay(self, values: Values) -> Run | None:
        if values[self.kind] != "Replay":
            return None
        return self._at_hand.get(values[self.replay]) or Store().get(values[self.replay] or "")

    def _local(self, form: Form, model: str) -> None:
        info = "A GGUF path, a GGUF on the hub (owner/name/file.gguf), or a Llama checkpoint to convert."
        self.local_model = gr.Textbox(model, label="Model", info=info, max_lines=1, elem_classes="mono")
        with gr.Row():
            chosen = form.first("backend.quantisation")
            formats = gr.Dropdown(get_args(Quantisation), value=chosen, label="Convert to", min_width=90)
            form.bind("backend.quantisation", formats)
            form.number("backend.threads", "Threads", "auto")
            form.number("backend.gpu_layers", "GPU layers", "0")
        with gr.Accordion("Adapter and conversion", open=False):
            form.text("backend.lora", "LoRA adapter", placeholder="The path of a GGUF adapter", max_lines=1)
            form.check("backend.requantise", "Convert a full-precision GGUF too")
        self.load = gr.Button("Load the model, for exact counts", size="sm")

    def _server(self, form: Form, launch: Launch, sessions: Sessions) -> None:
        settings = launch.preset.backend
        with gr.Row():
            example = "http://localhost:8080/v1"
            self.url = gr.Textbox(settings.base_url, label="Base URL", placeholder=example, max_lines=1, scale=2)
            self.key = KeyBox(launch, sessions, self.url)
        with gr.Row():
            name = settings.model if settings.base_url else ""
            self.server_model = gr.Dropdown(
                [name], value=name, label="Server's model", allow_custom_value=True, scale=2
            )
            kinds = gr.Dropdown(get_args(ProfileName), value=settings.profile, label="Kind of server", min_width=120)
            form.bind("backend.profile", kinds)
        self.connect = gr.Button("Connect and list its models", size="sm")
        with gr.Accordion("More for servers", open=False):
            form.text("backend.extra", "Extra request fields", JSON, placeholder='{"presence_penalty": 0.5}')
            form.text("backend.api_key_env", "Environment variable with the key", max_lines=1)

    def _replays(self) -> list[tuple[str, str]]:
        runs = {run.id: run.verdict for run in self._at_hand.values()}
        with suppress(WorkbenchError):
            runs |= {summary.id: summary.verdict for summary in Store().summaries(limit=_REPLAYS_LISTED)}
        return [(f"{run_id} {verdict[:70]}", run_id) for run_id, verdict in runs.items()]


def _decode(form: Form, profile: str) -> None:
    with gr.Row():
        form.number(f"{profile}.max_tokens", "max_tokens", "unset, or auto")
        for name in ("temperature", "top_p", "top_k"):
            form.number(f"{profile}.{name}", name)
    with gr.Row():
        form.number(f"{profile}.min_p", "min_p")
        form.number(f"{profile}.repetition_penalty", "repetition penalty")
        form.number(f"{profile}.seed", "seed")
    form.text(f"{profile}.stop", "Stop strings", STOPS, lines=2, placeholder="One a line. Write a line break as \\n.")


def _settings(form: Form) -> None:
    with gr.Row():
        form.number("backend.context", "Window", "the model's")
        form.number("backend.margin", "Margin", "256")
        form.number("backend.timeout", "Time-out (s)", "120")
    form.check("backend.stream", "Stream")
    with gr.Row():
        form.number("backend.input_price", "Price of a million tokens in")
        form.number("backend.output_price", "Price of a million tokens out")
