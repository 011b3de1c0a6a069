"""The page: its tabs on the left, and the run that they show on the right."""

import json

import gradio as gr

from workbench.host import paths
from workbench.ui.bench.tab import Bench
from workbench.ui.launch import Launch
from workbench.ui.results import Results
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, custom, downloader, on


def build_page(launch: Launch) -> gr.Blocks:
    sessions = Sessions(launch)
    page = gr.Blocks(title="LLM Output Workbench", analytics_enabled=False, fill_width=True)
    with page:
        download, browser_tab = downloader(), custom("tab", "", "", "unseen")
        chinese = json.loads((paths.ASSETS / "languages" / "zh.json").read_text(encoding="utf-8"))
        custom("language", '<button class="plain" id="language"></button>', chinese, "language")
        with gr.Row(elem_id="page"):
            first = "bench"
            with gr.Column(elem_id="work", min_width=400), gr.Tabs(elem_id="jobs", selected=first) as jobs:  # noqa: SIM117
                with gr.Tab("Bench", id="bench"):
                    bench = Bench(launch, sessions, download)
            with gr.Column(elem_id="results", min_width=480):
                results = Results(bench.form, sessions, gr.HTML(), download)
        actions = bench.wire(results, page, jobs, [])

        def arrive(values: Values, request: gr.Request) -> Values:
            session = sessions.resume(request, values[browser_tab])
            restored = session.draft | {bench.files.picker: session.picked} if session.draft else {}
            return results.showing(session) | restored

        on([browser_tab.input], arrive, [browser_tab], actions.outputs)
        page.unload(sessions.close)
    return page
