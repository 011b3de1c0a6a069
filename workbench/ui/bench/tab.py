"""The Bench, laid out and wired."""

from typing import get_args

import gradio as gr

from workbench.types.vocabulary import StageName
from workbench.ui.bench import prompt_tab, remedies_tab
from workbench.ui.bench.actions import REPEATS, Actions
from workbench.ui.bench.editor import Editor
from workbench.ui.bench.files import PresetFiles
from workbench.ui.bench.form import Form
from workbench.ui.bench.model_tab import ModelTab
from workbench.ui.bench.preview import Preview
from workbench.ui.launch import Launch
from workbench.ui.results import Results
from workbench.ui.session import Sessions
from workbench.ui.widgets import custom, on, panel


class Bench:
    def __init__(self, launch: Launch, sessions: Sessions, download: gr.HTML) -> None:
        self._sessions, self.form = sessions, Form(launch.preset)
        self.files = PresetFiles(self.form, launch, sessions, download)
        self.form.editor("input", "Input", max_lines=5, elem_id="input")
        with gr.Row():
            self._run = gr.Button("Run", variant="primary", scale=3, elem_id="run")
            self._repeat = gr.Button(f"×{REPEATS}", min_width=60, elem_id="repeat")
            self._stop = gr.Button("Stop", min_width=60, elem_id="stop")
        gauge, self._settled = panel(), custom("settled", "", "", "unseen")
        with gr.Tabs(elem_id="editors"):
            with gr.Tab("Prompt"):
                prompt_tab.build(self.form)
            with gr.Tab("Model"):
                self.editor = Editor(self.form, ModelTab(self.form, launch, sessions))
            with gr.Tab("Remedies"):
                slimming = remedies_tab.build(self.form)
        # These two are shown beside the results that they change.
        stages = [(name.replace("_", " "), name) for name in get_args(StageName)]
        self.form.several("parser.skip", "Stages that are off", stages, show_label=False, render=False)
        self.form.check("probabilities", "Record each token's probability and alternatives", render=False)
        self._preview = Preview(self.editor, sessions, gauge, slimming, self._run)

    def wire(self, results: Results, page: gr.Blocks, tabs: gr.Tabs, lists: list[gr.HTML]) -> Actions:
        """`lists` are the other tabs' panels whose buttons open a run."""
        editor, model = self.editor, self.editor.model
        actions = Actions(editor, results, self._sessions, tabs, self.files.picker)
        self.files.wire(editor, page)
        jobs = [
            on([self._run.click], actions.run, editor.inputs, results.outputs),
            on([self._repeat.click], actions.repeat, editor.inputs, results.outputs),
            on([box.click for box in results.panels + lists], actions.act, editor.inputs, actions.outputs),
            on(
                [model.load.click, model.connect.click],
                actions.prepare,
                editor.inputs,
                [model.status, model.server_model],
            ),
        ]
        on([self._stop.click], self._sessions.stop)
        on([results.skip.input], actions.skip_stages, [results.skip], results.outputs)  # type: ignore[attr-defined]
        # A job may have loaded the model, which makes the counts exact.
        edited = {"fn": None, "js": "() => { dispatchEvent(new Event('workbench-edit')) }", "show_progress": "hidden"}
        gr.on([page.load, *(control.change for control in editor.inputs)], **edited)  # type: ignore[attr-defined]
        for job in jobs:
            job.then(**edited)
        on(
            [self._settled.input],
            self._preview.refresh,
            editor.inputs,
            self._preview.outputs,
            trigger_mode="always_last",
        )
        return actions
