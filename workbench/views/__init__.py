"""A run as HTML and Plotly figures. Pure, and free of Gradio."""
