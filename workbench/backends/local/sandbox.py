from workbench.formats.templates.sandbox import check as compiled

__all__ = ["compiled"]
