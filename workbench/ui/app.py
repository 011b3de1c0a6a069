"""The page: its tabs on the left, and the run that they show on the right."""

import gradio as gr

from workbench.ui.bench.tab import Bench
from workbench.ui.launch import Launch
from workbench.ui.results import Results
from workbench.ui.session import Sessions
from workbench.ui.widgets import Values, on


def build_page(launch: Launch) -> gr.Blocks:
    sessions = Sessions(launch)
    with gr.Blocks(title="LLM Output Workbench", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="page"):
            with gr.Column(elem_id="work", min_width=400), gr.Tabs(elem_id="jobs"):
                with gr.Tab("Bench", id="bench"):
                    bench = Bench(launch, sessions)
            with gr.Column(elem_id="results", min_width=480):
                results = Results(bench.form)
        bench.wire(results, page)

        def first_screen(request: gr.Request) -> Values:
            return results.showing(sessions.of(request))

        on([page.load], first_screen, [], results.outputs)
        page.unload(sessions.close)
    return page
