"""This package shows a run as HTML, as Plotly figures and as files to hand on. It does not depend on Gradio."""
