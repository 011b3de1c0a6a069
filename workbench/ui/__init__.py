"""This package is the page. It wires Gradio to the layers below, and holds no logic of its own about runs."""
